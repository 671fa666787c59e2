package branch_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
	"github.com/tasktier/tasktier/tier/leaf"
)

// A branch finds the one child that is large enough. The example plays the loops and the links.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	zone, err := branch.New(tier.Boot{Now: now, Seed: "zone"}, branch.Settings{
		Settings: tier.Settings{Name: "az-a", Kind: tier.Branch}, LostAfter: time.Minute, ForgetAfter: time.Hour, Lease: time.Minute,
	})
	check(err)
	cores := map[string]tier.Core{zone.ID(): zone}
	for name, milliCPU := range map[string]int64{"small": 2000, "large": 16000} {
		settings := leaf.Settings{Settings: tier.Settings{Name: name, Kind: tier.Node, HasParent: true}}
		node, err := leaf.New(tier.Boot{Now: now, Seed: name}, settings, leaf.Condition{Capacity: task.Resources{MilliCPU: milliCPU}})
		check(err)
		check(zone.Connected(tier.Peer{ID: node.ID(), Name: name, Kind: tier.Node}))
		check(node.Connected(tier.Peer{ID: zone.ID(), Name: "az-a", Kind: tier.Branch, Above: true}))
		cores[node.ID()] = node
	}

	// settle takes turns until nobody has more to say. A real loop commits each turn's records first.
	settle := func() {
		for quiet := false; !quiet; {
			quiet = true
			for id, core := range cores {
				core.Begin(now)
				for _, effect := range core.Step().Effects {
					switch effect := effect.(type) {
					case tier.Send:
						cores[effect.To].Receive(id, effect.Message)
						quiet = false
					case leaf.Launch:
						fmt.Println("launch", effect.Command, "on", effect.Env["TASK_PATH"])
					}
				}
			}
		}
	}
	settle()
	_, _, err = zone.Submit(tier.Caller{Name: "admin"}, []*task.Spec{{Command: []string{"make", "index"}, Resources: task.Request{MilliCPU: 8000}}})
	check(err)
	settle()
	// Output:
	// launch [make index] on az-a/large
}
