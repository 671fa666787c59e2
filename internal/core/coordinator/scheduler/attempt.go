package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// maxPast bounds the ended attempts that a task shows.
const maxPast = 32

// Since is when the attempt was offered, and then when it was heard to run.
func (a *Attempt) Since() time.Time { return a.since }

func (s *Scheduler) childOf(a *Attempt) *downlink.Child { return s.children.Child(a.Child) }

// Unreachable reports whether the attempt's node, or its tier, has gone silent.
func (s *Scheduler) Unreachable(a *Attempt) bool { return a.Run.Unreachable || s.childOf(a).Silent }

// workOf returns what goes down the tree with each of the task's attempts.
func (s *Scheduler) workOf(t *Task) *tier.Work {
	keeper := cmp.Or(t.like, t.Template)
	if keeper.work != nil {
		return keeper.work
	}
	spec := *t.Spec
	spec.ID, spec.Route, spec.Retries, spec.Notify, spec.After = "", "", 0, nil, nil
	spec.Fenced, spec.Locks, spec.LockGroup = spec.IsFenced(), nil, ""
	keeper.work = &tier.Work{
		Key: s.j.NewID(), Spec: &spec, Owner: s.settings.Name, User: t.User,
		Route: t.Route, Priority: t.Priority, Preemptible: t.Preemptible, Requires: t.requires(), Filing: s.files.Filing(t.Spec, t.Receives),
	}
	t.Owner.Describe(keeper.work)
	return keeper.work
}

// offer makes an attempt, from an offer that has its mode. The choice is committed before it is sent.
func (s *Scheduler) offer(t *Task, at string, child *downlink.Child, offer tier.Offer) *Attempt {
	p := t.Touch()
	offer.ID, offer.Task, offer.Number, offer.Index = s.j.NewID(), t.ID, p.Number+1, t.Index
	offer.Memory, offer.LockToken = p.Memory, p.LockToken
	for _, other := range p.Live {
		offer.Number = max(offer.Number, other.Offer.Number+1)
	}
	offer.Prefer, offer.Avoid = t.leanings()
	a := &Attempt{
		Offer: offer, Tier: at, Child: child.Peer.ID, Run: task.Run{State: task.Pending, Reason: task.ReasonStarting},
		seen: markOf(child),
	}
	p.Live = append(p.Live, a)
	s.track(t, a)
	child.Offer(s.workOf(t), a.sent())
	s.Save(t)
	return a
}

func (s *Scheduler) track(t *Task, a *Attempt) {
	a.task, a.since, s.attempts[a.Offer.ID] = t, s.j.Now, a
	s.countInTier(a, 1)
	s.Team(t.Template).Charge(a.Needs())
	if a.Offer.Mode == tier.Reserve && a.Run.State == task.Pending {
		s.reserved = append(s.reserved, a)
	}
}

// sent is the offer as it goes down: with the partition, which the owner stores, and the attempt need not.
func (a *Attempt) sent() tier.Offer {
	offer := a.Offer
	offer.Partition = a.task.Partition()
	return offer
}

// OrderEnd has an attempt ended.
func (s *Scheduler) OrderEnd(a *Attempt, reason task.Reason, message string) {
	if a.Cancel == nil {
		a.Cancel = &tier.Cancel{ID: a.Offer.ID, Reason: reason, Message: message}
		s.childOf(a).Cancel(*a.Cancel, false)
		s.Save(a.task)
	}
}

// take applies a tier's report of an attempt.
func (s *Scheduler) take(a *Attempt, r *tier.Report) {
	t := a.task
	if r.Refused {
		s.refused(a, r)
		return
	}
	if len(r.Refusals) > 0 {
		t.noteRefusals(r.Refusals)
	}
	if a.Run.State == task.Running && r.State == task.Pending {
		// A rebuilt branch has yet to hear again that it runs.
		a.Run.Unreachable = r.Unreachable
	} else {
		began := a.Run.State == task.Pending && (r.State == task.Running || !r.StartedAt.IsZero())
		if a.Run, a.Draining, a.Hold = r.Run, r.Draining, r.Hold; began {
			s.began(a)
		}
	}
	if r.State.Final() {
		s.takeEnd(a)
		return
	}
	s.noteReach(a)
	s.Save(t)
	s.reconcile(t)
}

