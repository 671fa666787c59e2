package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestKillingAnyMasterLosesNothingAndRunsNothingTwice(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(2, 1).Up()
	coordinator, marker, end := tree.Coordinator, filepath.Join(f.Dir, "marker"), newGate(f, "end")
	long := coordinator.Await(coordinator.Submit(harness.Shell("echo before; "+end.wait()+"; echo after; exit 7")), task.Running)

	victims := []*harness.Daemon{coordinator, tree.Cluster, tree.Zones[0], coordinator, tree.Nodes[1], tree.Zones[1]}
	const perRound = 30
	var ids []string
	c := harness.Client(coordinator)
	for round, victim := range victims {
		// Submissions, offers and results are all under way when the blow falls.
		var submissions sync.WaitGroup
		for i := range perRound {
			spec := harness.Shell(`echo $TASK_ID >> "$1"`, marker)
			spec.ID = fmt.Sprintf("t%d-%02d", round, i)
			ids = append(ids, spec.ID)
			submissions.Go(func() {
				if _, err := c.Submit(t.Context(), spec); err != nil {
					t.Errorf("submitting %s: %v", spec.ID, err)
				}
			})
		}
		harness.Eventually(t, "the round has begun", func() bool { return len(linesOf(marker)) > round*perRound })
		victim.Restart()
		submissions.Wait()
	}
	for _, id := range ids {
		equal(t, id+"'s attempts", len(coordinator.Await(id, task.Success).Attempts), 1)
	}
	if ran := slices.Sorted(slices.Values(linesOf(marker))); !slices.Equal(ran, ids) {
		t.Errorf("these ran: %v", ran)
	}

	equal(t, "the long task's pid", coordinator.Await(long.ID, task.Running).PID, long.PID)
	end.open(t)
	contains(t, "its status", jsonOf(coordinator.Await(long.ID, task.Fail)), `"exit_code":7`)
	equal(t, "its output", coordinator.Output(long.ID), "before\nafter\n")
}

func TestSIGTERMEndsWaitsAndLeavesTasksRunning(t *testing.T) {
	t.Parallel()
	f, coordinator, node := pair(t)
	end := newGate(f, "end")
	spec := harness.Shell(end.wait())
	spec.ID = "long"
	waited := make(chan harness.Reply)
	go func() { waited <- coordinator.Do("POST", "/v1/tasks?wait=1h", jsonOf(spec)) }()
	harness.Eventually(t, "the task exists", func() bool { return coordinator.Do("GET", "/v1/tasks/long", "").Status == 200 })
	pid := coordinator.Await("long", task.Running).PID

	coordinator.Stop()
	node.Stop()
	if status := harness.As[task.Status]((<-waited).Want(201)); status.State.Final() || !harness.Alive(pid) {
		t.Fatalf("the wait gave %+v, and the task is alive: %v", status, harness.Alive(pid))
	}
	end.open(t)
	harness.Eventually(t, "the task has ended", func() bool { return !harness.Alive(pid) })
	coordinator.Start()
	node.Start()
	equal(t, "the attempts", len(coordinator.Await("long", task.Success).Attempts), 1)
}
