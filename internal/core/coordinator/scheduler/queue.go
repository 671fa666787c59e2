package scheduler

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/queue"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// class is the waiting tasks of one route, priority and shape.
type class struct {
	*queue.Class[waiter, *class]
	route   *route
	request placement.Request
	// constrained classes need something that summaries tell little of: a node, labels or a group.
	constrained bool
	// ownServer is set for the class of one feed that has a Server.
	ownServer bool
	contention
	explained explanation
	sampledIn uint64
}

// line is one user's tasks of a class.
type line = queue.Line[waiter, *class]

// place is one place in line.
type place = queue.Place[waiter, *class]

// waiter is what holds a place: a task, or a feed that stands for many.
type waiter struct {
	task *Task
	feed *Feed
	// deadline is its route's max_wait.
	deadline *timer.Timer
}

func (w waiter) template() *Template {
	if w.feed != nil {
		return w.feed.Template
	}
	return w.task.Template
}

func (w waiter) owner() Owner {
	if w.feed != nil {
		return w.feed.Owner
	}
	return w.task.Owner
}

// Rank is by age. Within a stage, tasks that were offered once go before those that never were.
func (w waiter) Rank() queue.Rank {
	if w.feed != nil {
		return queue.Rank{Serial: w.feed.Template.Serial, Index: math.MaxInt, Pin: w.feed.Pin}
	}
	return queue.Rank{Serial: w.task.Serial, Index: w.task.Index}
}

func (w waiter) since() time.Time {
	if w.feed != nil {
		return w.feed.since
	}
	return w.task.readySince()
}

// mayFail is false for what waits whatever its route says: an endless task, a replacement, whose task
// may be running, and a task that only hopes for spare room.
func mayFail(p *place) bool {
	w := p.Item
	return !p.Line.Class.Key.Spare && !p.Line.Class.Data.ownServer && !w.owner().Traits().Endless && (w.task == nil || len(w.task.Attempts()) == 0)
}

// classOf returns the class of a template's tasks. Member is set for one that may have a place in
// its group already, and own for a feed that must be a class by itself: each may get another answer than the rest.
func (s *Scheduler) classOf(t *Template, offer *tier.Offer, member string, own *Feed, spare bool) *class {
	r := placement.NewRequest(&tier.Work{Spec: t.Spec, Priority: t.Priority, Requires: t.requires()}, offer)
	r.Key, r.Strategy, r.Labels = "", "", nil
	key := queue.Key{Route: t.Route, Priority: t.Priority, MilliCPU: r.Needs.MilliCPU, Memory: r.Needs.Memory, Spare: spare}
	constrained := r.Node != "" || len(r.Require) > 0 || r.Group != ""
	if constrained || len(r.Needs.Named) > 0 || t.Spec.IsFenced() || len(t.Spec.Ports) > 0 || len(r.Requires) > 0 {
		key.Rest = fmt.Sprintf("%v %q %q %v %v %v", r.Needs.Named, r.Node, r.Require, t.Spec.IsFenced(), len(t.Spec.Ports), r.Requires)
	}
	if r.Timeout > 0 {
		// It decides whether a task may use room that is kept for a gang.
		key.Rest += " " + r.Timeout.String()
	}
	if r.Group != "" {
		key.Rest += fmt.Sprintf(" %q %q %q %d %q", t.User, r.Group, t.Spec.Placement.Apart, r.MaxPer, member)
	}
	if own != nil {
		key.Rest += fmt.Sprint(" feed ", t.Serial, own.Pin)
	}
	cl, isNew := s.queue.Class(key)
	if isNew {
		cl.Data = &class{
			Class: cl, route: s.routes[t.Route], request: r, constrained: constrained, ownServer: own != nil && own.Server != nil,
			contention: contention{window: firstWindow},
		}
		cl.Need = needOf(cl.Data)
	}
	return cl.Data
}

