package sim_test

import (
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

func TestABranchDoesNotSayThatAnIdleDrainingNodeLacksRoom(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "top"})
	zone := w.Branch(sim.Master{Name: "zone", Parent: top})
	w.Node(sim.Master{Name: "busy", Parent: zone, Capacity: sim.Cores(1)})
	idle := w.Node(sim.Master{Name: "idle", Parent: zone, Capacity: sim.Cores(1)})
	w.Run(3 * time.Second)
	sim.Do(idle, func(c *leaf.Core) { c.Drain(tier.Cordon) }, nil)
	for _, id := range []string{"first", "second"} {
		w.Run(3 * time.Second)
		top.Submit(&task.Spec{ID: id, Command: sim.Command(time.Hour)})
	}
	w.Run(3 * time.Second)
	if status, _ := top.Tasks().Status("second"); status.Message != "needs 1 CPU; 1 node lacks CPU, 1 draining, benched or unreachable" {
		t.Errorf("it ended as %+v", status.Run)
	}
}

func TestAHeldTaskIsNotSaidToBeRefused(t *testing.T) {
	w := sim.New(1)
	n := w.Node(sim.Master{Name: "n", Capacity: sim.Cores(1)})
	c := w.Coordinator("c", nil, n)
	w.Run(3 * time.Second)
	// The node fills while the coordinator's offer is on its way.
	n.Submit(&task.Spec{Command: sim.Command(time.Hour)})
	c.Submit(&task.Spec{ID: "late", Command: sim.Command(time.Hour)})
	for _, held := range []bool{false, true, false} {
		sim.Do(c, func(c *coordinator.Core) { _ = c.UpdateTask(sim.Admin, "late", &task.Update{Held: &held}) }, nil)
		w.Run(3 * time.Second)
		if status, _ := c.Tasks().Status("late"); (status.Reason == task.ReasonHeld) != held || (len(status.Refusals) == 0) != held {
			t.Errorf("with held=%v it waits as %s, refused by %+v", held, status.Reason, status.Refusals)
		}
	}
}
