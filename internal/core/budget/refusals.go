package budget

import (
	"slices"

	"github.com/tasktier/tasktier/task"
)

// ClipRefusals returns the refusals with their messages clipped. It leaves the given ones as they are.
func ClipRefusals(refusals []task.Refusal) []task.Refusal {
	if slices.ContainsFunc(refusals, func(r task.Refusal) bool { return len(r.Message) > Text }) {
		refusals = slices.Clone(refusals)
		for i := range refusals {
			refusals[i].Message = Clip(refusals[i].Message)
		}
	}
	return refusals
}
