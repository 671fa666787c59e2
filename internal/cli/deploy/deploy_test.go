package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/config"
)

func sample() *Plan {
	return &Plan{
		Coordinator: []string{"c1.example"},
		Cluster:     Branch{Name: "prod", Replicas: []string{"c1.example"}, Nodes: []string{"::1"}},
		Zones:       []Branch{{Name: "node", Replicas: []string{"n1", "192.0.2.1", "2001:db8::1"}, Nodes: []string{"n1"}}},
		Port:        7700, ConfigDir: ".", DataDir: "data",
	}
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestEachHostHasWhatItsDaemonsNeedAndNoMore(t *testing.T) {
	dir := t.TempDir()
	for _, d := range must[*Outcome](t)(Write(dir, sample())).Daemons {
		t.Chdir(filepath.Join(dir, hostsDir, d.Host))
		which := map[string]config.Daemon{"coordinator": config.Coordinator, "tiermaster": config.TierMaster}[d.Program]
		if settings, err := config.Load(which, config.Sources{File: d.File}); err != nil || settings.HTTP.Advertise != d.URL {
			t.Errorf("%s on %s does not serve %s: %v", d.File, d.Host, d.URL, err)
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must[[]byte](t)(os.ReadFile(authorityCertificate)))
		leaf := must[tls.Certificate](t)(tls.LoadX509KeyPair(hostCertificate, hostKey)).Leaf
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: d.Host}); err != nil {
			t.Error(err)
		}
	}
	var files []string
	for _, entry := range must[[]fs.DirEntry](t)(os.ReadDir(filepath.Join(dir, hostsDir, "n1"))) {
		files = append(files, entry.Name())
		if mode := must[fs.FileInfo](t)(entry.Info()).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", entry.Name(), mode)
		}
	}
	if got := strings.Join(files, " "); got != "ca.crt host.crt host.key node.properties tiermaster-node.properties tree.token units" {
		t.Errorf("n1 has %s", got)
	}
}

func TestASecondRunKeepsEditsRenewsWhatWasRemovedAndPassesTokensOn(t *testing.T) {
	t.Chdir(t.TempDir())
	plan := sample()
	plan.Zones, plan.Cluster.Nodes = nil, nil
	must[*Outcome](t)(Write(".", plan))
	edited, renewed := ofHost("c1.example", "coordinator-main.properties"), ofHost("c1.example", hostCertificate)
	for _, err := range []error{os.WriteFile(edited, []byte("mine"), 0o600), os.Remove(renewed), os.WriteFile(treeToken, []byte("old\nnew\n"), 0o600)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	outcome := must[*Outcome](t)(Write(".", plan))
	if !slices.Equal(outcome.Written, []string{renewed, ofHost("c1.example", treeToken)}) || !slices.Equal(outcome.Differing, []string{edited}) {
		t.Errorf("it wrote %q, and found that %q differ", outcome.Written, outcome.Differing)
	}
	if got := string(must[[]byte](t)(os.ReadFile(edited))); got != "mine" {
		t.Errorf("the edited file has %q", got)
	}

	if err := os.Remove(treeToken); err != nil {
		t.Fatal(err)
	}
	if _, err := Write(".", plan); err == nil || !strings.Contains(err.Error(), "no tree.token") {
		t.Errorf("with the token gone: %v", err)
	}
}

func TestABadPlanIsRefusedByItsFlag(t *testing.T) {
	if err := sample().Check(); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*Plan){
		"--coordinator: give the hosts":       func(p *Plan) { p.Coordinator = nil },
		"--cluster: 2 replicas":               func(p *Plan) { p.Cluster.Replicas = []string{"a", "b"} },
		`--coordinator: "c1:7700" is not`:     func(p *Plan) { p.Coordinator = []string{"c1:7700"} },
		`--nodes: "../x" is not a host`:       func(p *Plan) { p.Cluster.Nodes = []string{"../x"} },
		`--nodes: "192.0.2.256" is not`:       func(p *Plan) { p.Cluster.Nodes = []string{"192.0.2.256"} },
		"--nodes: n1 is given twice":          func(p *Plan) { p.Cluster.Nodes = []string{"n1"} },
		"--zone node: other hosts cannot":     func(p *Plan) { p.Zones[0].Replicas[0] = "0.0.0.0" },
		`--zone: "a/b" is not a name`:         func(p *Plan) { p.Zones[0].Name = "a/b" },
		"--zone: the name prod is taken":      func(p *Plan) { p.Zones[0].Name = "prod" },
		"--port: must be from 1 to":           func(p *Plan) { p.Port = 65500 },
		"--config-dir and --data-dir cannot ": func(p *Plan) { p.DataDir = "" },
	} {
		plan := sample()
		spoil(plan)
		if err := plan.Check(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
