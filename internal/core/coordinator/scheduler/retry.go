package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	firstBackoff = 500 * time.Millisecond
	lastBackoff  = time.Minute
	// MaxMishaps is how many times the fleet may lose a task: by then the task is the likelier cause.
	MaxMishaps = 5
	// An endless or preempted task that has run for steadyRun starts its backoff afresh.
	steadyRun = time.Minute
)

// IsOwnFailure reports whether a task itself is to blame for ending so.
func IsOwnFailure(reason task.Reason) bool {
	return slices.Contains([]task.Reason{
		task.ReasonExitCode, task.ReasonSignal, task.ReasonTimeout, task.ReasonOutOfMemory, task.ReasonStartFailed, task.ReasonUnhealthy,
		task.ReasonOutputFailed,
	}, reason)
}

// IsMishap reports whether the fleet is to blame for an end.
func IsMishap(reason task.Reason) bool {
	return reason == task.ReasonDeadhand || reason == task.ReasonLost || reason == task.ReasonNodeFault
}

// ended decides what follows an attempt that has ended: the task is final, or goes again.
func (s *Scheduler) ended(a *Attempt) {
	t, run := a.task, a.Run
	if run.Reason == task.ReasonPreempted {
		s.j.Count(tier.Event{Kind: tier.Preempted, Route: t.Route})
	}
	standsIn := func(other *Attempt) bool { return other.Cancel == nil && !s.Unreachable(other) }
	switch {
	case run.State == task.Success && !t.Owner.Traits().Endless:
		t.RanFor = s.j.Now.Sub(a.since)
		s.conclude(t, a)
		return
	case t.Cancel != nil && len(t.Live) == 0:
		if !IsOwnFailure(run.Reason) {
			a.Run.State, a.Run.Reason, a.Run.Message = task.Fail, t.Cancel.Reason, t.Cancel.Message
		}
		s.conclude(t, a)
		return
	case t.Cancel != nil || slices.ContainsFunc(t.Live, standsIn):
	case !s.again(t, a):
		s.conclude(t, a)
		return
	}
	s.releaseLocks(t)
	s.Save(t)
	s.reconcile(t)
}

// conclude makes an attempt's end the task's, and has any other attempt ended.
func (s *Scheduler) conclude(t *Task, a *Attempt) {
	for len(t.Live) > 0 {
		s.abandon(t.Live[0], task.ReasonTerminated, fmt.Sprintf("attempt %d ended first", a.Offer.Number))
	}
	s.finish(t, a.Run, a.Tier)
}

// again reports whether a task whose attempt has failed starts again, and if so, sets when and how.
func (s *Scheduler) again(t *Task, a *Attempt) bool {
	reason := a.Run.Reason
	// A lost attempt may have started unheard of. Of any other, the leaf knows.
	mayRepeat := t.Spec.MayRerun() || (a.Run.StartedAt.IsZero() && reason != task.ReasonLost && reason != task.ReasonDeadhand)
	delay, endless := time.Duration(0), t.Owner.Traits().Endless
	switch {
	case reason == task.ReasonTerminated:
		return false
	case reason == task.ReasonPreempted || reason == task.ReasonLockRevoked:
		if !mayRepeat && !endless {
			return false
		}
		delay = RerunBackoff(t.Past, func(past task.Attempt) task.Run { return past.Run })
	case endless:
		if a.Run.FinishedAt.Sub(a.Run.StartedAt) >= steadyRun && !a.Run.StartedAt.IsZero() {
			t.Spent = 0
		}
		t.Spent++
		delay = Backoff(t.Spent)
	case IsMishap(reason):
		if t.Mishaps++; !mayRepeat || t.Mishaps >= MaxMishaps {
			return false
		}
		delay = Backoff(t.Mishaps - 1)
	case IsOwnFailure(reason) && t.Spent < t.Spec.Retries:
		t.Spent++
		delay = Backoff(t.Spent)
	default:
		return false
	}
	if reason == task.ReasonOutOfMemory && !endless {
		s.askForMoreMemory(t)
	}
	t.ReadyAt, t.Refusals = s.j.Now.Add(delay), nil
	s.stopWaiting(t)
	return true
}

// Backoff is the wait before the nth retry.
func Backoff(n int) time.Duration {
	if n < 1 {
		return 0
	}
	return min(firstBackoff<<min(n-1, 16), lastBackoff)
}

// RerunBackoff is the wait before a rerun that costs no retry. It grows with the short runs at the
// end of past that were cut off so; after the first there is none.
func RerunBackoff[T any](past []T, runOf func(T) task.Run) time.Duration {
	short := 0
	for _, each := range slices.Backward(past) {
		run := runOf(each)
		steady := !run.StartedAt.IsZero() && run.FinishedAt.Sub(run.StartedAt) >= steadyRun
		if steady || (run.Reason != task.ReasonPreempted && run.Reason != task.ReasonLockRevoked) {
			break
		}
		short++
	}
	return Backoff(short - 1)
}

// askForMoreMemory doubles the request, up to the largest node that could otherwise take the task.
func (s *Scheduler) askForMoreMemory(t *Task) {
	needs := t.Spec.Needs()
	had, largest := max(needs.Memory, t.Memory), int64(0)
	needs.Memory = 0
	for _, name := range s.tiersOf(s.routes[t.Route]) {
		if child := s.child(name); child != nil {
			for _, shape := range child.View.Profile.Shapes {
				if shape.Covers(needs) {
					largest = max(largest, shape.Memory)
				}
			}
		}
	}
	t.Memory = max(had, min(2*had, largest))
}

// leanings returns the node that the next attempt should go back to, or keep away from. An
// endless task goes back to its data; anything else tries its luck elsewhere.
func (t *Task) leanings() (prefer, avoid string) {
	traits := t.Owner.Traits()
	if len(t.Past) == 0 {
		return traits.Prefer, ""
	}
	switch last := t.Past[len(t.Past)-1]; {
	case traits.Endless && !IsMishap(last.Reason):
		return last.Path, ""
	case IsOwnFailure(last.Reason) || IsMishap(last.Reason):
		return "", last.Path
	}
	return "", ""
}
