package ledger

import (
	"time"

	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

const (
	// claimLife is how long room is kept for a coordinator that does not come for it.
	claimLife = 500 * time.Millisecond
	// A coordinator that has not waited for newcomerAfter is at most newcomerLag starts behind the
	// others, and any other at most maxLag: the past is made up for, but not for ever.
	newcomerLag   = 8
	newcomerAfter = 5 * time.Second
	maxLag        = 4096
)

// claim is a coordinator's standing in the contest for room. Left to race, the coordinator with the
// shortest way to the tier would win every time, whatever its priority.
type claim struct {
	// starts counts the offers that were not refused.
	starts int64
	// claims is whether it waits with something that fits now, of which priority is the highest.
	claims   bool
	priority int
	// since is when it could first have made an offer, and has not.
	since time.Time
	// waited is when it was last known to have demand.
	waited time.Time
}

func (c *claim) offered() {
	c.starts++
	c.since = time.Time{}
}

func (l *Ledger[L]) noteDemand(u *uplink[L], demand []tier.Demand) {
	lag := int64(maxLag)
	if len(u.Standing.Demand) > 0 {
		u.waited = l.j.Now
	} else if len(demand) > 0 && l.j.Now.Sub(u.waited) > newcomerAfter {
		lag = newcomerLag
	}
	for _, other := range l.uplinks {
		u.starts = max(u.starts, other.starts-lag)
	}
}

// weighClaims finds who could use the room that there is.
func (l *Ledger[L]) weighClaims() {
	if len(l.uplinks) < 2 {
		return
	}
	for _, u := range l.uplinks {
		u.claims = false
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
		if other.starts >= u.starts {
			upTo--
		}
		if yield == nil || upTo > *yield {
			yield = &upTo
		}
	}
	return yield
}
