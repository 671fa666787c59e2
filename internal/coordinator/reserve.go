package coordinator

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/downlink"
	"github.com/tasktier/tasktier/internal/summary"
	"github.com/tasktier/tasktier/task"
)

// firstHold is how long a node is kept waiting to empty before another is tried. It doubles each
// time, so that a task starts in the end however long the others run.
const firstHold = 5 * time.Minute

// passedOver reports whether room has come free, and been of no use to the class, for its route's
// reserve_after. Where nothing ends, nobody is passed over.
func (c *Core) passedOver(cl *class) bool {
	var turnover uint64
	for _, name := range c.tiersOf(cl.route) {
		if child := c.child(name); child != nil {
			turnover += child.View.Room.Turnover
		}
	}
	if cl.stalled.IsZero() {
		cl.stalled, cl.stalledAt = c.j.Now, turnover
	}
	after := time.Duration(cl.route.ReserveAfter)
	return turnover != cl.stalledAt && c.passBy(cl.stalled.Add(after)) && c.passBy(cl.line[0].since().Add(after))
}

// mayReserve keeps three quarters of a tier at work.
func (c *Core) mayReserve(child *downlink.Child) bool {
	held := 0
	for _, a := range c.reserved {
		if a.Child == child.Peer.ID {
			held++
		}
	}
	return held < max(child.View.Profile.Active/4, 1)
}

func (c *Core) holdFor(e *entry, cl *class) task.Duration {
	hold := firstHold << min(e.touch().holds, 10)
	e.holds++
	if limit := time.Duration(cl.route.MaxWait); limit > 0 {
		hold = min(hold, max(limit-c.j.Now.Sub(e.readySince()), 0))
	}
	return task.Duration(hold)
}

// recallReservations asks back each attempt that waits on a node while another has room for it.
func (c *Core) recallReservations() {
	for _, a := range c.reserved {
		if a.recalled || a.Cancel != nil || (a.class != nil && (a.class.picky || a.class.misled)) || a.since.Equal(c.j.Now) {
			continue
		}
		needs := a.Offer.Needs(c.workOf(a.entry))
		a.recalled = slices.ContainsFunc(c.tiersOf(c.routes[a.entry.Route]), func(name string) bool {
			child := c.child(name)
			return child != nil && summary.HasFree(&child.View.Room, needs)
		})
		if a.recalled {
			c.childOf(a).Recall(a.Offer.ID)
		}
	}
}
