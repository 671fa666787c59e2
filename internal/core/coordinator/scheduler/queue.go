package scheduler

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tasktier/tasktier/internal/core/capability"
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
	contention
	explained explanation
}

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

// Before is by age. Within a stage, tasks that were offered once go before those that never were.
func (w waiter) Before(other waiter) bool {
	if a, b := w.template().Serial, other.template().Serial; a != b {
		return a < b
	}
	if w.task != nil && other.task != nil {
		return w.task.Index < other.task.Index
	}
	return w.task != nil || (other.task == nil && w.feed.Pin < other.feed.Pin)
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
	return !p.Class.Key.Spare && !w.owner().Traits().Endless && (w.task == nil || len(w.task.Attempts()) == 0)
}

// classOf returns the class of a template's tasks. Member is set for one that may have a place in
// its group already, and so may get another answer than the rest.
func (s *Scheduler) classOf(t *Template, offer *tier.Offer, member string, spare bool) *class {
	r := placement.NewRequest(&tier.Work{Spec: t.Spec, Priority: t.Priority, Requires: capability.Required(t.Spec)}, offer)
	r.Key, r.Strategy, r.Labels = "", "", nil
	key := queue.Key{Route: t.Route, Priority: t.Priority, MilliCPU: r.Needs.MilliCPU, Memory: r.Needs.Memory, Spare: spare}
	constrained := r.Node != "" || len(r.Require) > 0 || r.Group != ""
	if constrained || len(r.Needs.Named) > 0 || t.Spec.IsFenced() || len(t.Spec.Ports) > 0 || len(r.Requires) > 0 {
		key.Rest = fmt.Sprintf("%v %q %q %v %v %v", r.Needs.Named, r.Node, r.Require, t.Spec.IsFenced(), len(t.Spec.Ports), r.Requires)
	}
	if r.Group != "" {
		key.Rest += fmt.Sprintf(" %q %q %q %d %q", t.User, r.Group, t.Spec.Placement.Apart, r.MaxPer, member)
	}
	line, isNew := s.queue.Class(key)
	if isNew {
		line.Data = &class{Class: line, route: s.routes[t.Route], request: r, constrained: constrained, contention: contention{window: firstWindow}}
	}
	return line.Data
}

func (s *Scheduler) enqueueTask(t *Task) {
	offer, member, traits := tier.Offer{Partition: t.Partition()}, "", t.Owner.Traits()
	if t.Progress != nil {
		offer.Memory = t.Memory
	}
	if traits.Service != "" || len(t.Attempts()) > 0 {
		member = t.member()
	}
	t.place = s.enqueue(waiter{task: t}, s.classOf(t.Template, &offer, member, traits.Spare), 1)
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

func (s *Scheduler) enqueue(w waiter, cl *class, weight int) *place {
	p := s.queue.Add(cl.Class, w, weight)
	s.countQueued(p, 1)
	s.setDeadline(p)
	return p
}

func (s *Scheduler) countQueued(p *place, n int) {
	if s.stale = true; !p.Class.Key.Spare {
		p.Item.owner().Count(Queued, n)
	}
	if p.Item.feed != nil {
		p.Class.Data.route.pending += n
		p.Class.Data.route.feeds += n
	}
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
	cl := p.Class.Data
	limit := time.Duration(cl.route.MaxWait)
	if limit <= 0 || !p.InLine() || !mayFail(p) {
		return
	}
	p.Item.deadline = s.j.At(p.Item.since().Add(limit), func() {
		for n := 0; n < movesPerTurn && p.InLine() && s.j.Now.Sub(p.Item.since()) >= limit; n++ {
			why := s.explain(cl)
			s.giveUp(p, task.ReasonInsufficientResources, fmt.Sprintf("waited for %v; %s", cl.route.MaxWait, why.message), why.refusals)
		}
		s.setDeadline(p)
	})
}

// giveUp fails the task at a place in line.
func (s *Scheduler) giveUp(p *place, reason task.Reason, message string, refusals []task.Refusal) {
	t := s.next(p)
	if len(t.Touch().Refusals) == 0 {
		t.Refusals = refusals
	}
	s.finish(t, task.Run{State: task.Fail, Reason: reason, Message: message}, "")
}

// Queue returns what waits for room, in the order in which it is served.
func (s *Scheduler) Queue() []task.Waiting {
	list := []task.Waiting{}
	for _, line := range s.queue.Sorted() {
		cl := line.Data
		why := s.explain(cl)
		list = append(list, task.Waiting{
			Route: cl.Key.Route, Priority: cl.Key.Priority, Resources: cl.request.Needs, Count: cl.Count(),
			Reason: why.reason, Message: why.message, Since: cmp.Or(cl.Head().Item.since(), s.j.Now),
		})
	}
	return list
}
