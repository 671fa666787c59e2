package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestAProxysRefusalIsNotTakenForTheDaemons(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"message": "access denied"}`)
	}))
	defer proxy.Close()
	address, _ := url.Parse(proxy.URL)
	for daemon, want := range map[string]string{
		"http://daemon.invalid":  "the proxy " + address.Host + " answered 403 Forbidden for daemon.invalid",
		"https://daemon.invalid": "the proxy " + address.Host + " answered 403 Forbidden for daemon.invalid",
		proxy.URL:                address.Host + " answered 403 Forbidden, but not as a Tasktier daemon does",
	} {
		c, err := New(Config{URLs: []string{daemon}, Patience: 1})
		if err != nil {
			t.Fatal(err)
		}
		if daemon != proxy.URL {
			c.http.Transport.(*http.Transport).Proxy = http.ProxyURL(address)
		}
		_, err = c.Task(t.Context(), "a")
		if p, ok := errors.AsType[*Problem](err); !ok || !p.Foreign || errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", daemon, err, want)
		}
	}
}
