package coordinator

import (
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// maxDemands bounds the shapes that one tier is told of. The first in the queue are told first.
const maxDemands = 32

// stateDemand tells each tier what waits for it, as a level. The tier uses that to share its room
// among coordinators, and to grow. Only growth needs a count, so a flood is no news.
func (c *Core) stateDemand() {
	classes := c.sortedClasses()
	for _, name := range c.tierNames() {
		child := c.child(name)
		if child == nil || child.Peer.Tier != name {
			continue
		}
		var demand []tier.Demand
		for _, cl := range classes {
			d := tier.Demand{Needs: cl.request.Needs, Require: cl.request.Require, Count: 1, Priority: cl.key.priority, Grow: cl.growing == name}
			d.Ready = !cl.picky && !cl.key.spare && !c.blocked(cl, way{name, false}, child)
			if d.Grow {
				d.Count = cl.count
				if p := cl.line[0].template().Spec.Placement; p != nil && p.Group != "" && (p.Apart == "" || p.Apart == task.ApartNode) {
					d.MaxPerNode = max(p.MaxPer, 1)
				}
			}
			if (d.Ready || d.Grow) && len(demand) < maxDemands && slices.Contains(c.tiersOf(cl.route), name) {
				demand = append(demand, d)
			}
		}
		child.Stand(tier.Standing{Demand: demand})
	}
}
