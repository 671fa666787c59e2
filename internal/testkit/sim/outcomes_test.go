package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
)

func TestAJobKeepsItsRealFailureItsCancelledAndItsRetries(t *testing.T) {
	w := sim.New(1)
	c := w.Coordinator("c", nil, w.Node(sim.Master{Name: "n1", Capacity: sim.Cores(200)}))
	do := func(request func(*coordinator.Core) error) {
		t.Helper()
		sim.Do(c, func(core *coordinator.Core) {
			if err := request(core); err != nil {
				t.Error(err)
			}
		}, nil)
		w.Run(15 * time.Second)
	}
	w.Run(time.Second)
	c.SubmitJob(&task.Job{ID: "j", Stages: []task.Stage{{Name: "s", Count: new(121), Task: task.Spec{Command: sim.Command(time.Minute, 1)}}}})
	w.Run(time.Second)
	do(func(core *coordinator.Core) error {
		_, err := core.Job("j")
		for i := 0; i < 120 && err == nil; i++ {
			err = core.Terminate(sim.Admin, fmt.Sprint("j.s.", i), task.ReasonTerminated)
		}
		return err
	})
	w.Run(time.Minute)
	for _, id := range []string{"z", "a"} {
		do(func(core *coordinator.Core) error {
			_, err := core.RetryJob(sim.Admin, "j", &task.Retry{ID: id})
			return err
		})
	}
	for _, when := range []string{"before", "after"} {
		job, err := c.Coordinator().Job("j")
		if err != nil {
			t.Fatal(err)
		}
		failures := job.Stages[0].Failures
		if job.Reason != task.ReasonExitCode || job.Cancelled != 120 || len(failures) != 100 || failures[0].Index != 120 || !slices.Equal(job.RetriedAs, []string{"z", "a"}) {
			t.Errorf("%s a restart: %s, %d cancelled, retried as %v, and %d failures, of which the first is %+v", when, job.Reason, job.Cancelled, job.RetriedAs, len(failures), failures[0])
		}
		c.Crash(time.Second)
		w.Run(5 * time.Second)
	}
}

func TestAReplacementWaitsFromWhenItWasQueued(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "top"})
	node := w.Node(sim.Master{Name: "n1", Parent: top, Capacity: sim.Cores(1)})
	c := w.Coordinator("c", nil, top)
	w.Run(time.Second)
	c.Submit(&task.Spec{ID: "a", Command: sim.Command(24*time.Hour, 0)})
	w.Run(10 * time.Minute)
	died := c.Clock()
	node.Crash(time.Hour)
	w.Run(90 * time.Second)
	// The replacement heads the line that this joins.
	c.Submit(&task.Spec{ID: "b", Command: sim.Command(time.Second, 0)})
	w.Run(time.Second)
	if queue := c.Coordinator().Queue(); len(queue) != 1 || queue[0].Since.Before(died) {
		t.Errorf("its node died at %v, and the queue is %+v", died, queue)
	}
}
