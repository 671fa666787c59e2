package tier_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// A parent offers one attempt. On a link, each message is a line of JSON.
func ExampleMessage() {
	work := &tier.Work{Key: "w1", Owner: "batch", Spec: &task.Spec{Command: []string{"true"}}}
	line, err := json.Marshal(tier.Message{
		Stamp:  tier.Stamp{Number: tier.Number{Term: 1, Seq: 7}, Revision: 4},
		Orders: &tier.Orders{Works: []*tier.Work{work}, Offers: []tier.Offer{{ID: "a1", Work: work.Key, Task: "wiki", Number: 1}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(line))
	// Output:
	// {"stamp":{"term":1,"seq":7,"revision":4},"orders":{"works":[{"key":"w1","spec":{"command":["true"]},"owner":"batch"}],"offers":[{"id":"a1","work":"w1","task":"wiki","number":1}]}}
}
