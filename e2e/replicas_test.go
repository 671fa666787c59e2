package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// replicated is three coordinators over three replicas of a branch over one node.
type replicated struct {
	*harness.Fleet
	coordinators, branches []*harness.Daemon
	node                   *harness.Daemon
}

func startReplicated(t testing.TB) replicated {
	r := replicated{Fleet: harness.New(t)}
	r.branches = harness.Replicas(3, r.Branch, "prod")
	r.node = r.Node("n1", harness.Under(r.branches...))
	r.coordinators = harness.Replicas(3, r.Coordinator, "coordinator", harness.Tier("main", r.branches...))
	r.Start()
	r.coordinators[0].AwaitNodes(1)
	return r
}

func without(all []*harness.Daemon, d *harness.Daemon) []*harness.Daemon {
	return slices.DeleteFunc(slices.Clone(all), func(other *harness.Daemon) bool { return other == d })
}

// awaitVoters waits until the members are exactly these daemons, each with a vote, and returns them.
func awaitVoters(t testing.TB, daemons ...*harness.Daemon) (members []tier.Replica) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s has %d voters", daemons[0].Name, len(daemons)), func() bool {
		// One that was wiped is listed under its old id until it is admitted. Only then is it ready,
		// and only the leader is sure to know.
		if slices.ContainsFunc(daemons, func(d *harness.Daemon) bool { return d.Do("GET", "/readyz", "").Status != 200 }) {
			return false
		}
		members, _ = harness.Client(harness.Leader(daemons...)).Replicas(t.Context())
		return len(members) == len(daemons) && !slices.ContainsFunc(daemons, func(d *harness.Daemon) bool {
			// The change is complete once each has heard of it; until then the leader cannot be spared.
			return d.Metric("tasktier_raft_voters") != float64(len(daemons)) ||
				!slices.ContainsFunc(members, func(m tier.Replica) bool { return m.URL == d.URL && m.Voter })
		})
	})
	return members
}

func wipe(t *testing.T, daemons ...*harness.Daemon) {
	t.Helper()
	for _, d := range daemons {
		d.Kill()
		if err := os.RemoveAll(d.DataDir); err != nil {
			t.Fatal(err)
		}
	}
}

// heldTask is a running task that ends when it is told to.
type heldTask struct {
	task.Status
	end gate
}

func hold(f *harness.Fleet, d *harness.Daemon) heldTask {
	end := newGate(f, "held")
	spec := harness.Shell("echo began; " + end.wait())
	return heldTask{d.Await(d.Submit(spec), task.Running), end}
}

// finish checks that the task's first process has lived on, and that its result arrives.
func (h heldTask) finish(t *testing.T, d *harness.Daemon) {
	t.Helper()
	equal(t, "whether the task's process is alive", harness.Alive(h.PID), true)
	h.end.open(t)
	status := d.Await(h.ID, task.Success)
	equal(t, "its attempts", len(status.Attempts), 1)
	equal(t, "its pid", status.PID, h.PID)
}

func TestWorkFlowsOnWhenLeadersAreKilled(t *testing.T) {
	t.Parallel()
	r := startReplicated(t)
	held := hold(r.Fleet, r.coordinators[0])
	first := harness.Leader(r.coordinators...)
	first.Kill()
	harness.Leader(r.branches...).Kill()
	for _, d := range without(r.coordinators, first) {
		d.Run(harness.Shell("true"))
	}
	held.finish(t, first.Start())
	equal(t, "its output", first.Output(held.ID), "began\n")
}

func TestReplicasAreAddedWipedAndRemoved(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	main := harness.Tier("main", f.Node("n1"))
	all := harness.Replicas(3, f.Coordinator, "coordinator", main)
	seeds := "replicas=" + all[0].Setting("replicas")
	all[0].Set("replicas=")
	f.Daemons()[0].Start()
	held := hold(f, all[0].Start())

	f.Start()
	tierctl := func(d *harness.Daemon, args ...string) string {
		t.Helper()
		said, err := f.Tierctl(d, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("tierctl %v: %v: %s", args, err, said)
		}
		return string(said)
	}
	contains(t, "the list", tierctl(all[0], "replicas", "add", all[1].URL), all[1].URL)
	before := awaitVoters(t, all...)

	wipe(t, all[0])
	all[0].Set(seeds)
	all[0].Start()
	after := awaitVoters(t, all...)
	for i := range before {
		equal(t, "whether "+before[i].URL+" has a new id", after[i].ID != before[i].ID, before[i].URL == all[0].URL)
	}

	tierctl(all[0], "replicas", "remove", all[1].URL)
	all[1].Kill()
	awaitVoters(t, all[0], all[2])
	all[0].Do("DELETE", "/v1/replicas/nobody", "").Want(404)
	held.finish(t, all[0])
}

