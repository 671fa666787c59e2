//go:build upgrade

package upgrade

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func TestUpgradingTopDown(t *testing.T) {
	t.Parallel()
	upgrade(t, func(w *work) {
		w.upgradeReplicas(w.coordinators)
		w.upgradeReplicas(w.cluster)
		w.upgradeReplicas(w.zone)
		w.upgradeNodes()
	})
}

func TestUpgradingBottomUp(t *testing.T) {
	t.Parallel()
	upgrade(t, func(w *work) {
		w.upgradeNodes()
		w.upgradeReplicas(w.zone)
		w.upgradeReplicas(w.cluster)
		w.upgradeReplicas(w.coordinators)
	})
}

func upgrade(t *testing.T, replaceDaemons func(*work)) {
	w := load(startRelease(t))
	releaseTierctl(t, w.coordinators, "backup", w.path("coordinator.backup"))
	releaseTierctl(t, w.zone, "backup", w.path("zone.backup"))
	succeededAtBackup := w.jobCounts().Success

	stop := w.stream()
	replaceDaemons(w)
	stop()
	w.growPool()
	w.finish()
	w.useReleasedTierctl()
	w.restoreBackups(succeededAtBackup)
}

// upgradeReplicas replaces a group one replica at a time. Each build leads on what the other wrote.
func (w *work) upgradeReplicas(group []*harness.Daemon) {
	last := harness.Leader(group...)
	first, second, name := others(group, last)[0], others(group, last)[1], last.Name

	w.replace(first, current)
	w.elect(group, first, (*harness.Daemon).Stop)
	w.checkUnchanged(name + ": a released leader has handed over to a new one")
	w.advanceJob()

	w.elect(group, last, (*harness.Daemon).Kill)
	w.checkUnchanged(name + ": the new leader was killed, and a released one leads")

	w.replace(first, released)
	w.replace(second, current)
	w.replace(first, current)
	w.checkUnchanged(name + ": a replica was rolled back, and now two are new")

	w.replace(last, current)
	w.checkUnchanged(name + ": all are new")

	// Only now may the group write a newer format, which its next leader must read.
	w.elect(group, others(group, harness.Leader(group...))[0], (*harness.Daemon).Kill)
	w.checkUnchanged(name + ": one new leader has followed another")
}

func (w *work) upgradeNodes() {
	for _, node := range w.nodes {
		w.replace(node, current)
		w.checkUnchanged(node.Name + " is new")
	}
	w.advanceJob()
}

// growPool requires that the pool's released node stays, beside a new one.
func (w *work) growPool() {
	t, zone := w.t, harness.Client(w.zone...)
	w.install(current, w.path("pool-bin"))
	must(zone.Grow(t.Context(), "", tier.Resize{Nodes: 1}))(t)
	harness.Eventually(t, "the pool has two nodes", func() bool { return active(w.machines()) == 2 })
	nodes := must(zone.Tree(t.Context(), 1))(t).Children
	if len(nodes) != 4 {
		t.Fatalf("the zone has %+v", nodes)
	}
	for _, node := range nodes {
		if stayed := node.Name == w.before.Machines[0].Name; stayed != (w.buildOf(node.Version) == released) {
			t.Errorf("%s has the version %s", node.Name, node.Version)
		}
	}
}

// useReleasedTierctl runs each command of the release that calls a daemon, but for the dashboard's
// and those that change the replicas.
func (w *work) useReleasedTierctl() {
	t := w.t
	says := func(replicas []*harness.Daemon, command, want string) {
		t.Helper()
		if said := releaseTierctl(t, replicas, strings.Split(command, "|")...); !strings.Contains(said, want) {
			t.Errorf("tierctl %s printed %q, which lacks %q", command, said, want)
		}
	}
	check(t, os.WriteFile(w.path("job.yaml"), []byte("id: later\nstages: [{name: say, count: 2, task: {command: [echo, again]}}]\n"), 0o644))
	check(t, os.WriteFile(w.path("large.yaml"), []byte("id: large\ncommand: ['true']\nresources: {cpu: 64}\n"), 0o644))
	for _, c := range [][2]string{
		{"run|--|echo|hello", "hello\n"},
		{"submit|" + w.path("job.yaml"), "later"},
		{"wait|later", ""},
		{"logs|later", "again\nagain\n"},
		{"logs|done", "ended done"},
		{"ls|--jobs", "etl"},
		{"ls", "later.say.1"},
		{"status|etl", "middle"},
		{"status|--json|failed", `"exit_code"`},
		{"submit|" + w.path("large.yaml"), "large"},
		{"why|large", "64"},
		{"cancel|large", ""},
		{"status|large", "FAIL"},
		{"retry|failed", ""},
		{"tree", "n2"},
		{"sql|--format|csv|select task_id from tasks where exit_code = 3", "failed"},
		{"service|scale|web|3", ""},
		{"service|wait|web", ""},
		{"service|show|web", "web.2"},
		{"service|list", "web"},
		{"service|delete|web", ""},
		{"drain|prod/az-a/n1|--wait", ""},
		{"drain|prod/az-a/n1|--resume", ""},
		{"replicas", w.coordinators[2].URL},
		{"backup|" + w.path("new.backup"), ""},
	} {
		says(w.coordinators, c[0], c[1])
	}
	says(w.zone, "pool|show", "process")
	says(w.zone, "pool|shrink|1", "")
	harness.Eventually(t, "the pool has shrunk", func() bool { return len(w.machines()) == 1 })
	says(w.zone, "pool|grow|1", "")
	harness.Eventually(t, "the pool has grown", func() bool { return active(w.machines()) == 2 })
	says(w.nodes[:1], "run|--|echo|direct", "direct\n")
}

// restoreBackups gives the release's backups to new daemons. Each is first asked alone, so that it
// answers from its records. Then they get a node, on which the unfinished work runs again.
func (w *work) restoreBackups(succeeded int) {
	t, f := w.t, harness.New(w.t)
	zone := f.Branch("az-a")
	coordinator := f.Coordinator("coordinator", harness.Tier("main", zone))

	restore(t, coordinator, w.path("coordinator.backup"))
	c := harness.Client(coordinator.Start())
	restored := w.view(c)
	compare(t, "the restored history", w.before.Ended, restored.Ended)
	compare(t, "the restored waiters for locks", w.before.Locks.Waiters, restored.Locks.Waiters)
	compare(t, "the restored job's successes", succeeded, must(c.Job(t.Context(), "etl"))(t).Counts.Success)

	restore(t, zone, w.path("zone.backup"))
	attempts := harness.Get[task.Page](zone.Start(), "/v1/tasks").Tasks
	for _, id := range slices.Concat(w.ended, w.running) {
		if !slices.ContainsFunc(attempts, func(s task.Status) bool { return s.Task == id }) {
			t.Errorf("the restored branch has no attempt of %s", id)
		}
	}

	f.Node("n3", harness.Under(zone), "node.cpu=8").Start()
	coordinator.Await("holder", task.Success)
	coordinator.Await("waiter", task.Success)
	compare(t, "the restored job's end", jobDone, harness.Get[task.JobStatus](coordinator, "/v1/jobs/etl?wait=1m").Counts)
	awaitService(t, c)
}
