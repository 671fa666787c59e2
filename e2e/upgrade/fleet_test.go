//go:build upgrade

package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/tier"
)

// build is a set of the programs, and the directory in a fleet's that holds it.
type build string

const (
	released build = "released"
	current  build = "current"
)

// fleet is a tree with three replicas a level, two nodes and a pool. Each daemon has a directory of
// programs to itself, as it would on a machine of its own.
type fleet struct {
	*harness.Fleet
	t *testing.T

	coordinators, cluster, zone, nodes []*harness.Daemon
	// releasedVersion is what the release's daemons say that they are.
	releasedVersion string
}

// startRelease returns once the whole tree runs the release.
func startRelease(t *testing.T) *fleet {
	f := &fleet{Fleet: harness.New(t), t: t}
	// Copies, which can be linked to. If this process wrote them, a fork of another test could hold them open.
	run(t, exec.Command("cp", "-R", filepath.Join(release(t), "bin"), f.path(string(released))))
	run(t, exec.Command("cp", "-R", harness.Bin(t), f.path(string(current))))

	f.cluster = harness.Replicas(3, f.Branch, "prod", "tier.level=cluster")
	f.zone = harness.Replicas(3, f.Branch, "az-a", "tier.level=az", harness.Under(f.cluster...),
		"pool.provider=process", "pool.min=1", "pool.max=2", "pool.node.cpu=2",
		"pool.process.dir="+f.path("pool"), "pool.process.program="+f.path("pool-bin/tiermaster"))
	f.nodes = []*harness.Daemon{f.Node("n1", harness.Under(f.zone...)), f.Node("n2", harness.Under(f.zone...))}
	f.coordinators = harness.Replicas(3, f.Coordinator, "coordinator", harness.Tier("main", f.cluster...))

	f.install(released, f.path("pool-bin"))
	for _, d := range f.Daemons() {
		d.Program = filepath.Join(d.DataDir+"-bin", filepath.Base(d.Program))
		f.install(released, filepath.Dir(d.Program))
	}
	f.Start()
	f.releasedVersion = harness.Get[tier.Identity](f.nodes[0], "/v1/status").Version
	for _, group := range [][]*harness.Daemon{f.cluster, f.zone, f.coordinators} {
		f.awaitReady(group...)
	}
	f.coordinators[0].AwaitNodes(3)
	return f
}

func (f *fleet) path(name string) string { return filepath.Join(f.Dir, name) }

// install renames a build's programs over those in a directory, as a package manager does.
func (f *fleet) install(b build, dir string) {
	f.t.Helper()
	check(f.t, os.MkdirAll(dir, 0o755))
	for _, program := range []string{"coordinator", "tiermaster", "peon"} {
		file := filepath.Join(dir, program)
		check(f.t, os.Link(filepath.Join(f.path(string(b)), program), file+".new"))
		check(f.t, os.Rename(file+".new", file))
	}
}

func (f *fleet) buildOf(version string) build {
	if version == f.releasedVersion {
		return released
	}
	return current
}

// replace follows the manual's steps for one daemon.
func (f *fleet) replace(d *harness.Daemon, b build) {
	f.t.Helper()
	f.install(b, filepath.Dir(d.Program))
	d.Stop()
	f.awaitReady(d.Start())
	if got := f.buildOf(harness.Get[tier.Identity](d, "/v1/status").Version); got != b {
		f.t.Fatalf("%s runs the %s build, and not the %s one", d.URL, got, b)
	}
}

func (f *fleet) awaitReady(daemons ...*harness.Daemon) {
	f.t.Helper()
	for _, d := range daemons {
		harness.Eventually(f.t, d.Name+" at "+d.URL+" is ready", func() bool { return d.Do("GET", "/readyz", "").Status == 200 })
	}
}

// elect makes one of three replicas the leader. The third is away while the present leader commits
// something and is ended, so that only the chosen one has the log to win with.
func (f *fleet) elect(group []*harness.Daemon, chosen *harness.Daemon, end func(*harness.Daemon)) {
	f.t.Helper()
	// On a busy machine, leaders also change unasked.
	for range 5 {
		leader := harness.Leader(group...)
		if leader == chosen {
			return
		}
		third := others(group, leader, chosen)[0]
		third.Stop()
		leader.Run(small(harness.Shell("true")))
		end(leader)
		third.Start()
		harness.Leader(chosen, third)
		leader.Start()
		f.awaitReady(group...)
	}
	f.t.Fatalf("%s at %s does not become the leader", chosen.Name, chosen.URL)
}

func others(group []*harness.Daemon, except ...*harness.Daemon) []*harness.Daemon {
	return slices.DeleteFunc(slices.Clone(group), func(d *harness.Daemon) bool { return slices.Contains(except, d) })
}
