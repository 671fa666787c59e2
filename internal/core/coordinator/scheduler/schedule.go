package scheduler

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// settleTime is how long a new coordinator waits for a tier before it goes on to a route's next.
const settleTime = 2 * time.Second

// serve offers or fails the head of a line, and reports whether it did. It tries the route's tiers
// in order for free room, and then the route's steps.
func (s *Scheduler) serve(l *line) bool {
	cl := l.Class.Data
	if cl.windowIsFull() || (cl.Key.Spare && l.Head().Item.owner().HoldsBack()) {
		return false
	}
	if s.try(l, tier.Now) {
		return true
	}
	if cl.Key.Spare || s.awaitsTier(cl) {
		return false
	}
	for _, step := range cl.route.WhenFull {
		switch step {
		case routes.Preempt:
			if s.try(l, tier.Preempt) {
				return true
			}
		case routes.Grow:
			if s.growable(l) != "" {
				return s.try(l, tier.Backlog)
			}
		case routes.Fail:
			return s.fail(l)
		case routes.Wait:
			return (!s.leavesBacklog(l) && s.try(l, tier.Backlog)) || (s.passedOver(l) && s.try(l, tier.Reserve))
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

// try offers the head of a line to the first tier that shows room for it in this mode.
func (s *Scheduler) try(l *line, mode tier.Mode) bool {
	cl := l.Class.Data
	cl.request.Mode = mode
	for _, name := range s.tiersOf(cl.route) {
		if s.expected(name) {
			return false
		}
		child := s.child(name)
		if child == nil || !child.Filter(&cl.request).OK() || !s.welcome(l, way{name, mode == tier.Preempt}, child) {
			continue
		}
		if mode == tier.Reserve && !s.mayReserve(child) {
			continue
		}
		s.dispatch(l, name, child, mode)
		return true
	}
	return false
}

// welcome reports whether nothing beside the tier's room stands in the way of the line's head.
func (s *Scheduler) welcome(l *line, w way, child *downlink.Child) bool {
	cl, head, member := l.Class.Data, l.Head().Item, ""
	if head.task != nil {
		member = head.task.member()
	}
	if s.crowded(head.template(), member, w.tier) {
		return false
	}
	if cl.failsFast() && mayFail(l.Head()) && !s.mayGrow(cl, w.tier) {
		return head.task == nil || head.task.Progress == nil || !slices.Contains(head.task.tried, w)
	}
	return !yields(cl, child) && !s.blocked(cl, w, child)
}

func yields(cl *class, child *downlink.Child) bool {
	yield := child.View.Room.Yield
	return yield != nil && cl.Key.Priority <= *yield
}

func (cl *class) failsFast() bool { return slices.Contains(cl.route.WhenFull, routes.Fail) }

func (s *Scheduler) dispatch(l *line, name string, child *downlink.Child, mode tier.Mode) {
	cl := l.Class.Data
	offer := tier.Offer{Mode: mode, Spare: cl.Key.Spare}
	onlyWaits := len(cl.route.WhenFull) == 1 && !cl.failsFast() && len(cl.route.Tiers) == 1 && !cl.Key.Spare
	switch {
	case mode != tier.Now:
	case cl.constrained && !cl.failsFast() && !cl.Key.Spare && s.passedOver(l) && s.mayReserve(child):
		// The room that the summary shows has been no use to it so far.
		offer.Mode = tier.Reserve
	case onlyWaits:
		// Should the room be gone, a moment in a backlog is better than a refusal.
		offer.Mode = tier.Backlog
	}
	if f := l.Head().Item.feed; f != nil {
		f.since = s.j.Now
	}
	t := s.next(l.Head())
	if len(t.Spec.Locks) > 0 && t.Touch().LockToken == 0 {
		// A stage's task comes straight from its feed.
		s.Wait(t)
		return
	}
	if offer.Mode == tier.Reserve {
		offer.Hold = s.holdFor(t, cl)
	}
	s.offer(t, name, child, offer).class = cl
	s.countOffer(cl, t, 1)
	if offer.Mode != tier.Reserve {
		s.lastServed = s.Team(t.Template)
	}
}

// growable returns the first tier of the class's route whose pool could start a node for it.
func (s *Scheduler) growable(l *line) string {
	cl, head := l.Class.Data, l.Head().Item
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

// fail ends the head of a line whose route does not wait. A tier that is out of reach has not
// refused, so it is given its lost_after.
func (s *Scheduler) fail(l *line) bool {
	cl, head := l.Class.Data, l.Head()
	if !mayFail(head) || head.Item.owner().CanMakeWay() {
		return false
	}
	for _, name := range s.tiersOf(cl.route) {
		child := s.child(name)
		if child == nil && !s.nextPass.Await(s.born.Add(s.lostAfter(name))) || child != nil && !child.Reachable() && !child.Silent {
			return false
		}
	}
	why := s.explain(l)
	s.giveUp(head, why.verdict(), why.message, why.refusals)
	return true
}
