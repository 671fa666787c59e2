package scheduler

import (
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// maxSpeculations bounds the second attempts that one task is offered.
const maxSpeculations = 3

// Speculate gives a task that has run for longer than limit a second attempt on another node,
// in room that nothing queued wants.
func (s *Scheduler) Speculate(t *Task, limit time.Duration) {
	if t.Cancel != nil || t.IsHeld() || len(t.Live) != 1 || t.speculations >= maxSpeculations {
		return
	}
	first := t.Live[0]
	if first.Run.State != task.Running || first.Cancel != nil || s.j.Now.Sub(first.since) < limit<<t.speculations {
		return
	}
	offer := tier.Offer{Shun: first.Run.Path, Spare: true, Memory: t.Memory, Partition: t.Partition()}
	r := placement.NewRequest(s.workOf(t), &offer)
	offer.Partition = nil
	if !s.Team(t.Template).Allows(r.Needs) {
		return
	}
	for _, name := range s.tiersOf(s.routes[t.Route]) {
		child := s.child(name)
		if r.Node == "" && child != nil && child.View.Room.Yield == nil && len(child.Standing().Demand) == 0 &&
			child.Filter(&r).OK() && !s.crowded(t.Template, t.member(), name) {
			t.speculations++
			s.offer(t, name, child, offer)
			return
		}
	}
}
