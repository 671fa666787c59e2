package deploy

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	// macOS refuses a server's certificate that lasts more than 825 days.
	hostLife = 2 * 365 * 24 * time.Hour
	// clockSlack lets a host whose clock is behind take a new certificate.
	clockSlack = 24 * time.Hour
)

// authority returns the fleet's authority, which it makes if there is none.
func (w *writer) authority(cluster string) (*tls.Certificate, error) {
	return w.pair(authorityCertificate, authorityKey, nil, authorityTemplate(cluster))
}

func authorityTemplate(cluster string) *x509.Certificate {
	return &x509.Certificate{
		Subject:  pkix.Name{CommonName: "Tasktier " + cluster + " " + rand.Text()[:8]},
		NotAfter: time.Now().Add(authorityLife),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
}

// certify gives a host a certificate that names it alone, unless it has one.
func (w *writer) certify(host string, authority *tls.Certificate) error {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "Tasktier host"},
		NotAfter: time.Now().Add(hostLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	_, err := w.pair(ofHost(host, hostCertificate), ofHost(host, hostKey), authority, template)
	return err
}

// pair makes whichever of a key and its certificate is missing. With no signer it signs itself.
func (w *writer) pair(certificateFile, keyFile string, signer *tls.Certificate, template *x509.Certificate) (*tls.Certificate, error) {
	if w.has(certificateFile) && !w.has(keyFile) {
		return nil, fmt.Errorf("%s is there without its key; put %s back", filepath.Join(w.dir, certificateFile), keyFile)
	}
	keyPEM, err := w.keepOrMake(keyFile, newKey)
	if err != nil {
		return nil, err
	}
	certificatePEM, err := w.keepOrMake(certificateFile, func() ([]byte, error) {
		key, err := parseKey(keyPEM)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(w.dir, keyFile), err)
		}
		return sign(template, key, signer)
	})
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificatePEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a pair: %w", filepath.Join(w.dir, certificateFile), keyFile, err)
	}
	return &pair, nil
}

func newKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), err
}

func parseKey(text []byte) (crypto.Signer, error) {
	if block, _ := pem.Decode(text); block != nil {
		key, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // A key that cannot be read is nil.
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	return nil, errors.New("is not a PKCS #8 private key in PEM; remove it to have a new one made")
}

func sign(template *x509.Certificate, key crypto.Signer, signer *tls.Certificate) ([]byte, error) {
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-clockSlack)
	raw, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: raw}), err
}
