package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"time"

	"github.com/tasktier/tasktier/internal/host/descriptors"
)

const dialTimeout = 5 * time.Second

// These are the percentages of descriptors.Sockets past which a client dials no more. Users' servers
// give way to the tree, and that to Raft, which may use the store's reserve.
const (
	outsideSockets = 75
	insideSockets  = 100
)

// Client returns a client for requests to other daemons, upgrades included. It trusts the
// authorities in force at each dial. It uses no proxy and follows no redirect, so a token goes only
// where it was sent. It sets no token and no overall timeout: both are the caller's duty.
// Each call makes a new pool of connections, so keep the result.
func (k *Keyring) Client() *http.Client {
	return newClient(insideSockets, func() *x509.CertPool { return k.current.Load().inside })
}

// OutsideClient is as Client, for servers that users name. It also trusts the system's authorities.
func (k *Keyring) OutsideClient() *http.Client {
	return newClient(outsideSockets, func() *x509.CertPool { return k.current.Load().outside() })
}

// Dial connects to another daemon at host:port, with TLS if secure, as Client does.
func (k *Keyring) Dial(ctx context.Context, address string, secure bool) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if secure {
		return dialTLS(ctx, dialer, address, k.current.Load().inside)
	}
	return dialer.DialContext(ctx, "tcp", address)
}

func dialTLS(ctx context.Context, dialer *net.Dialer, address string, authorities *x509.CertPool) (net.Conn, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: protocols, RootCAs: authorities}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
}

func newClient(sockets int, authorities func() *x509.CertPool) *http.Client {
	dialer := &net.Dialer{Timeout: dialTimeout, Control: descriptors.Within(sockets)}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: dialer.DialContext,
			DialTLSContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				return dialTLS(ctx, dialer, address, authorities())
			},
			DisableCompression:  true,
			MaxIdleConns:        min(1024, descriptors.Sockets()/16+1),
			MaxIdleConnsPerHost: 64,
			// Shorter than a daemon's own patience, so that it never closes a connection as we reuse it.
			IdleConnTimeout: time.Minute,
		},
	}
}
