package coordinator

import (
	"container/heap"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

const (
	// movesPerTurn keeps a turn, and its commit, short.
	movesPerTurn = 4096
	// settleTime is how long a new coordinator waits for a tier before it goes on to a route's next.
	settleTime = 2 * time.Second
)

// schedule gives the queued tasks, in order, their pick of the room that the tiers show.
func (c *Core) schedule() {
	if moved := len(c.children.Moved()) > 0; !moved && !c.stale && (c.nextPass.IsZero() || !c.j.Due(c.nextPass)) {
		return
	}
	c.nextPass = time.Time{}
	var turns ordered[*class]
	for key, cl := range c.classes {
		if cl.growing = ""; len(cl.line) > 0 {
			turns = append(turns, cl)
		} else if cl.offered == 0 {
			delete(c.classes, key)
		}
	}
	heap.Init(&turns)
	moves := 0
	for len(turns) > 0 && moves < movesPerTurn {
		// Serving one class may empty another, as when a stage reaches its max_parallel.
		before, cl := c.emptied, turns[0]
		served := c.serve(cl)
		if served {
			moves++
		}
		if !served || len(cl.line) == 0 {
			turns[0] = turns[len(turns)-1]
			turns = turns[:len(turns)-1]
		}
		if c.emptied != before {
			turns = slices.DeleteFunc(turns, func(cl *class) bool { return len(cl.line) == 0 })
			heap.Init(&turns)
		} else if len(turns) > 0 {
			heap.Fix(&turns, 0)
		}
	}
	c.recallReservations()
	c.stateDemand()
	c.children.Moved()
	if c.stale = false; len(turns) > 0 {
		c.passBy(c.j.Now)
	}
	if !c.nextPass.IsZero() {
		c.j.WakeAt(c.nextPass)
	}
}

// passBy reports whether t has come, and if not, asks for a pass then.
func (c *Core) passBy(t time.Time) bool {
	if t.Before(c.j.Now) {
		return true
	}
	if c.nextPass.IsZero() || t.Before(c.nextPass) {
		c.nextPass = t
	}
	return t.Equal(c.j.Now)
}

// serve offers or fails the head of a class, and reports whether it did. It tries the route's tiers
// in order for free room, and then the route's steps.
func (c *Core) serve(cl *class) bool {
	head := cl.line[0]
	if (cl.picky && cl.offered >= cl.window) || (cl.key.spare && head.stage().job.wantsRoom()) {
		return false
	}
	if c.try(cl, tier.Now) {
		return true
	}
	if cl.key.spare || c.awaitsTier(cl) {
		return false
	}
	for _, step := range cl.route.WhenFull {
		switch step {
		case routes.Preempt:
			if c.try(cl, tier.Preempt) {
				return true
			}
		case routes.Grow:
			if cl.growing = c.growable(cl); cl.growing != "" {
				return c.try(cl, tier.Backlog)
			}
		case routes.Fail:
			return c.fail(cl)
		case routes.Wait:
			return c.try(cl, tier.Backlog) || (c.passedOver(cl) && c.try(cl, tier.Reserve))
		}
	}
	return false
}

// awaitsTier reports whether the coordinator is so new that a tier may be about to answer.
func (c *Core) awaitsTier(cl *class) bool {
	return slices.ContainsFunc(c.tiersOf(cl.route), c.expected)
}

func (c *Core) expected(name string) bool {
	child := c.child(name)
	return (child == nil || !child.Reported()) && !c.passBy(c.born.Add(settleTime))
}

// try offers the head of a class to the first tier that shows room for it in this mode.
func (c *Core) try(cl *class, mode tier.Mode) bool {
	cl.request.Mode = mode
	for _, name := range c.tiersOf(cl.route) {
		if c.expected(name) {
			return false
		}
		child := c.child(name)
		if child == nil || !child.Filter(&cl.request).OK() || !c.welcome(cl, way{name, mode == tier.Preempt}, child) {
			continue
		}
		if mode == tier.Reserve && !c.mayReserve(child) {
			continue
		}
		c.dispatch(cl, name, child, mode)
		return true
	}
	return false
}

// welcome reports whether nothing beside the tier's room stands in the way of the class's head.
func (c *Core) welcome(cl *class, w way, child *downlink.Child) bool {
	head, member := cl.line[0], ""
	if head.entry != nil {
		member = head.entry.member()
	}
	if c.crowded(head.template(), member, w.tier) {
		return false
	}
	if cl.failsFast() && head.mayFail() && !c.mayGrow(cl, w.tier) {
		return head.entry == nil || head.entry.progress == nil || !slices.Contains(head.entry.tried, w)
	}
	return !yields(cl, child) && !c.blocked(cl, w, child)
}

func yields(cl *class, child *downlink.Child) bool {
	yield := child.View.Room.Yield
	return yield != nil && cl.key.priority <= *yield
}

func (cl *class) failsFast() bool { return slices.Contains(cl.route.WhenFull, routes.Fail) }

func (c *Core) dispatch(cl *class, name string, child *downlink.Child, mode tier.Mode) {
	offer := tier.Offer{Mode: mode, Spare: cl.key.spare}
	onlyWaits := len(cl.route.WhenFull) == 1 && !cl.failsFast() && len(cl.route.Tiers) == 1 && !cl.key.spare
	switch {
	case mode != tier.Now:
	case cl.picky && !cl.failsFast() && !cl.key.spare && c.passedOver(cl) && c.mayReserve(child):
		// The room that the summary shows has been no use to it so far.
		offer.Mode = tier.Reserve
	case onlyWaits:
		// Should the room be gone, a moment in a backlog is better than a refusal.
		offer.Mode = tier.Backlog
	}
	head := cl.line[0]
	if head.feed != nil {
		head.feed.since = c.j.Now
	}
	e := c.next(head)
	if len(e.Spec.Locks) > 0 && e.touch().LockToken == 0 {
		// A stage's task comes straight from its feed.
		c.wait(e)
		return
	}
	if offer.Mode == tier.Reserve {
		offer.Hold = c.holdFor(e, cl)
	}
	c.offer(e, name, child, offer).class = cl
	cl.countOffer(e, 1)
}

// growable returns the first tier of the class's route whose pool could start a node for it.
func (c *Core) growable(cl *class) string {
	head := cl.line[0]
	for _, name := range c.tiersOf(cl.route) {
		child := c.child(name)
		if child != nil && !child.Silent && placement.CanGrow(&cl.request, child.View.Profile) && !c.crowded(head.template(), "", name) {
			return name
		}
	}
	return ""
}

// mayGrow reports whether the class would wait for a tier to grow. A refusal by it is then not its last word.
func (c *Core) mayGrow(cl *class, name string) bool {
	child := c.child(name)
	return slices.Contains(cl.route.WhenFull, routes.Grow) && child != nil && placement.CanGrow(&cl.request, child.View.Profile)
}

// fail ends the head of a class whose route does not wait. A tier that is out of reach has not
// refused, so it is given its lost_after.
func (c *Core) fail(cl *class) bool {
	head := cl.line[0]
	if s := head.stage(); !head.mayFail() || (s != nil && s.job.canMakeWay()) {
		return false
	}
	for _, name := range c.tiersOf(cl.route) {
		child := c.child(name)
		if child == nil && !c.passBy(c.born.Add(c.lostAfter(name))) || child != nil && !child.Reachable() && !child.Silent {
			return false
		}
	}
	why := c.explain(cl)
	c.giveUp(head, why.verdict(), why.message, why.refusals)
	return true
}
