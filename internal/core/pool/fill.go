package pool

import (
	"slices"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/tier/placement"
)

// Each place in the order of filling outweighs a strategy, and all of them less than a preferred node.
const (
	weightPlace = 2
	lastPlace   = 400
)

// fillOrder has, by the id of its node, the place from 1 of each machine beyond the pool's Min.
type fillOrder map[string]int

// Rank is added to a child's. Spread over every machine, a few tasks would keep them all from ever being
// idle. So, for tasks that name no strategy, key or group, the machines beyond the pool's Min are filled
// after all other room, oldest first.
func (p *Pool) Rank(r *placement.Request, c *placement.Candidate) float64 {
	if r.Strategy != "" || r.Key != "" || r.Group != "" || !summary.HasFree(&c.Room, r.Needs) {
		return 0
	}
	return -weightPlace * float64(p.filling[c.Peer.ID])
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
	p.line = append(p.line[:0], p.children.All()...)
	slices.SortStableFunc(p.line, func(a, b *downlink.Child) int { return p.filling[a.Peer.ID] - p.filling[b.Peer.ID] })
}

// Line returns the children in the order of filling, as they were when the pool was last tended. Without
// a pool it is empty. It must not be modified.
func (p *Pool) Line() []*downlink.Child { return p.line }
