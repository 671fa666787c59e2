package coordinator

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

const (
	// A straggler has run half as long again as the median of its stage's latest keptDurations
	// successes, and at least leastStraggle, below which a second start would gain nothing.
	keptDurations = 101
	leastStraggle = 250 * time.Millisecond
	// maxSpeculations bounds the second attempts that one task is offered.
	maxSpeculations = 3
)

func (s *stage) noteDuration(d time.Duration) {
	if s.Spec.Speculate {
		s.durations = append(s.durations[max(len(s.durations)-keptDurations+1, 0):], d)
	}
}

func (s *stage) straggleAfter() time.Duration {
	sorted := slices.Sorted(slices.Values(s.durations))
	return max(sorted[len(sorted)/2]*3/2, leastStraggle)
}

// watchStragglers starts looking once a quarter of a stage has succeeded and none of it waits.
func (c *Core) watchStragglers(s *stage) {
	if s.watched || len(s.durations) == 0 || s.Rest != nil || s.running == 0 || s.unborns() > 0 || 4*s.succeeded < s.size()-s.Skipped {
		return
	}
	s.watched = true
	limit := s.straggleAfter()
	c.timers.at(c.j.Now.Add(limit/8), func() {
		for _, e := range s.activeTasks() {
			if s.waiting == 0 && e.Cancel == nil && len(e.Live) == 1 && e.speculations < maxSpeculations {
				c.speculate(e, limit)
			}
		}
		s.watched = false
		c.watchStragglers(s)
	})
}

// speculate gives a straggler a second attempt on another node, in room that nothing queued wants.
func (c *Core) speculate(e *entry, limit time.Duration) {
	first := e.Live[0]
	if first.Run.State != task.Running || first.Cancel != nil || c.j.Now.Sub(first.since) < limit<<e.speculations {
		return
	}
	offer := tier.Offer{Shun: first.Run.Path, Spare: true, Memory: e.Memory, Partition: e.partition()}
	r := placement.NewRequest(c.workOf(e), &offer)
	offer.Partition = nil
	for _, name := range c.tiersOf(c.routes[e.Route]) {
		child := c.child(name)
		if r.Node == "" && child != nil && child.View.Room.Yield == nil && len(child.Standing().Demand) == 0 &&
			child.Filter(&r).OK() && !c.crowded(e.template, e.member(), name) {
			e.speculations++
			c.offer(e, name, child, offer)
			return
		}
	}
}
