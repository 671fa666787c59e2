package scheduler

import (
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// maxDemands bounds the shapes that one tier is told of. The first in the queue are told first.
const maxDemands = 32

// stateDemand tells each tier what waits for it, as a level. The tier uses that to share its room
// among coordinators, and to grow. Only growth needs a count, so a flood is no news.
func (s *Scheduler) stateDemand() {
	classes := s.queue.Sorted()
	for _, name := range s.tierNames() {
		child := s.child(name)
		if child == nil || child.Peer.Tier != name {
			continue
		}
		var demand []tier.Demand
		for _, line := range classes {
			cl := line.Data
			d := tier.Demand{Needs: cl.request.Needs, Require: cl.request.Require, Count: 1, Priority: cl.Key.Priority, Grow: cl.growing == name}
			d.Ready = !cl.constrained && !cl.Key.Spare && !s.blocked(cl, way{name, false}, child)
			if d.Grow {
				d.Count = cl.Count()
				if p := cl.Head().Item.template().Spec.Placement; p != nil && p.Group != "" && (p.Apart == "" || p.Apart == task.ApartNode) {
					d.MaxPerNode = max(p.MaxPer, 1)
				}
			}
			if (d.Ready || d.Grow) && len(demand) < maxDemands && slices.Contains(s.tiersOf(cl.route), name) {
				demand = append(demand, d)
			}
		}
		child.Stand(tier.Standing{Demand: demand})
	}
}
