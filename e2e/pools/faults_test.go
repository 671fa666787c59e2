package pools

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func (r *rig) resize(d *harness.Daemon, way, body string, want int) {
	r.t.Helper()
	if grant := harness.As[tier.Grant](d.Do(http.MethodPost, "/v1/pool/"+way, body).Want(http.StatusOK)); grant.Granted != want {
		r.t.Fatalf("%s %s gave %+v, want %d", way, body, grant, want)
	}
}

func TestShrinkWaitsForEveryOwnerAcrossARestart(t *testing.T) {
	r := newRig(t)
	zone := r.Branch("az", r.pooled("pool.max=1")...).Start()
	zones := []*harness.Daemon{zone}
	r.letBoot()
	r.resize(zone, "grow", `{"id": "g", "nodes": 5}`, 1)
	r.resize(zone, "grow", `{"id": "h", "nodes": 1}`, 0)
	r.awaitMachines(zones, active)

	// The branch did not place this task: another owner gave it straight to the node.
	direct := r.Coordinator("direct", "tiers.n.urls="+harness.Get[tier.Tree](zone, "/v1/tree").Children[0].URL).Start()
	id := direct.Submit(r.once("busy", "end"))
	direct.Await(id, task.Running)
	r.resize(zone, "shrink", `{"id": "s", "nodes": 3}`, 1)
	zone.Restart()
	r.resize(zone, "shrink", `{"id": "s", "nodes": 3}`, 1)
	r.resize(zone, "grow", `{"id": "g", "nodes": 5}`, 1)
	harness.Eventually(t, "the node to drain", func() bool { return harness.Get[tier.Tree](zone, "/v1/tree").Children[0].State == tier.Draining })
	r.awaitMachines(zones, draining)

	r.write("end", "")
	direct.Await(id, task.Success)
	r.awaitEmpty(zone)
	r.wantBoots(1)
}

func TestANodeThatNeverJoinsIsStoppedAndReplaced(t *testing.T) {
	r := newRig(t)
	zone := r.Branch("az", r.pooled("pool.min=1", "pool.max=1", "pool.boot_timeout=1s")...).Start()
	harness.Eventually(t, "a second machine", func() bool { return len(r.boots()) > 1 })
	if harness.Alive(r.boots()[0]) {
		t.Error("the first lives on")
	}
	if failure := r.pool(zone).Error; !strings.Contains(failure, "pool.boot_timeout") {
		t.Errorf("the pool's error is %q", failure)
	}

	r.letBoot()
	zone.Set("pool.boot_timeout=1m")
	zone.Restart()
	r.awaitMachines([]*harness.Daemon{zone}, active)
	if failure := r.pool(zone).Error; failure != "" {
		t.Errorf("the pool still shows %q", failure)
	}
}

func TestANodeThatDiesIsClearedAwayAndReplaced(t *testing.T) {
	r := newRig(t)
	zone := r.Branch("az", r.pooled("pool.max=1", "tier.lost_after=2s")...)
	coordinator := r.coordinator("c", "grow", zone)
	r.letBoot()
	r.Start()
	spec := r.once("moved", "end")
	spec.Rerun = nil
	first, dead := coordinator.Await(coordinator.Submit(spec), task.Running), r.pool(zone).Machines[0]

	if err := syscall.Kill(r.boots()[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the task to run again", func() bool { return len(r.lines("ran")) == 2 })
	if _, err := os.Stat(dead.ID); !os.IsNotExist(err) || harness.Alive(first.PID) {
		t.Errorf("the dead machine's directory (%v) or its task is left", err)
	}
	r.write("end", "")
	coordinator.Await(spec.ID, task.Success)
	r.wantBoots(2)
}

func TestAFailingProviderShowsItsErrorAndHarmsNothing(t *testing.T) {
	r := newRig(t)
	zone := r.Branch("az", r.pooled("pool.max=4")...)
	coordinator := r.coordinator("c", "grow,fail", zone)
	r.letBoot()
	r.Start()
	running := r.submit(coordinator, "early", 2, "end")
	for _, id := range running {
		coordinator.Await(id, task.Running)
	}

	if err := os.Remove(r.path("node.sh")); err != nil {
		t.Fatal(err)
	}
	coordinator.Await(coordinator.Submit(r.once("late", "end")), task.Fail)
	if failure := r.pool(coordinator).Children[0].Error; !strings.Contains(failure, "pool.process.program") {
		t.Errorf("the pool's error is %q", failure)
	}
	r.write("end", "")
	for _, id := range running {
		coordinator.Await(id, task.Success)
	}
}
