// Package harness owns real daemons in tests: building them, starting them on loopback, harming
// them, and leaving no process or file behind. Only tests import it.
package harness

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/node/sweep"
	"github.com/tasktier/tasktier/tier"
)

// Patience is how long anything may take, even on a machine that is very busy.
const Patience = time.Minute

// Fleet is the daemons of one test. When the test ends so do they, with their peons and tasks; and
// if it failed, their logs are shown. Use it from the test's own goroutine.
type Fleet struct {
	// Dir holds the daemons' files. A test may keep its own there, which any user can reach.
	Dir string
	// Token is every daemon's auth.token.
	Token string
	// Authority is nil until UseTLS.
	Authority *Authority

	t       testing.TB
	bin     string
	http    *http.Client
	daemons []*Daemon
}

// New builds the programs, if they are not built yet, and returns a fleet with no daemon.
func New(t testing.TB) *Fleet {
	t.Helper()
	f := &Fleet{t: t, bin: Bin(t), Token: "admin-" + rand.Text(), http: &http.Client{Transport: &http.Transport{}}}
	// Not t.TempDir, which is private and long: tasks may run as another user.
	var err error
	f.Dir, err = os.MkdirTemp("", "tasktier-test-")
	f.check(err)
	t.Cleanup(f.end)
	f.check(os.Chmod(f.Dir, 0o755))
	return f
}

func (f *Fleet) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *Fleet) end() {
	for _, d := range f.daemons {
		d.Kill()
	}
	if raceDetector {
		failOnRaces(f.t, f.Dir)
	}
	for _, d := range f.daemons {
		log := d.Log()
		if strings.Contains(log, "panic: ") || strings.Contains(log, "fatal error: ") {
			f.t.Errorf("%s panicked", d.label)
		}
		if f.t.Failed() && log != "" {
			f.t.Logf("the log of %s (%s) ends:\n%s", d.label, d.URL, log[max(len(log)-6000, 0):])
		}
	}
	f.http.CloseIdleConnections()
	if err := sweep.Dir(f.Dir); err != nil {
		f.t.Errorf("clearing up: %v", err)
	}
}

// Daemons returns every daemon that has been declared.
func (f *Fleet) Daemons() []*Daemon { return f.daemons }

// Coordinator declares a coordinator. It has its URL at once, and runs after Start. Each setting is key=value.
func (f *Fleet) Coordinator(name string, settings ...string) *Daemon {
	return f.declare("coordinator", name, settings)
}

// Branch declares a branch.
func (f *Fleet) Branch(name string, settings ...string) *Daemon {
	return f.Master(name, append([]string{"tier.kind=branch"}, settings...)...)
}

// Node declares a node, by default of 2 CPU and 1GiB.
func (f *Fleet) Node(name string, settings ...string) *Daemon {
	// The deadhand is what ends the tasks if the test's process is killed.
	return f.Master(name, append([]string{"node.cpu=2", "node.memory=1GiB", "deadhand.timeout=2m"}, settings...)...)
}

// Master declares a tier master of any kind.
func (f *Fleet) Master(name string, settings ...string) *Daemon {
	return f.declare("tiermaster", name, settings)
}

// Replicas declares n replicas with declare, which is a fleet's Coordinator or Branch.
func Replicas(n int, declare func(string, ...string) *Daemon, name string, settings ...string) []*Daemon {
	replicas := make([]*Daemon, n)
	for i := range replicas {
		replicas[i] = declare(name, settings...)
	}
	for _, d := range replicas {
		d.Set("replicas=" + urls(replicas))
	}
	return replicas
}

// Leader waits until one of the replicas that run, and are not paused, leads.
func Leader(replicas ...*Daemon) (leader *Daemon) {
	t := replicas[0].fleet.t
	t.Helper()
	Eventually(t, replicas[0].Name+" has a leader", func() bool {
		i := slices.IndexFunc(replicas, func(d *Daemon) bool {
			var identity tier.Identity
			return d.Running() && !d.paused && d.try("/v1/status", &identity) && identity.Leader
		})
		if i >= 0 {
			leader = replicas[i]
		}
		return i >= 0
	})
	return leader
}

// Under is the setting that makes a tier master a child of these replicas.
func Under(parent ...*Daemon) string { return "tier.parent=" + urls(parent) }

// Tier is the setting that gives a coordinator these replicas as a tier.
func Tier(name string, replicas ...*Daemon) string {
	return "tiers." + name + ".urls=" + urls(replicas)
}

func urls(daemons []*Daemon) string {
	all := make([]string, len(daemons))
	for i, d := range daemons {
		all[i] = d.URL
	}
	return strings.Join(all, ",")
}

// Start starts, in the order of their declaration, the daemons that have never run.
func (f *Fleet) Start() {
	f.t.Helper()
	for _, d := range f.daemons {
		if d.cmd == nil {
			d.Start()
		}
	}
}

// Tree is four levels of daemons.
type Tree struct {
	// Coordinator has Cluster, named prod, as its tier main.
	Coordinator, Cluster *Daemon
	// Zones are az-a, az-b and so on, and Nodes n1, n2 and so on across them.
	Zones, Nodes []*Daemon
}

// Tree declares a tree. Change any settings, and then call Up.
func (f *Fleet) Tree(zones, nodesPerZone int) *Tree {
	tree := &Tree{Cluster: f.Branch("prod", "tier.level=cluster")}
	for z := range zones {
		zone := f.Branch(fmt.Sprintf("az-%c", 'a'+z), "tier.level=az", Under(tree.Cluster))
		tree.Zones = append(tree.Zones, zone)
		for range nodesPerZone {
			tree.Nodes = append(tree.Nodes, f.Node(fmt.Sprintf("n%d", len(tree.Nodes)+1), Under(zone)))
		}
	}
	tree.Coordinator = f.Coordinator("coordinator", Tier("main", tree.Cluster))
	return tree
}

// Up starts the fleet, and returns once the coordinator knows of every node.
func (tree *Tree) Up() *Tree {
	f := tree.Coordinator.fleet
	f.t.Helper()
	f.Start()
	tree.Coordinator.AwaitNodes(len(tree.Nodes))
	return tree
}

// Tierctl returns a command that runs tierctl against a daemon, as admin.
func (f *Fleet) Tierctl(d *Daemon, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.t.Context(), filepath.Join(f.bin, "tierctl"), args...)
	cmd.Env = append(f.environ(), "TASKTIER_URL="+d.URL, "TASKTIER_TOKEN="+d.Token)
	if f.Authority != nil {
		cmd.Env = append(cmd.Env, "TASKTIER_CA_FILE="+f.Authority.File)
	}
	return cmd
}

// environ has the fleet's programs, and those that they start, report their races in its directory.
func (f *Fleet) environ() []string {
	return append(Environ(), "GORACE="+raceOptions(filepath.Join(f.Dir, "race")))
}

// Environ is this process's environment, less what would change how a daemon behaves.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "TASKTIER_") || strings.HasPrefix(pair, "NOTIFY_SOCKET=")
	})
}

// Eventually waits until a condition holds, and ends the test if it never does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	pause := 2 * time.Millisecond
	for deadline := time.Now().Add(Patience); !holds(); pause = min(pause*2, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("after %v it is still not so that %s", Patience, what)
		}
		time.Sleep(pause)
	}
}
