package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// mend runs a stopped daemon's program with --restore or --recover.
func mend(t *testing.T, d *harness.Daemon, flags ...string) {
	t.Helper()
	if said, code := invoke(t, d, append([]string{"--config", d.Config}, flags...)...); code != 0 {
		t.Fatalf("%v exited with %d: %s", flags, code, said)
	}
}

func TestALostQuorumIsRecoveredFromASurvivor(t *testing.T) {
	t.Parallel()
	r := startReplicated(t)
	held := hold(r.Fleet, r.coordinators[0])
	for _, group := range [][]*harness.Daemon{r.branches, r.coordinators} {
		survivor := harness.Leader(group...)
		wipe(t, without(group, survivor)...)
		survivor.Kill()
		for _, d := range without(group, survivor) {
			d.Start().Do("GET", "/v1/tasks", "").Want(503)
		}
		mend(t, survivor, "--recover")
		survivor.Start()
		awaitVoters(t, group...)
	}
	held.finish(t, r.coordinators[0])
	r.coordinators[1].Run(harness.Shell("true"))
}

func TestARestoredCoordinatorKnowsWhatItsBackupDid(t *testing.T) {
	t.Parallel()
	f, coordinator, _ := pair(t)
	early := coordinator.Run(harness.Shell("true"))
	backup := filepath.Join(f.Dir, "backup")
	if said, err := f.Tierctl(coordinator, "backup", backup).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	late := coordinator.Run(harness.Shell("true"))

	coordinator.Kill()
	said, _ := invoke(t, coordinator, "--config", coordinator.Config, "--restore", backup)
	contains(t, "a restore over records", said, "already holds records")
	wipe(t, coordinator)
	mend(t, coordinator, "--restore", backup)
	coordinator.Start().Await(early.ID, task.Success)
	coordinator.Do("GET", "/v1/tasks/"+late.ID, "").Want(404)
	coordinator.Run(harness.Shell("true"))
}

func TestADaemonOnAnOldCopyOfItsDirectoryHalts(t *testing.T) {
	t.Parallel()
	f, coordinator, _ := pair(t)
	coordinator.Run(harness.Shell("true"))
	coordinator.Stop()
	old := filepath.Join(f.Dir, "old")
	if err := os.CopyFS(old, os.DirFS(coordinator.DataDir)); err != nil {
		t.Fatal(err)
	}
	coordinator.Start()
	for range 5 {
		coordinator.Run(harness.Shell("true"))
	}
	coordinator.Stop()

	coordinator.Set("data.dir=" + old)
	// A restart must not talk it round.
	for range 2 {
		before := len(coordinator.Log())
		coordinator.Launch()
		equal(t, "the exit code", coordinator.ExitCode(), 1)
		contains(t, "the log", coordinator.Log()[before:], "old copy")
	}
	mend(t, coordinator, "--recover-as-new")
	coordinator.Start().Run(harness.Shell("true"))
}

func TestARestoredBranchAndAnEmptiedNodeJoinAsNewMembers(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(1, 1).Up()
	zone, node, backup := tree.Zones[0], tree.Nodes[0], filepath.Join(f.Dir, "backup")
	save(t, backup, zone.Do("GET", "/v1/backup", "").Want(200).Body)
	tree.Coordinator.Run(harness.Shell("true"))
	wipe(t, zone)
	mend(t, zone, "--restore", backup)
	zone.Start()
	tree.Coordinator.Run(harness.Shell("true"))

	held := hold(f, tree.Coordinator)
	wipe(t, node)
	node.Start()
	tree.Coordinator.Run(harness.Shell("true"))
	harness.Eventually(t, "the former node's task has ended", func() bool { return !harness.Alive(held.PID) })

	tree.Coordinator.Do("POST", "/v1/drain?path=prod/az-a", "").Want(204)
	zone.Restart()
	equal(t, "a drained zone after a restart", harness.Get[tier.Tree](zone, "/v1/tree?depth=0").State, tier.Draining)
}
