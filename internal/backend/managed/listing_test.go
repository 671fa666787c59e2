package managed

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tasktier/tasktier/task"
)

func TestAFewShapesCoverEveryNode(t *testing.T) {
	node := rapid.Custom(func(t *rapid.T) task.Resources {
		amount := rapid.Int64Range(0, 40)
		return task.Resources{MilliCPU: amount.Draw(t, "cpu"), Memory: amount.Draw(t, "memory"), Named: map[string]int64{"gpu": amount.Draw(t, "gpu")}}
	})
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(node, 0, 80).Draw(t, "nodes")
		shapes := largest(nodes)
		for _, n := range nodes {
			if len(shapes) > maxShapes || !slices.ContainsFunc(shapes, func(s task.Resources) bool { return s.Covers(n) }) {
				t.Fatalf("%v do not cover %v", shapes, n)
			}
		}
	})
}
