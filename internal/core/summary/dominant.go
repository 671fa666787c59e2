package summary

import "github.com/tasktier/tasktier/task"

// Dominant returns the largest part of the whole that is held of any one resource. What the whole lacks does not count.
func Dominant(held, whole task.Resources) (part float64) {
	weigh := func(n, of int64) {
		if of > 0 {
			part = max(part, float64(n)/float64(of))
		}
	}
	weigh(held.MilliCPU, whole.MilliCPU)
	weigh(held.Memory, whole.Memory)
	for name, n := range held.Named {
		weigh(n, whole.Named[name])
	}
	return part
}
