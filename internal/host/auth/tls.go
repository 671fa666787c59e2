package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync"
)

// Links and Raft upgrade their connections, which HTTP/2 cannot do.
var protocols = []string{"http/1.1"}

// TLS names files in PEM form. With no CertFile the daemon serves plain HTTP. With no CAFile it
// trusts the system's authorities.
type TLS struct{ CertFile, KeyFile, CAFile string }

// CheckTLS returns the error that a Keyring would give for the files.
func CheckTLS(settings TLS) error { return new(secrets).loadTLS(settings) }

func (s *secrets) loadTLS(settings TLS) error {
	if settings.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(settings.CertFile, settings.KeyFile)
		if err != nil {
			return fmt.Errorf("tls.cert_file %s with tls.key_file %s: %w", settings.CertFile, settings.KeyFile, err)
		}
		s.certificate = &certificate
	}
	if settings.CAFile == "" {
		s.outside = func() *x509.CertPool { return nil }
		return nil
	}
	authorities, err := os.ReadFile(settings.CAFile)
	if err != nil {
		return fmt.Errorf("tls.ca_file: %w", err)
	}
	s.inside = x509.NewCertPool()
	if !s.inside.AppendCertsFromPEM(authorities) {
		return fmt.Errorf("tls.ca_file: %s holds no certificate in PEM form", settings.CAFile)
	}
	// The system's authorities take megabytes, and most daemons never need them.
	s.outside = sync.OnceValue(func() *x509.CertPool {
		pool, err := x509.SystemCertPool()
		if err != nil {
			return s.inside
		}
		pool.AppendCertsFromPEM(authorities)
		return pool
	})
	return nil
}

// ServesTLS reports whether the daemon has a certificate. A reload never changes that.
func (k *Keyring) ServesTLS() bool { return k.current.Load().certificate != nil }

// ServerTLS returns a configuration that shows the certificate in force at each handshake.
// The caller must have checked ServesTLS.
func (k *Keyring) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: protocols,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return k.current.Load().certificate, nil
		},
	}
}
