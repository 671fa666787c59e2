package reject

import (
	"fmt"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Repeats reports whether the caller's submission can count as a repeat of one by owner. Another
// user's never does, or the answer would confirm a guess at a spec that it may not read.
func Repeats(caller tier.Caller, owner string) bool { return caller.Admin || caller.Name == owner }

// Sift goes through a batch, and returns which of its specs are new. One that repeats a known task,
// or an earlier spec of the batch, is not; one that only has its id is an error. Known returns the
// spec and the owner of an id, or nil. Vet is given each new spec's index.
func Sift(caller tier.Caller, specs []*task.Spec, known func(id string) (*task.Spec, string), vet func(i int) error) ([]bool, error) {
	isNew, inBatch := make([]bool, len(specs)), map[string]*task.Spec{}
	for i, spec := range specs {
		first, owner := known(spec.ID)
		if first == nil {
			first, owner = inBatch[spec.ID], caller.Name
		}
		if first != nil {
			if !Repeats(caller, owner) || !first.Same(spec) {
				return nil, Taken("task", spec.ID)
			}
			continue
		}
		if err := vet(i); err != nil {
			return nil, task.Within(fmt.Sprintf("tasks[%d]", i), err)
		}
		if isNew[i] = true; spec.ID != "" {
			inBatch[spec.ID] = spec
		}
	}
	return isNew, nil
}
