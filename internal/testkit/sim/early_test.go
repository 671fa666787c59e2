package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func newChain() (w *sim.World, c, top, node *sim.Daemon) {
	w = sim.New(1)
	top = w.Branch(sim.Master{Name: "top"})
	node = w.Node(sim.Master{Name: "n1", Parent: top, Capacity: sim.Cores(1)})
	c = w.Coordinator("c", nil, top)
	w.Run(3 * time.Second)
	return w, c, top, node
}

func TestAnEndReachesTheUserThoughATierCannotCommitIt(t *testing.T) {
	for full := range 2 {
		w, c, top, node := newChain()
		tiers, spec := []*sim.Daemon{top, node}, &task.Spec{ID: "t", Command: sim.Command(5 * time.Second)}
		sim.Check(w, func(string) (*task.Spec, string) { return spec, "c" })
		c.Submit(spec)
		w.Run(4 * time.Second)
		attempt := node.Machine.Running()[0].Attempt
		tiers[full].DiskFull = true
		w.Run(2 * time.Second)
		if status, _ := c.Tasks().Status("t"); status.State != task.Success {
			t.Fatalf("while %s cannot commit, the task is %s", tiers[full].Peer.Name, status.State)
		}
		tiers[full].DiskFull = false
		w.Run(10 * time.Second)
		expectNoViolation(t, w)
		for _, d := range tiers {
			if status, err := d.Tasks().Status(attempt); status.State != task.Success {
				t.Errorf("%s has the attempt as %s (%v)", d.Peer.Name, status.State, err)
			}
		}
	}
}

func TestAVeryShortTaskIsReportedOnce(t *testing.T) {
	w, c, _, node := newChain()
	var reported []task.State
	w.Tamper = func(from, _ *sim.Daemon, m tier.Message) *tier.Message {
		if from == node && m.Reports != nil {
			for _, r := range m.Reports.Attempts {
				reported = append(reported, r.State)
			}
		}
		return &m
	}
	for _, length := range []time.Duration{2 * time.Millisecond, 20 * time.Millisecond} {
		c.Submit(&task.Spec{Command: sim.Command(length)})
		w.Run(time.Second)
	}
	if want := []task.State{task.Success, task.Running, task.Success}; !slices.Equal(reported, want) {
		t.Errorf("the node reported %v, not %v", reported, want)
	}
}