func (s *Scheduler) enqueueTask(t *Task) {
	offer, member, traits := tier.Offer{Partition: t.Partition()}, "", t.Owner.Traits()
	if t.Progress != nil {
		offer.Memory = t.Memory
	}
	if traits.Service != "" || len(t.Attempts()) > 0 {
		member = t.member()
	}
	t.place = s.enqueue(waiter{task: t}, s.classOf(t.Template, &offer, member, nil, traits.Spare), 1, 1)
}

// Queued reports whether the task waits for room.
func (t *Task) Queued() bool { return t.place != nil }

// Requeue finds a queued task its class again, after its owner's traits have changed.
func (s *Scheduler) Requeue(t *Task) {
	if t.Queued() {
		s.dequeue(t.place)
		s.enqueueTask(t)
	}
}

func (s *Scheduler) enqueue(w waiter, cl *class, weight, total int) *place {
	t := w.template()
	p := s.queue.Add(cl.Class, s.Team(t).Name, t.User, w, weight, total)
	if !s.suitsAnyTier(p.Line) {
		s.queue.Shelve(p.Line)
	}
	s.countQueued(p, 1)
	s.setDeadline(p)
	return p
}

func (s *Scheduler) countQueued(p *place, n int) {
	if s.stale = true; !p.Line.Class.Key.Spare {
		p.Item.owner().Count(Queued, n)
	}
	f := p.Item.feed
	if f == nil {
		return
	}
	// All the feeds of one owner count as one waiting task.
	was := s.feeds[f.Owner]
	if s.feeds[f.Owner] = was + n; was+n == 0 {
		delete(s.feeds, f.Owner)
	}
	if was == 0 || was+n == 0 {
		s.routes[f.Template.Route].feeds += n
		s.countPending(f.Template, n)
	}
}

// countPending counts a task against the max_pending of its route and its team.
func (s *Scheduler) countPending(t *Template, n int) {
	s.routes[t.Route].pending += n
	s.Team(t).Pending += n
}

func (s *Scheduler) dequeue(p *place) {
	s.queue.Remove(p)
	s.countQueued(p, -1)
	if p.Item.deadline.Stop(); p.Item.feed != nil {
		p.Item.feed.place = nil
	} else {
		p.Item.task.place = nil
	}
}

// next takes the task at a place in line out of the queue.
func (s *Scheduler) next(p *place) *Task {
	if p.Item.feed != nil {
		return p.Item.feed.Draw()
	}
	s.stopWaiting(p.Item.task)
	return p.Item.task
}

// setDeadline has a task failed once it has waited for its route's max_wait. A stage's tasks wait
// their turn as long as it keeps coming: their time counts from when the last of them was offered.
func (s *Scheduler) setDeadline(p *place) {
	p.Item.deadline.Stop()
	cl := p.Line.Class.Data
	limit := time.Duration(cl.route.MaxWait)
	if limit <= 0 || !p.InLine() || !mayFail(p) {
		return
	}
	p.Item.deadline = s.j.At(p.Item.since().Add(limit), func() {
		for n := 0; n < movesPerTurn && !s.j.Full() && p.InLine() && s.j.Now.Sub(p.Item.since()) >= limit; n++ {
			why := s.explain(p.Line)
			s.giveUp(p, task.ReasonInsufficientResources, fmt.Sprintf("waited for %v; %s", cl.route.MaxWait, s.explainLine(p.Line).Message), why.refusals)
		}
		s.setDeadline(p)
	})
}

// reviewQueue follows a change of settings.
func (s *Scheduler) reviewQueue() {
	for _, l := range slices.Collect(s.queue.Lines(true)) {
		cl := l.Class.Data
		if clear(cl.blocks); l == cl.Lines()[0] {
			s.queue.SetNeed(cl.Class, needOf(cl))
		}
		for p := range l.Places() {
			s.setDeadline(p)
		}
	}
	s.queue.FleetChanged()
	s.stale = true
}

// giveUp fails the task at a place in line.
func (s *Scheduler) giveUp(p *place, reason task.Reason, message string, refusals []task.Refusal) {
	t := s.next(p)
	if len(t.Touch().Refusals) == 0 {
		t.Refusals = refusals
	}
	s.finish(t, task.Run{State: task.Fail, Reason: reason, Message: message}, "")
}
