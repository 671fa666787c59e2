package plain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/coordinator/depend"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
)

// maxBatchAfter bounds the ids in the after fields of one batch.
const maxBatchAfter = 100_000

func refOf(t *scheduler.Task) depend.Ref { return depend.Ref{ID: t.ID, Serial: t.Serial} }

// gated is the scheduler.Owner of one task, for as long as it waits for others.
type gated struct {
	*owner
	gate *depend.Gate
}

func (gated) Traits() scheduler.Traits { return scheduler.Traits{Gated: true} }
func (g gated) WhyUnmade(int) task.Run { return g.gate.Why() }

func (g gated) Ended(t *scheduler.Task) {
	g.gates.Close(g.gate)
	t.Owner = g.owner
	g.owner.Ended(t)
}

// await keeps a task out of the queue until its gate, if it has one, is decided.
func (p *Tasks) await(t *scheduler.Task, gate *depend.Gate) {
	if gate == nil {
		return
	}
	t.Owner = gated{p.owner, gate}
	gate.Decided = func(failure string) {
		if t.Owner = p.owner; failure != "" {
			p.scheduler.Cancel(t, task.ReasonDependencyFailed, failure)
			return
		}
		t.Touch().ReadyAt = p.j.Now
		p.scheduler.Save(t)
		p.scheduler.Wait(t)
	}
}

// checkAfter refuses a batch whose new tasks wait for something unknown, or for each other in a ring.
func (p *Tasks) checkAfter(specs []*task.Spec, isNew []bool) error {
	total := 0
	for _, spec := range specs {
		total += len(spec.After)
	}
	if total == 0 {
		return nil
	}
	if total > maxBatchAfter {
		return reject.Field("tasks", "name %d ids in after; the limit of a batch is %d", total, maxBatchAfter)
	}
	coming := map[string]int{}
	for i, spec := range specs {
		if isNew[i] && spec.ID != "" {
			coming[spec.ID] = i
		}
	}
	var trail []string
	entered, left := make([]bool, len(specs)), make([]bool, len(specs))
	var visit func(i int) error
	visit = func(i int) error {
		if _, err := p.owner.gates.Resolve(specs[i].After, coming); err != nil {
			return task.Within(fmt.Sprintf("tasks[%d]", i), err)
		}
		entered[i], trail = true, append(trail, specs[i].ID)
		for _, id := range specs[i].After {
			switch next, inBatch := coming[id]; {
			case !inBatch || left[next]:
			case entered[next]:
				return reject.Field(fmt.Sprintf("tasks[%d].after", i), "makes a cycle: %.1000s after %s", strings.Join(trail[slices.Index(trail, id):], " after "), id)
			default:
				if err := visit(next); err != nil {
					return err
				}
			}
		}
		left[i], trail = true, trail[:len(trail)-1]
		return nil
	}
	for i := range specs {
		if isNew[i] && !entered[i] {
			if err := visit(i); err != nil {
				return err
			}
		}
	}
	return nil
}
