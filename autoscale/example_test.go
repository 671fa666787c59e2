package autoscale_test

import (
	"fmt"
	"time"

	"github.com/tasktier/tasktier/autoscale"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func ExampleDecide() {
	cores := func(n int64) task.Resources { return task.Resources{MilliCPU: 1000 * n} }
	pool := autoscale.Pool{
		Max: 10, IdleAfter: 10 * time.Minute, Node: cores(4),
		Nodes: []autoscale.Node{
			{Name: "a", State: autoscale.Active, Free: cores(4), Idle: time.Hour},
			{Name: "b", State: autoscale.Booting},
		},
	}

	// Two tasks fit on a, two on b, and the other three need two more nodes. No node has 64 cores.
	plan := autoscale.Decide(pool, []tier.Demand{
		{Needs: cores(2), Count: 7, Grow: true},
		{Needs: cores(64), Count: 1, Grow: true},
	})
	fmt.Println("start", plan.Start, "retire", plan.Retire)

	plan = autoscale.Decide(pool, nil)
	fmt.Println("start", plan.Start, "retire", plan.Retire)
	// Output:
	// start 2 retire []
	// start 0 retire [a]
}
