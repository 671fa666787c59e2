package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
)

func TestTasksPreferNodesThatHaveTheirSetUpAndWaitForNone(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "top"})
	// More than a branch compares for one attempt.
	for i := range 40 {
		w.Node(sim.Master{Name: fmt.Sprint("n", i), Parent: top, Capacity: sim.Cores(4)})
	}
	c := w.Coordinator("c", nil, top)
	w.Run(time.Second)
	nodesOf := func(name string, n int) map[string]int {
		for i := range n {
			c.Submit(&task.Spec{ID: fmt.Sprint(name, i), Command: sim.Command(time.Minute), Setup: sim.Command(time.Second)})
		}
		w.Run(5 * time.Second)
		nodes := map[string]int{}
		for i := range n {
			status, _ := c.Tasks().Status(fmt.Sprint(name, i))
			if nodes[status.Node]++; status.State != task.Running {
				t.Errorf("%s is %s: %s", status.ID, status.State, status.Message)
			}
		}
		return nodes
	}
	first := nodesOf("first", 2)
	if len(first) != 2 {
		t.Errorf("the first tasks did not spread: %v", first)
	}
	elsewhere := 0
	for node, n := range nodesOf("later", 7) {
		if first[node] == 0 {
			elsewhere += n
		}
	}
	if elsewhere != 1 {
		t.Errorf("%d of 7 tasks went past two warm nodes that had room for 6", elsewhere)
	}
}
