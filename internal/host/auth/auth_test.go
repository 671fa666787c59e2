package auth_test

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/testkit/harness"
)

func keyring(t *testing.T, settings auth.Settings) *auth.Keyring {
	t.Helper()
	k, err := auth.NewKeyring(settings)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func account(name string, role auth.Role, tokens ...string) auth.Account {
	return auth.Account{User: auth.User{Name: name, Role: role}, Tokens: tokens}
}

func TestTheFirstTokenIsSentAndAllAreAccepted(t *testing.T) {
	k := keyring(t, auth.Settings{Tokens: []string{"new", "old"}, Accounts: []auth.Account{account("ci", auth.Submit, "c1", "c2")}})
	if k.Token() != "new" {
		t.Errorf("it sends %q", k.Token())
	}
	for token, want := range map[string]string{"new": "admin", "old": "admin", "c1": "ci", "c2": "ci", "": "", "ne": "", "newer": "", "NEW": ""} {
		if user, known := k.Identify(token); user.Name != want || known != (want != "") {
			t.Errorf("%q is %+v, %v; want %q", token, user, known, want)
		}
	}
}

func TestABadReloadChangesNothingAndQuotesNoToken(t *testing.T) {
	dir := t.TempDir()
	cert, key := filepath.Join(dir, "crt"), filepath.Join(dir, "key")
	harness.NewAuthority(t, filepath.Join(dir, "ca")).Issue(cert, key)
	k, fresh := keyring(t, auth.Settings{Tokens: []string{"first"}}), []string{"hunter2"}
	for says, settings := range map[string]auth.Settings{
		"no token":       {},
		"empty token":    {Tokens: fresh, Accounts: []auth.Account{account("ci", auth.Read, "")}},
		"the same token": {Tokens: fresh, Accounts: []auth.Account{account("ci", auth.Read, "hunter2")}},
		"tls.key_file":   {Tokens: fresh, TLS: auth.TLS{CertFile: cert, KeyFile: cert}},
		"no certificate": {Tokens: fresh, TLS: auth.TLS{CAFile: key}},
		"a restart":      {Tokens: fresh, TLS: auth.TLS{CertFile: cert, KeyFile: key}},
	} {
		if err := k.Reload(settings); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error that says %q", err, says)
		}
		if _, known := k.Identify("hunter2"); known || k.Token() != "first" {
			t.Errorf("%s: the tokens changed", says)
		}
	}
}

func TestTheGeneratedTokenIsPrivateAndKept(t *testing.T) {
	dir := t.TempDir()
	first, err1 := auth.DefaultTokens(dir)
	again, err2 := auth.DefaultTokens(dir)
	other, err3 := auth.DefaultTokens(t.TempDir())
	info, err4 := os.Stat(filepath.Join(dir, auth.TokenFile))
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		t.Fatal(err)
	}
	if len(first[0]) < 32 || !slices.Equal(first, again) || slices.Equal(first, other) || info.Mode().Perm() != 0o600 {
		t.Errorf("got %q, then %q, elsewhere %q, with mode %v", first, again, other, info.Mode())
	}
}

func TestNewCertificatesAndAuthoritiesApplyFromTheNextDial(t *testing.T) {
	dir := t.TempDir()
	old, next := harness.NewAuthority(t, filepath.Join(dir, "old")), harness.NewAuthority(t, filepath.Join(dir, "next"))
	files := auth.TLS{CertFile: filepath.Join(dir, "crt"), KeyFile: filepath.Join(dir, "key"), CAFile: old.File}
	old.Issue(files.CertFile, files.KeyFile)
	settings := auth.Settings{Tokens: []string{"t"}, TLS: files}
	serving, calling := keyring(t, settings), keyring(t, settings)

	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Listener, server.Config.ErrorLog = tls.NewListener(server.Listener, serving.ServerTLS()), log.New(io.Discard, "", 0)
	server.Start()
	defer server.Close()
	address, clients := server.Listener.Addr().String(), []*http.Client{calling.Client(), calling.OutsideClient()}
	expect := func(when string, trusted bool) {
		t.Helper()
		for _, client := range clients {
			response, err := client.Get("https://" + address)
			if err == nil {
				response.Body.Close()
			}
			if client.CloseIdleConnections(); (err == nil) != trusted {
				t.Errorf("%s: a request gave %v", when, err)
			}
		}
		conn, err := calling.Dial(t.Context(), address, true)
		if err == nil {
			conn.Close()
		}
		if (err == nil) != trusted {
			t.Errorf("%s: a dial gave %v", when, err)
		}
	}
	expect("at first", true)
	next.Issue(files.CertFile, files.KeyFile)
	settings.TLS.CAFile = next.File
	if err := serving.Reload(settings); err != nil {
		t.Fatal(err)
	}
	expect("with a certificate from an unknown authority", false)
	if err := calling.Reload(settings); err != nil {
		t.Fatal(err)
	}
	expect("once that authority is trusted", true)
}

func TestClientsFollowNoRedirectAndUseNoProxy(t *testing.T) {
	var strayed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer elsewhere.Close()
	server := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer server.Close()
	k := keyring(t, auth.Settings{Tokens: []string{"t"}})
	for _, client := range []*http.Client{k.Client(), k.OutsideClient()} {
		response, err := client.Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusTemporaryRedirect || strayed.Load() {
			t.Errorf("the redirect was followed: %s", response.Status)
		}
		// Go never sends a request for loopback to a proxy, so this cannot be shown by making one.
		if client.Transport.(*http.Transport).Proxy != nil {
			t.Error("the client has a proxy")
		}
	}
}
