package scheduler

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/task"
)

// reconcile works out, from a task's attempts as they stand, whether it needs another, has one too
// many, or has been cancelled and is done. It may be called at any time.
func (s *Scheduler) reconcile(t *Task) {
	if t.Final() {
		return
	}
	if g := t.gang(); g != nil {
		if g.Review(t); t.Cancel == nil {
			s.countRunning(t)
			return
		}
	}
	if t.Touch().Cancel != nil {
		s.windDown(t)
		return
	}
	s.pickSurvivor(t)
	s.countRunning(t)
	if len(t.Live) == 0 || s.needsReplacing(t) {
		if n := len(t.Live); n > 0 && !t.waiting && !t.readySince().After(t.Live[n-1].since) {
			// A replacement waits from now, not from when the attempt that it replaces did.
			t.ReadyAt = s.j.Now
			s.Save(t)
		}
		s.Wait(t)
	} else {
		s.stopWaiting(t)
	}
}

// needsReplacing reports whether every attempt is out of reach, and another may start beside them.
// A fenced attempt is never replaced until its tier has reported it ended.
func (s *Scheduler) needsReplacing(t *Task) bool {
	return t.Spec.MayRerun() && !t.Spec.IsFenced() && (t.Owner.Traits().Endless || t.Mishaps+len(t.Live) < MaxMishaps) &&
		!slices.ContainsFunc(t.Live, func(a *Attempt) bool { return !s.Unreachable(a) })
}

// pickSurvivor ends an unreachable attempt only once its replacement runs, and a replacement if the
// attempt that it was to replace is found first.
func (s *Scheduler) pickSurvivor(t *Task) {
	first := slices.IndexFunc(t.Live, func(a *Attempt) bool {
		return a.Run.State == task.Running && a.Cancel == nil && !s.Unreachable(a)
	})
	if len(t.Live) < 2 || first < 0 {
		return
	}
	survivor := t.Live[first]
	for i, a := range slices.Clone(t.Live) {
		switch {
		case i < first && (survivor.Offer.Shun == "" || s.Unreachable(a)):
			t.Mishaps++
			s.abandon(a, task.ReasonLost, fmt.Sprintf("was unreachable, and attempt %d has replaced it", survivor.Offer.Number))
		case i > first && a.Offer.Shun == "":
			s.abandon(a, task.ReasonTerminated, fmt.Sprintf("was not needed, because attempt %d came back", survivor.Offer.Number))
		}
	}
}

// windDown ends the attempts of a cancelled task. One that is out of reach is not waited for,
// unless it is fenced and its tier may yet answer: a lock must not pass while it could be running.
func (s *Scheduler) windDown(t *Task) {
	s.stopWaiting(t)
	run, at := task.Run{State: task.Fail, Reason: t.Cancel.Reason, Message: t.Cancel.Message}, ""
	for _, a := range slices.Clone(t.Live) {
		if !s.Unreachable(a) || (t.Spec.IsFenced() && s.child(a.Tier) == s.childOf(a)) {
			s.OrderEnd(a, t.Cancel.Reason, t.Cancel.Message)
			continue
		}
		s.abandon(a, t.Cancel.Reason, t.Cancel.Message+"; its node is unreachable, and will end it when it returns")
		run, at = a.Run, a.Tier
	}
	if len(t.Live) == 0 {
		s.finish(t, run, at)
	} else {
		s.countRunning(t)
	}
}

// Wait puts a task where it waits for its next attempt: held, gated, in backoff, for its locks, or in the queue.
func (s *Scheduler) Wait(t *Task) {
	s.setWaiting(t, true)
	switch p := t.Progress; {
	case t.IsHeld() && t.Touch().LockToken != 0 && len(t.Live) == 0:
		s.releaseLocks(t)
		s.Save(t)
	case t.IsHeld() || t.Owner.Traits().Gated || t.Queued() || t.AwaitsLocks() || (p != nil && p.backoff.Pending()):
	case p != nil && p.ReadyAt.After(s.j.Now):
		p.backoff = s.j.At(p.ReadyAt, func() { s.reconcile(t) })
	case len(t.Spec.Locks) > 0 && t.Touch().LockToken == 0:
		s.awaitLocks(t)
	default:
		s.enqueueTask(t)
	}
	s.setAside(t)
}

func (s *Scheduler) stopWaiting(t *Task) {
	s.setWaiting(t, false)
	s.clearAside(t)
	if t.Queued() {
		s.dequeue(t.place)
	}
	if t.Progress != nil {
		t.backoff.Stop()
		s.stopAwaitingLocks(t)
	}
}

func (s *Scheduler) setWaiting(t *Task, waiting bool) {
	if t.waiting == waiting {
		return
	}
	t.waiting = waiting
	s.countPending(t.Template, step(waiting))
	t.Owner.Count(Waiting, step(waiting))
}

func (s *Scheduler) countRunning(t *Task) {
	if running := s.State(t) == task.Running; running != t.running {
		t.running = running
		if t.Owner.Count(Running, step(running)); !t.Final() {
			s.Announce(t)
		}
	}
}

// step is what a count gains when something enters it, or else leaves.
func step(enters bool) int {
	if enters {
		return 1
	}
	return -1
}
