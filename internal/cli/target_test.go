package cli

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
)

func TestEachFaultOfACertificateHasItsOwnAdvice(t *testing.T) {
	for want, fault := range map[string]error{
		"--ca-file":      x509.UnknownAuthorityError{},
		"Put in the URL": x509.HostnameError{Certificate: &x509.Certificate{}, Host: "192.0.2.1"},
		"Renew":          x509.CertificateInvalidError{Reason: x509.Expired},
	} {
		if got := new(target).advise(&tls.CertificateVerificationError{Err: fault}); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