// takeEnd follows an attempt's final Run.
func (s *Scheduler) takeEnd(a *Attempt) {
	if !s.takeRankEnd(a, a.Run, false) {
		s.remove(a)
		s.ended(a)
	}
}

func (s *Scheduler) began(a *Attempt) {
	t := a.task
	s.j.Count(tier.Event{Kind: tier.Started, Route: t.Route, Waited: max(s.j.Now.Sub(t.readySince()), 0)})
	a.since, t.tried = s.j.Now, nil
	s.noteStart(a)
	s.startMeter(a, s.j.Now)
	if t.Spec.Notify != nil {
		s.Save(t)
		s.notices.Started(t.Spec, t.Partition(), s.Status(t))
	}
}

// refused puts a task back in the queue, at its old place and at no cost.
func (s *Scheduler) refused(a *Attempt, r *tier.Report) {
	t := a.task
	s.j.Count(tier.Event{Kind: tier.Refused, Route: t.Route, Reason: r.Reason})
	t.noteRefusals(r.Refusals)
	if s.takeRankEnd(a, r.Run, true) {
		return
	}
	s.noteRefusal(a, r)
	s.remove(a)
	if a.Cancel != nil {
		s.releaseLocks(t)
	}
	s.Save(t)
	s.reconcile(t)
}

// noteRefusals keeps the latest word of each tier.
func (t *Task) noteRefusals(refusals []task.Refusal) {
	const keep = 16
	kept := slices.DeleteFunc(slices.Clone(t.Refusals), func(old task.Refusal) bool {
		return slices.ContainsFunc(refusals, func(r task.Refusal) bool { return r.Path == old.Path })
	})
	kept = append(kept, budget.ClipRefusals(refusals)...)
	t.Refusals = kept[max(len(kept)-keep, 0):]
}

// remove voids any order for an attempt that its tier is done with, and retires it.
func (s *Scheduler) remove(a *Attempt) {
	s.childOf(a).Done(a.Offer.ID)
	s.retire(a)
}

// retire takes an attempt from the live ones. One that a leaf tried to start joins the past.
func (s *Scheduler) retire(a *Attempt) {
	t := a.task
	delete(s.attempts, a.Offer.ID)
	t.Live = slices.DeleteFunc(t.Live, func(other *Attempt) bool { return other == a })
	s.countInTier(a, -1)
	s.Team(t.Template).Refund(a.Needs())
	s.stale = s.stale || s.Team(t.Template).HasQuota()
	s.leaveClass(a)
	if s.charge(a); a.tried() {
		t.Number = max(t.Number, a.Offer.Number)
		t.Past = append(t.Past[max(len(t.Past)-maxPast+1, 0):], a.shown())
	}
}

// tried reports whether the attempt has ended, and a leaf did or may have tried to start it.
func (a *Attempt) tried() bool {
	return a.Run.State.Final() && (a.Run.Node != "" || a.Run.Reason == task.ReasonLost)
}

// abandon gives up on an attempt that may be running, and leaves an order to end it.
func (s *Scheduler) abandon(a *Attempt, reason task.Reason, message string) {
	s.chargeUntilGone(a)
	a.Run, a.abandoned = s.childOf(a).Abandon(a.Offer.ID, false, a.Run, reason, message), true
	s.retire(a)
	// It may have started unheard of, so its number is not used again.
	a.task.Number = max(a.task.Number, a.Offer.Number)
	s.Save(a.task)
}

func (a *Attempt) shown() task.Attempt {
	return task.Attempt{Number: a.Offer.Number, ID: a.Offer.ID, Tier: a.Tier, Run: a.Run}
}
