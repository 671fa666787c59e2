package sim_test

import (
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// The clock is simulated, so these figures are the same on any machine.
func TestShortTasksShareMessagesAndKeepSlotsBusy(t *testing.T) {
	const tasks, slots, length = 4000, 16, 10 * time.Millisecond
	w := sim.New(1)
	var busy time.Duration
	w.Behave = func(*sim.Daemon, leaf.Launch) (time.Duration, int) {
		run := w.Between(length/2, 3*length/2)
		busy += run + time.Millisecond // A simulated process takes that long to start.
		return run, 0
	}
	cluster := w.Branch(sim.Master{Name: "prod"})
	w.Node(sim.Master{Name: "n1", Parent: w.Branch(sim.Master{Name: "az", Parent: cluster}), Capacity: sim.Cores(slots)})
	coordinator := w.Coordinator("main", nil, cluster)
	w.Run(time.Second)

	began := w.Now
	coordinator.SubmitJob(&task.Job{ID: "j", Stages: []task.Stage{{Name: "s", Task: task.Spec{Command: []string{"x"}}, Count: new(tasks)}}})
	if !w.RunUntil(time.Millisecond, time.Minute, func() bool {
		status, _ := coordinator.Coordinator().Job("j")
		return status.Counts.Success == tasks
	}) {
		t.Fatal("the job has not succeeded", w.Violations())
	}
	if w.Tally.Messages > tasks/2 {
		t.Errorf("%d tasks took %d messages", tasks, w.Tally.Messages)
	}
	if share := busy.Seconds() / slots / (w.Now - began).Seconds(); share < 0.97 {
		t.Errorf("the slots were busy for %.3f of the time", share)
	}
}
