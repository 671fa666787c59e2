package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Authority signs certificates for 127.0.0.1.
type Authority struct {
	// File holds its own certificate, which is also PEM.
	File string
	PEM  []byte

	t           testing.TB
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority makes an authority, and writes its certificate to a file.
func NewAuthority(t testing.TB, file string) *Authority {
	t.Helper()
	a := &Authority{File: file, t: t}
	a.certificate, a.key = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority " + rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	a.PEM = a.write(file, "CERTIFICATE", a.certificate.Raw)
	return a
}

// UseTLS gives a certificate to each daemon that is declared from now on.
func (f *Fleet) UseTLS() *Fleet {
	f.t.Helper()
	f.Authority = NewAuthority(f.t, filepath.Join(f.Dir, "ca.crt"))
	f.Trust(f.Authority)
	return f
}

// Trust sets the authorities by which the harness checks the daemons, from its next request or Client.
func (f *Fleet) Trust(authorities ...*Authority) {
	f.http.CloseIdleConnections()
	f.http.Transport = &http.Transport{TLSClientConfig: Trusting(authorities...)}
}

// Trusting returns the configuration of a client that trusts only these authorities.
func Trusting(authorities ...*Authority) *tls.Config {
	pool := x509.NewCertPool()
	for _, a := range authorities {
		pool.AddCert(a.certificate)
	}
	return &tls.Config{RootCAs: pool}
}

// Issue writes a new certificate and its key.
func (a *Authority) Issue(certFile, keyFile string) {
	a.t.Helper()
	certificate, key := a.sign(&x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	a.check(err)
	a.write(certFile, "CERTIFICATE", certificate.Raw)
	a.write(keyFile, "PRIVATE KEY", encoded)
}

// sign makes a key and its certificate, which signs itself if the authority has none yet.
func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.check(err)
	parent, parentKey := a.certificate, a.key
	if parent == nil {
		parent, parentKey = template, key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	raw, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)
	a.check(err)
	certificate, err := x509.ParseCertificate(raw)
	a.check(err)
	return certificate, key
}

func (a *Authority) write(file, kind string, content []byte) []byte {
	encoded := pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})
	a.check(os.WriteFile(file, encoded, 0o600))
	return encoded
}

func (a *Authority) check(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}
