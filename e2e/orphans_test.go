package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func TestWhatAFormerOwnerStartedIsListedEndedAndForgotten(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	zone := f.Branch("az-a")
	node := f.Node("n1", harness.Under(zone), "node.cpu=4")
	coordinator := f.Coordinator("batch", harness.Tier("main", zone))
	f.Start()
	tierctl := func(d *harness.Daemon, args ...string) string {
		t.Helper()
		said, err := f.Tierctl(d, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v: %s", args, err, said)
		}
		return string(said)
	}
	orphans := func(d *harness.Daemon) []tier.AbsentOwner { return harness.Get[tier.Orphans](d, "/v1/orphans").Owners }
	restore := func(d *harness.Daemon, backup string) {
		t.Helper()
		wipe(t, d)
		said, _ := invoke(t, d, "--config", d.Config, "--restore", backup)
		contains(t, "what --restore said", said, "tierctl orphans")
	}
	backup := filepath.Join(f.Dir, "backup")
	tierctl(coordinator, "backup", backup)
	sleeper := harness.Shell("echo ready; exec sleep 600")
	sleeper.ID = "late"
	late, _ := startReady(t, coordinator, sleeper)
	equal(t, "orphans while all is well", len(orphans(coordinator)), 0)

	coordinator.Kill()
	harness.Eventually(t, "the tier misses its coordinator", func() bool { return len(orphans(zone)) == 1 })
	former := orphans(zone)[0].ID
	contains(t, "--end, for one that is only down", tierctl(zone, "orphans", "--end"), "spared the coordinator batch")
	coordinator.Start().AwaitNodes(1)
	zone.Do("DELETE", "/v1/orphans/"+former, "").Want(409)

	restore(coordinator, backup)
	coordinator.Start()
	sleeper.ID = "current"
	current, _ := startReady(t, coordinator, sleeper)
	contains(t, "the tier's log", zone.Log(), "has taken the place of batch")
	contains(t, "the list", tierctl(coordinator, "orphans"), "late")
	equal(t, "the orphan runs", harness.Alive(late.PID), true)
	contains(t, "--end", tierctl(coordinator, "orphans", "--end"), "1 orphan ended")
	zone.Restart()
	equal(t, "the orphan's reason", zone.Await(late.Attempts[0].ID, task.Fail).Reason, task.ReasonTerminated)
	// The new owner may be listed too, until it has linked again.
	equal(t, "the former owner is listed", slices.ContainsFunc(orphans(zone), func(o tier.AbsentOwner) bool { return o.ID == former }), false)
	equal(t, "the new owner's task runs", harness.Alive(current.PID), true)

	// A branch's orphans are at its children.
	tierctl(zone, "backup", backup+"2")
	restore(zone, backup+"2")
	zone.Start()
	harness.Eventually(t, "the node has a new parent", func() bool { found := orphans(node); return len(found) == 1 && found[0].Replaced })
	contains(t, "--end at the node", tierctl(node, "orphans", "--end"), "1 orphan ended")
	harness.Eventually(t, "the branch's orphan has ended", func() bool { return !harness.Alive(current.PID) })
}

func TestLogsSayWhichNodeIsDown(t *testing.T) {
	t.Parallel()
	f, coordinator, node := pair(t)
	done := coordinator.Run(harness.Shell("echo out"))
	node.Kill()
	said, _ := f.Tierctl(coordinator, "logs", done.ID).CombinedOutput()
	contains(t, "the error", string(said), "tierctl: the output is kept on "+done.Path+", and cannot be read now: ")
}
