package sim_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func TestWorkThatRequiresACapabilityGoesOnlyThroughTiersThatHaveIt(t *testing.T) {
	w, novel := sim.New(1), []tier.Capability{"novelty"}
	w.Capabilities = novel
	top := w.Branch(sim.Master{Name: "top"})
	mixed := w.Branch(sim.Master{Name: "mixed", Parent: top})
	mixed.Format = journal.FirstFormat
	w.Node(sim.Master{Name: "n1", Parent: mixed, Capacity: sim.Cores(1)})
	w.Capabilities = nil
	old := w.Branch(sim.Master{Name: "old", Parent: top})
	w.Capabilities = novel
	w.Node(sim.Master{Name: "n2", Parent: old, Capacity: sim.Cores(8)})
	c := w.Coordinator("c", nil, top)
	w.Tamper = func(from, _ *sim.Daemon, m tier.Message) *tier.Message {
		if from == c && m.Orders != nil {
			orders := *m.Orders
			orders.Works = nil
			for _, work := range m.Orders.Works {
				marked := *work
				marked.Requires, orders.Works = novel, append(orders.Works, &marked)
			}
			m.Orders = &orders
		}
		return &m
	}
	w.Run(time.Second)
	c.Submit(&task.Spec{ID: "a", Command: sim.Command(time.Second, 0)})
	w.Run(time.Second)
	status, _ := c.Tasks().Status("a")
	for _, want := range []string{"(old is too old", "(a replica of mixed is too old"} {
		if status.State != task.Pending || !strings.Contains(status.Message, want) {
			t.Errorf("it is %s: %s; want %s", status.State, status.Message, want)
		}
	}
	mixed.Format = journal.NewestFormat
	w.Run(time.Minute)
	if status, _ = c.Tasks().Status("a"); status.State != task.Success || status.Node != "n1" {
		t.Errorf("once the replica is upgraded, it is %s on %q: %s", status.State, status.Node, status.Message)
	}
}
