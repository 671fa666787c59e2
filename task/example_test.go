package task_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/tasktier/tasktier/task"
)

// A spec is read from JSON, checked, and held against what a node has free.
func Example() {
	var spec task.Spec
	if err := json.Unmarshal([]byte(`{"command": ["make", "index"], "resources": {"memory": "2GiB", "gpu": 1}}`), &spec); err != nil {
		log.Fatal(err)
	}
	if err := spec.Validate(); err != nil {
		log.Fatal(err)
	}
	needs := spec.Needs()
	fmt.Println(needs.MilliCPU, task.Size(needs.Memory))

	free := task.Resources{MilliCPU: 4000, Memory: 8 << 30}
	fmt.Println("the node lacks:", free.Lacks(needs))
	// Output:
	// 1000 2GiB
	// the node lacks: gpu
}
