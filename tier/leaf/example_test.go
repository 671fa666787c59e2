package leaf_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

// A leaf of one core is given two tasks. The example plays its loop and its runner.
func Example() {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	settings := leaf.Settings{Settings: tier.Settings{Name: "n1", Kind: tier.Node, History: tier.History{Keep: time.Hour, Max: 100}}}
	core, err := leaf.New(tier.Boot{Now: now, Seed: "seed"}, settings, leaf.Condition{Capacity: task.Resources{MilliCPU: 1000}})
	if err != nil {
		log.Fatal(err)
	}

	core.Begin(now)
	ids, _, err := core.Submit(tier.Caller{Name: "admin"}, []*task.Spec{
		{ID: "first", Command: []string{"make", "index"}},
		{ID: "second", Command: []string{"make", "report"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	turn := core.Step() // A real loop commits turn.Records before it goes on.

	core.Begin(now.Add(time.Second))
	for _, effect := range turn.Effects {
		if launch, ok := effect.(leaf.Launch); ok {
			fmt.Println("launch", launch.Command)
			core.Observe(leaf.Observation{Attempt: launch.Attempt, Phase: leaf.Ended, Run: task.Run{State: task.Success, ExitCode: new(0)}})
		}
	}
	core.Step()

	for _, id := range ids {
		status, err := core.Status(id)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %s %q\n", id, status.State, status.Reason)
	}
	// Output:
	// launch [make index]
	// first SUCCESS ""
	// second FAIL "insufficient_resources"
}
