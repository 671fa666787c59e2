package pool

import (
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/tier/placement"
)

// Each place in the order of filling outweighs a strategy, and all of them less than a preferred node.
const (
	weightPlace = 2
	lastPlace   = 400
)

// fillOrder is the placement rule of a branch with a pool. Spread over every machine, a few tasks
// would keep them all from ever being idle. So, for tasks that name no strategy, key or group, the
// machines beyond the pool's Min are filled after all other room, oldest first.
//
// It has the place, from 1, of each such machine's node, by id.
type fillOrder map[string]int

func (fillOrder) Filter(*placement.Request, *placement.Candidate) placement.Verdict {
	return placement.Verdict{}
}

func (order fillOrder) Rank(r *placement.Request, c *placement.Candidate) float64 {
	if r.Strategy != "" || r.Key != "" || r.Group != "" || !summary.HasFree(&c.Room, r.Needs) {
		return 0
	}
	return -weightPlace * float64(order[c.Peer.ID])
}

func (p *Pool) orderFilling() {
	clear(p.filling)
	place := -p.settings.Min
	for _, m := range p.machines {
		if m.child != nil && m.serves() {
			place++
			p.filling[m.Child] = min(max(place, 0), lastPlace)
		}
	}
}
