package process_test

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tasktier/tasktier/internal/provider/nodespec"
	"github.com/tasktier/tasktier/internal/provider/process"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/provider"
)

// replicas returns a function that makes providers of one pool, each with a directory of its own.
func replicas(t *testing.T, extra map[string]string) func(name string) *process.Provider {
	f := harness.New(t)
	// The parent never runs: a node tries to join it for ever.
	spec := nodespec.Spec{Pool: nodespec.PoolOf(f.Dir, ""), Parent: []string{f.Branch("az").URL}, Token: func() string { return f.Token }, Extra: extra}
	return func(name string) *process.Provider {
		return process.New(process.Config{
			Spec: spec, Program: filepath.Join(harness.Bin(t), "tiermaster"), Dir: filepath.Join(f.Dir, name), Log: slog.New(slog.DiscardHandler),
		})
	}
}

func wantList(t *testing.T, p *process.Provider, want ...provider.Machine) {
	t.Helper()
	if got, err := p.List(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Fatalf("the list is %v, %v; want %v", got, err, want)
	}
}

func TestAnyReplicaFindsAndStopsANode(t *testing.T) {
	t.Parallel()
	replica := replicas(t, nil)
	first, second := replica("first"), replica("second")
	var starts sync.WaitGroup
	for range 4 {
		starts.Go(func() { _, _ = first.Start(t.Context(), "m-1") })
	}
	starts.Wait()
	m, err := second.Start(t.Context(), "m-1")
	if err != nil || !strings.Contains(m.ID, "/first/") {
		t.Fatalf("starting it again gave %v, %v", m, err)
	}
	wantList(t, second, m)
	wantList(t, replicas(t, nil)("another-pool"))

	for range 2 {
		if err := second.Stop(t.Context(), provider.Machine{Name: "m-1"}); err != nil {
			t.Fatal(err)
		}
	}
	wantList(t, first)
	if _, err := os.Stat(m.ID); !os.IsNotExist(err) {
		t.Errorf("its directory is left: %v", err)
	}
}

func TestStrangersAreLeftAlone(t *testing.T) {
	t.Parallel()
	p, elsewhere := replicas(t, nil)("pool"), t.TempDir()
	stranger := exec.Command("sh", "-c", "read line", "tier.machine=m-1", "data.dir="+elsewhere+"/m-1/data")
	stranger.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, _ := stranger.StdinPipe()
	if err := stranger.Start(); err != nil {
		t.Fatal(err)
	}
	wantList(t, p)
	if err := p.Stop(t.Context(), provider.Machine{Name: "m-1", ID: elsewhere}); err != nil {
		t.Error(err)
	}
	if err := p.Stop(t.Context(), provider.Machine{Name: ".."}); err == nil {
		t.Error("a name that leads out of the pool's directory was taken")
	}
	_, _ = input.Write([]byte("\n"))
	if err := stranger.Wait(); err != nil {
		t.Errorf("the stranger: %v", err)
	}
	if _, err := os.Stat(elsewhere); err != nil {
		t.Error(err)
	}
}

func TestANodeThatRefusesItsSettingsIsNotListed(t *testing.T) {
	t.Parallel()
	p := replicas(t, map[string]string{"node.log_limit": "lots"})("pool")
	// On a busy machine it may outlast the moments for which Start watches.
	if _, err := p.Start(t.Context(), "m-1"); err != nil && !strings.Contains(err.Error(), "node.log_limit") {
		t.Errorf("the error lacks the node's own words: %v", err)
	}
	harness.Eventually(t, "an empty list", func() bool {
		machines, err := p.List(t.Context())
		return err == nil && len(machines) == 0
	})
}
