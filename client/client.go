// Package client owns the Go client of the REST API, for coordinators and tier masters alike.
//
// Every call is safe to repeat, and is repeated while a daemon is down or has no leader: whatever
// is submitted gets its id before it is first sent, so a lost reply never makes a second task.
package client

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// Config says which daemon to call, and how.
type Config struct {
	// URLs are the replicas of one coordinator or tier master. When one fails the next is tried.
	URLs  []string
	Token string
	// CAFile is a PEM file of the authorities to trust, in place of the system's.
	CAFile string
	// Transport, if set, carries the requests, and CAFile must be empty.
	Transport http.RoundTripper
	// Patience is how long a call is repeated after its first failure, by default 30 seconds.
	// Each URL is tried once however short it is.
	Patience time.Duration
}

// Client calls one daemon. Any goroutine may use it.
type Client struct {
	urls     []string
	token    string
	patience time.Duration
	http     *http.Client
	// current indexes the URL to try first.
	current atomic.Int64
}

// New checks the configuration. It sends nothing.
func New(config Config) (*Client, error) {
	c := &Client{token: config.Token, patience: cmp.Or(config.Patience, 30*time.Second)}
	if len(config.URLs) == 0 {
		return nil, errors.New("no URL was given for the coordinator or tier master")
	}
	if strings.ContainsFunc(c.token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, errors.New("the token holds a line break or another control character")
	}
	for _, text := range config.URLs {
		u, err := url.Parse(text)
		if strings.Contains(text, "@") {
			return nil, errors.New("a URL must hold no user or password; give a token instead")
		}
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || strings.ContainsAny(text, "?#") {
			return nil, fmt.Errorf("%.40q is not a URL such as http://127.0.0.1:7700", strings.SplitAfter(text, "#")[0])
		}
		c.urls = append(c.urls, strings.TrimSuffix(strings.TrimRight(text, "/"), "/v1"))
	}
	transport, err := config.transport()
	if err != nil {
		return nil, err
	}
	// A redirect is never followed, so that the token goes only where the caller sent it.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.http = &http.Client{Transport: transport, CheckRedirect: stay}
	return c, nil
}

func (config Config) transport() (http.RoundTripper, error) {
	if config.Transport != nil {
		if config.CAFile != "" {
			return nil, errors.New("give a CAFile or a Transport, not both")
		}
		return config.Transport, nil
	}
	transport := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		OnProxyConnectResponse: checkTunnel,
		DialContext:            (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSHandshakeTimeout:    10 * time.Second,
		IdleConnTimeout:        30 * time.Second,
		MaxIdleConnsPerHost:    64,
	}
	if config.CAFile != "" {
		pem, err := os.ReadFile(config.CAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", config.CAFile)
		}
	}
	return transport, nil
}

// orNewID returns id, or a random one that starts with prefix.
func orNewID(id, prefix string) string {
	if id != "" {
		return id
	}
	return prefix + "-" + strings.ToLower(rand.Text()[:13])
}
