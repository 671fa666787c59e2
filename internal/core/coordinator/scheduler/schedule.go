package scheduler

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/queue"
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
func (s *Scheduler) schedule() {
	if moved := len(s.children.Moved()) > 0; !moved && !s.stale {
		return
	}
	s.nextPass.Stop()
	for line := range s.queue.Classes() {
		line.Data.growing = ""
	}
	more := s.queue.Serve(movesPerTurn, func(line *queue.Class[waiter, *class]) bool { return s.serve(line.Data) })
	s.recallReservations()
	s.stateDemand()
	s.children.Moved()
	if s.stale = false; more {
		s.nextPass.Set(s.j.Now)
	}
}

// serve offers or fails the head of a class, and reports whether it did. It tries the route's tiers
// in order for free room, and then the route's steps.
func (s *Scheduler) serve(cl *class) bool {
	if (cl.constrained && cl.Offered >= cl.window) || (cl.Key.Spare && cl.Head().Item.owner().HoldsBack()) {
		return false
	}
	if s.try(cl, tier.Now) {
		return true
	}
	if cl.Key.Spare || s.awaitsTier(cl) {
		return false
	}
	for _, step := range cl.route.WhenFull {
		switch step {
		case routes.Preempt:
			if s.try(cl, tier.Preempt) {
				return true
			}
		case routes.Grow:
			if cl.growing = s.growable(cl); cl.growing != "" {
				return s.try(cl, tier.Backlog)
			}
		case routes.Fail:
			return s.fail(cl)
		case routes.Wait:
			return s.try(cl, tier.Backlog) || (s.passedOver(cl) && s.try(cl, tier.Reserve))
		}
	}
	return false
}

// awaitsTier reports whether the coordinator is so new that a tier may be about to answer.
func (s *Scheduler) awaitsTier(cl *class) bool {
	return slices.ContainsFunc(s.tiersOf(cl.route), s.expected)
}

func (s *Scheduler) expected(name string) bool {
	child := s.child(name)
	return (child == nil || !child.Reported()) && !s.nextPass.Await(s.born.Add(settleTime))
}

// try offers the head of a class to the first tier that shows room for it in this mode.
func (s *Scheduler) try(cl *class, mode tier.Mode) bool {
	cl.request.Mode = mode
	for _, name := range s.tiersOf(cl.route) {
		if s.expected(name) {
			return false
		}
		child := s.child(name)
		if child == nil || !child.Filter(&cl.request).OK() || !s.welcome(cl, way{name, mode == tier.Preempt}, child) {
			continue
		}
		if mode == tier.Reserve && !s.mayReserve(child) {
			continue
		}
		s.dispatch(cl, name, child, mode)
		return true
	}
	return false
}

// welcome reports whether nothing beside the tier's room stands in the way of the class's head.
func (s *Scheduler) welcome(cl *class, w way, child *downlink.Child) bool {
	head, member := cl.Head().Item, ""
	if head.task != nil {
		member = head.task.member()
	}
	if s.crowded(head.template(), member, w.tier) {
		return false
	}
	if cl.failsFast() && mayFail(cl.Head()) && !s.mayGrow(cl, w.tier) {
		return head.task == nil || head.task.Progress == nil || !slices.Contains(head.task.tried, w)
	}
	return !yields(cl, child) && !s.blocked(cl, w, child)
}

func yields(cl *class, child *downlink.Child) bool {
	yield := child.View.Room.Yield
	return yield != nil && cl.Key.Priority <= *yield
}

func (cl *class) failsFast() bool { return slices.Contains(cl.route.WhenFull, routes.Fail) }

func (s *Scheduler) dispatch(cl *class, name string, child *downlink.Child, mode tier.Mode) {
	offer := tier.Offer{Mode: mode, Spare: cl.Key.Spare}
	onlyWaits := len(cl.route.WhenFull) == 1 && !cl.failsFast() && len(cl.route.Tiers) == 1 && !cl.Key.Spare
	switch {
	case mode != tier.Now:
	case cl.constrained && !cl.failsFast() && !cl.Key.Spare && s.passedOver(cl) && s.mayReserve(child):
		// The room that the summary shows has been no use to it so far.
		offer.Mode = tier.Reserve
	case onlyWaits:
		// Should the room be gone, a moment in a backlog is better than a refusal.
		offer.Mode = tier.Backlog
	}
	if f := cl.Head().Item.feed; f != nil {
		f.since = s.j.Now
	}
	t := s.next(cl.Head())
	if len(t.Spec.Locks) > 0 && t.Touch().LockToken == 0 {
		// A stage's task comes straight from its feed.
		s.Wait(t)
		return
	}
	if offer.Mode == tier.Reserve {
		offer.Hold = s.holdFor(t, cl)
	}
	s.offer(t, name, child, offer).class = cl
	cl.countOffer(t, 1)
}

// growable returns the first tier of the class's route whose pool could start a node for it.
func (s *Scheduler) growable(cl *class) string {
	head := cl.Head().Item
	for _, name := range s.tiersOf(cl.route) {
		child := s.child(name)
		if child != nil && !child.Silent && placement.CanGrow(&cl.request, child.View.Profile) && !s.crowded(head.template(), "", name) {
			return name
		}
	}
	return ""
}

// mayGrow reports whether the class would wait for a tier to grow. A refusal by it is then not its last word.
func (s *Scheduler) mayGrow(cl *class, name string) bool {
	child := s.child(name)
	return slices.Contains(cl.route.WhenFull, routes.Grow) && child != nil && placement.CanGrow(&cl.request, child.View.Profile)
}

// fail ends the head of a class whose route does not wait. A tier that is out of reach has not
// refused, so it is given its lost_after.
func (s *Scheduler) fail(cl *class) bool {
	head := cl.Head()
	if !mayFail(head) || head.Item.owner().CanMakeWay() {
		return false
	}
	for _, name := range s.tiersOf(cl.route) {
		child := s.child(name)
		if child == nil && !s.nextPass.Await(s.born.Add(s.lostAfter(name))) || child != nil && !child.Reachable() && !child.Silent {
			return false
		}
	}
	why := s.explain(cl)
	s.giveUp(head, why.verdict(), why.message, why.refusals)
	return true
}