func TestReplacingEveryBinaryChangesNoPID(t *testing.T) {
	t.Parallel()
	r := startReplicated(t)
	// Each program is replaced as a package manager does it: a new file is renamed over the old.
	bin := filepath.Join(r.Dir, "bin")
	install := func() {
		// Another process copies them, since a file that this one writes may be held open by a fork.
		script := `mkdir -p "$2" && for p in coordinator tiermaster peon; do cp "$1/$p" "$2/new" && mv "$2/new" "$2/$p" || exit; done`
		if said, err := exec.Command("sh", "-c", script, "sh", harness.Bin(t), bin).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
	}
	install()
	for _, d := range r.Daemons() {
		d.Program = filepath.Join(bin, filepath.Base(d.Program))
	}
	r.node.Restart()
	held := hold(r.Fleet, r.coordinators[0])
	install()
	for _, d := range r.Daemons() {
		d.Stop()
		d.Start()
		r.coordinators[0].Run(harness.Shell("true"))
	}
	held.finish(t, r.coordinators[0])
}

func awaitUnreachable(t *testing.T, d *harness.Daemon, id string, want bool) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the task's unreachable is ", want), func() bool {
		status := harness.Get[task.Status](d, "/v1/tasks/"+id)
		return status.State == task.Running && status.Unreachable == want
	})
}

func TestAZoneThatReturnsKeepsItsTasks(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(1, 1)
	tree.Cluster.Set("tier.lost_after=2s")
	held := hold(f, tree.Up().Coordinator)
	tree.Zones[0].Pause()
	awaitUnreachable(t, tree.Coordinator, held.ID, true)
	tree.Zones[0].Resume()
	awaitUnreachable(t, tree.Coordinator, held.ID, false)
	held.finish(t, tree.Coordinator)
}

func TestAForgottenNodeLosesItsTasksAndEndsThemOnItsReturn(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	branch := f.Branch("prod")
	node := f.Node("n1", harness.Under(branch))
	f.Start()
	branch.AwaitNodes(1)
	held := hold(f, branch)
	node.Kill()
	branch.Set("tier.lost_after=1s", "tier.lease=1s", "tier.forget_after=3s")
	branch.Restart()
	equal(t, "the reason", branch.Await(held.ID, task.Fail).Reason, task.ReasonLost)
	equal(t, "the children", len(harness.Get[tier.Tree](branch, "/v1/tree").Children), 0)
	equal(t, "whether the task's process is alive", harness.Alive(held.PID), true)

	branch.Set("tier.lost_after=", "tier.forget_after=")
	branch.Restart()
	node.Start()
	harness.Eventually(t, "the task's process has ended", func() bool { return !harness.Alive(held.PID) })
	branch.AwaitNodes(1)
	branch.Run(harness.Shell("true"))
}

func TestAChildFollowsReplicasThatItWasNeverToldOf(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	branches := harness.Replicas(3, f.Branch, "prod")
	f.Node("n1", harness.Under(branches[0]))
	f.Start()
	branches[0].AwaitNodes(1)
	held := hold(f, branches[0])

	// The one that it was told of returns on a new address.
	branches[0].Kill()
	branches[0].Address = fmt.Sprint("127.0.0.1:", harness.Port(t))
	branches[0].URL = "http://" + branches[0].Address
	branches[0].Set("http.address="+branches[0].Address, "replicas="+strings.Join([]string{branches[0].URL, branches[1].URL}, ","))
	branches[0].Start()
	awaitVoters(t, branches...)
	leader := harness.Leader(branches...)
	leader.Kill()
	held.finish(t, without(branches, leader)[0])
}

// BenchmarkFailover is the time from a leader's death, or its freezing, until a new task has run.
func BenchmarkFailover(b *testing.B) {
	r := startReplicated(b)
	for _, group := range [][]*harness.Daemon{r.coordinators, r.branches} {
		for _, harm := range []string{"killed", "frozen"} {
			b.Run(group[0].Name+"/"+harm, func(b *testing.B) {
				var took []time.Duration
				for b.Loop() {
					leader, began := harness.Leader(group...), time.Now()
					if harm == "killed" {
						leader.Kill()
					} else {
						leader.Pause()
					}
					without(r.coordinators, leader)[0].Run(harness.Shell("true"))
					took = append(took, time.Since(began))
					leader.Restart()
					awaitVoters(b, group...)
				}
				slices.Sort(took)
				b.ReportMetric(took[len(took)/2].Seconds(), "median-s")
				b.ReportMetric(took[len(took)-1].Seconds(), "max-s")
			})
		}
	}
}
