package ledger

import (
	"math"
	"time"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

const (
	// claimLife is how long room is kept for a coordinator that does not come for it.
	claimLife = 500 * time.Millisecond
	// A coordinator's recent use is an average over about recentSpan, and weighs recentWeight times
	// what it holds now. Without it, whoever is nearest would win whenever the tier stood empty.
	recentSpan   = 2 * time.Second
	recentWeight = 3
)

// claim is a coordinator's standing in the contest for room. Left to race, the coordinator with the
// shortest way to the tier would win every time, whatever its priority.
type claim struct {
	// held is what its live attempts need. As of weighed, that was a part used of the tier, in its
	// dominant resource, and lately a part recent.
	held         task.Resources
	used, recent float64
	weighed      time.Time
	// claims is whether it waits with something that fits now, of which priority is the highest.
	claims   bool
	priority int
	// since is when it could first have made an offer, and has not.
	since time.Time
}

func (c *claim) offered() { c.since = time.Time{} }

// countHeld adds an attempt's needs to what is held or, if n is negative, takes them away.
func (c *claim) countHeld(needs task.Resources, n int) {
	if n > 0 {
		c.held = c.held.Plus(needs)
	} else {
		c.held = c.held.Minus(needs)
	}
}

func (c *claim) weigh(now time.Time, total task.Resources) {
	kept := math.Exp(-max(now.Sub(c.weighed), 0).Seconds() / recentSpan.Seconds())
	c.recent = c.recent*kept + c.used*(1-kept)
	c.used, c.weighed = summary.Dominant(c.held, total), now
}

// score is lowest for the coordinator whose turn it is.
func (c *claim) score() float64 { return c.used + recentWeight*c.recent }

// weighClaims finds who could use the room that there is.
func (l *Ledger[L]) weighClaims() {
	if len(l.uplinks) < 2 {
		return
	}
	for _, u := range l.uplinks {
		u.claims = false
		u.weigh(l.j.Now, l.summary.Profile.Total)
		for _, d := range u.Standing.Demand {
			r := placement.Request{Needs: d.Needs, Priority: d.Priority, Mode: tier.Backlog}
			if d.Ready && u.End.Connected() && (!u.claims || d.Priority > u.priority) && placement.HasRoom(&r, &l.summary.Room) {
				u.claims, u.priority = true, d.Priority
			}
		}
	}
	for _, u := range l.uplinks {
		switch yield := l.yield(u); {
		case !u.claims || (yield != nil && *yield >= u.priority):
			u.since = time.Time{}
		case u.since.IsZero():
			u.since = l.j.Now
		}
	}
}

// yield returns the priority up to which u must leave the room to others, if any.
func (l *Ledger[L]) yield(u *uplink[L]) *int {
	if u.Kind != tier.Coordinator {
		return nil
	}
	var yield *int
	for _, other := range l.uplinks {
		if other == u || !other.claims || (!other.since.IsZero() && l.j.Wake.Await(other.since.Add(claimLife))) {
			continue
		}
		upTo := other.priority
		if other.score() >= u.score() {
			upTo--
		}
		if yield == nil || upTo > *yield {
			yield = &upTo
		}
	}
	return yield
}
