package nodespec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/config"
)

func branch(sets ...string) (*config.Settings, error) {
	base := []string{"name=az", "tier.kind=branch", "data.dir=/unused", "pool.provider=process", "pool.max=1"}
	return config.Load(config.TierMaster, config.Sources{Sets: append(base, sets...)})
}

func TestANodeMasterAcceptsWhatItIsGiven(t *testing.T) {
	const token = "a-token-that-is-long-enough"
	s, err := branch("tls.disabled=true", "pool.node.cpu=1.5", "pool.node.memory=1GiB", "pool.node.resources.gpu=2", "pool.node.set.tier.labels.Rack=r 1")
	if err != nil {
		t.Fatal(err)
	}
	spec := New(s, "http://branch.example:7701", func() string { return token })
	if args := strings.Join(spec.Args("n-1"), " "); strings.Contains(args, token) {
		t.Errorf("the token is in %s", args)
	}
	file := filepath.Join(t.TempDir(), "node.properties")
	if err := os.WriteFile(file, []byte(spec.Properties("n-1")), 0o600); err != nil {
		t.Fatal(err)
	}
	node, err := config.Load(config.TierMaster, config.Sources{File: file, Sets: []string{"data.dir=/unused"}})
	if err != nil {
		t.Fatal(err)
	}
	if node.Tier.Machine != "n-1" || node.Tier.Parent[0] != "http://branch.example:7701" || node.Auth.Tokens[0] != token ||
		node.Tier.Labels["Rack"] != "r 1" || node.HTTP.Address != ":0" || !node.Node.Capacity.Equal(s.Pool.Node) {
		t.Errorf("the node has:\n%s", node.Effective())
	}
}

func TestSecretsAndIdentityCannotBeSetOnNewNodes(t *testing.T) {
	for _, key := range []string{"auth.token", "auth.users.a.token", "name", "tier.machine"} {
		if _, err := branch("pool.node.set." + key + "=x"); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}
