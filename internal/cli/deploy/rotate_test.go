package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/internal/config"
)

// held is what a host has of the fleet's secrets.
type held struct {
	tokens      []string
	roots       *x509.CertPool
	certificate *x509.Certificate
}

func heldBy(t *testing.T, host string) held {
	h := held{tokens: must[[]string](t)(config.ReadTokens(ofHost(host, treeToken))), roots: x509.NewCertPool()}
	h.roots.AppendCertsFromPEM(must[[]byte](t)(os.ReadFile(ofHost(host, authorityCertificate))))
	h.certificate = must[tls.Certificate](t)(tls.LoadX509KeyPair(ofHost(host, hostCertificate), ofHost(host, hostKey))).Leaf
	return h
}

func (h held) accepts(other held) bool {
	_, err := other.certificate.Verify(x509.VerifyOptions{Roots: h.roots})
	return err == nil && slices.Contains(h.tokens, other.tokens[0])
}

func TestHostsAStepApartWorkTogetherUntilTheOldSecretIsGone(t *testing.T) {
	t.Chdir(t.TempDir())
	must[*Outcome](t)(Write(".", sample()))
	for _, file := range []string{treeToken, authorityCertificate, treeToken, authorityCertificate, hostCertificate} {
		first := heldBy(t, "n1")
		for step, steps := 1, 1; step <= steps; step++ {
			before := heldBy(t, "n1")
			taken := must[*Outcome](t)(Rotate(".", sample(), file)).Rotation
			if after := heldBy(t, "c1.example"); taken.Step != step || !after.accepts(before) || !before.accepts(after) {
				t.Fatalf("%s: step %d was %+v, or parted the hosts", file, step, taken)
			}
			steps = taken.Steps
		}
		if last := heldBy(t, "n1"); last.accepts(first) != (file == hostCertificate) || (file != treeToken && last.certificate.Equal(first.certificate)) {
			t.Errorf("%s: the old one is still in force", file)
		}
	}
}
