package sim_test

import (
	"testing"
	"time"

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
