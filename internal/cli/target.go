package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/cli/devtree"
	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/task"
)

// How long to keep calling a daemon that does not answer. The first outlasts a change of leader
// and still reports a wrong URL soon; the second is for work that is already being followed.
const (
	briefly   = 6 * time.Second
	patiently = 5 * time.Minute
)

// target is the daemon to call.
type target struct {
	url, token, tokenFile, caFile string
	// abort ends the command.
	abort context.CancelCauseFunc
}

func (t *target) addFlags(flags *pflag.FlagSet) {
	// The defaults are read later, so that --help does not print a token.
	flags.StringVar(&t.url, "url", "", "the daemon's `URL`, or its replicas' with commas between (TASKTIER_URL)")
	flags.StringVar(&t.token, "token", "", "the `TOKEN`; other users can see flags, so prefer TASKTIER_TOKEN")
	flags.StringVar(&t.tokenFile, "token-file", "", "read the token from `FILE` (TASKTIER_TOKEN_FILE)")
	flags.StringVar(&t.caFile, "ca-file", "", "trust the authority in this PEM `FILE` (TASKTIER_CA_FILE)")
}

// resolve fills in what the flags left out. A local tree's token goes only to that tree.
func (t *target) resolve(patience time.Duration) error {
	if t.token == "" && t.tokenFile == "" {
		t.token, t.tokenFile = strings.TrimSpace(os.Getenv("TASKTIER_TOKEN")), os.Getenv("TASKTIER_TOKEN_FILE")
	}
	if t.token == "" && t.tokenFile != "" {
		tokens, err := config.ReadTokens(t.tokenFile)
		if err != nil {
			return fmt.Errorf("cannot read the token: %w", err)
		}
		t.token = tokens[0]
	}
	t.url, t.caFile = cmp.Or(t.url, os.Getenv("TASKTIER_URL")), cmp.Or(t.caFile, os.Getenv("TASKTIER_CA_FILE"))
	if t.url == "" {
		dev, found := devtree.Newest(min(patience, 2*time.Second))
		if !found {
			return errors.New("there is no daemon to call: give --url or set TASKTIER_URL, or start a local tree with 'tierctl dev'")
		}
		t.url = dev.URL
	}
	for _, dev := range devtree.Announced() {
		if dev.URL == strings.TrimRight(t.url, "/") {
			t.token = cmp.Or(t.token, dev.Token)
			go t.abortAtEndOf(dev)
		}
	}
	return nil
}

// abortAtEndOf spares the user a long wait for a local tree, which will not be back once it has ended.
func (t *target) abortAtEndOf(dev devtree.Notice) {
	for slices.Contains(devtree.Announced(), dev) {
		time.Sleep(pollEvery)
	}
	t.abort(errors.New("the local tree has ended, and its tasks with it"))
}

func (t *target) urls() []string {
	return strings.FieldsFunc(t.url, func(c rune) bool { return c == ',' || c == ' ' })
}

func (t *target) connect(patience time.Duration) (*client.Client, error) {
	if err := t.resolve(patience); err != nil {
		return nil, err
	}
	return client.New(client.Config{URLs: t.urls(), Token: t.token, CAFile: t.caFile, Patience: patience})
}

// advise returns the error's text, and what to do about it if the error cannot know.
func (t *target) advise(err error) string {
	problem, refused := errors.AsType[*client.Problem](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, misnamed := errors.AsType[x509.HostnameError](err)
	flaw, invalid := errors.AsType[x509.CertificateInvalidError](err)
	text, advice := err.Error(), ""
	switch {
	case refused && strings.Contains(problem.Detail, "HTTP request to an HTTPS server"):
		advice = "Start its URL with https://."
	case refused && problem.Foreign:
		advice = "Check the URL, and any proxy on the way: one that HTTP_PROXY or HTTPS_PROXY names is left out for the hosts in NO_PROXY."
	case refused && problem.Status == http.StatusUnauthorized && t.token == "":
		advice = "Set TASKTIER_TOKEN or give --token-file. A daemon that was given no token keeps one in the file 'token' of its data.dir."
	case refused && problem.Status == http.StatusUnauthorized:
		advice = "Check TASKTIER_TOKEN, --token or --token-file against the auth settings of " + t.url + "."
	case misnamed:
		advice = "Put in the URL a name or address that the daemon's certificate has."
	case invalid && flaw.Reason == x509.Expired:
		advice = "Renew the daemon's certificate and reload it, or mend this machine's clock."
	case untrusted:
		advice = "Give the authority that signed the daemon's certificate with --ca-file or TASKTIER_CA_FILE."
	case errors.Is(err, http.ErrSchemeMismatch):
		advice = "That daemon has no certificate: start its URL with http://."
	case errors.Is(err, client.ErrUnavailable) && refused:
		// The daemon did answer, and knows best what it lacks: a leader, a disk, or a tier below it.
		text = strings.Replace(text, client.ErrUnavailable.Error()+": ", "", 1)
	case errors.Is(err, client.ErrUnavailable):
		advice = "Check that a daemon is running at " + t.url + "."
	case errors.Is(err, task.ErrOverloaded):
		advice = "Try again once some work has finished."
	}
	return strings.TrimSpace(text + "\n" + advice)
}
