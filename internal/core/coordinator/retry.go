package coordinator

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
	// maxMishaps is how many times the fleet may lose a task: by then the task is the likelier cause.
	maxMishaps = 5
	// An instance that has run for steadyRun starts its backoff afresh.
	steadyRun = time.Minute
)

func isOwnFailure(reason task.Reason) bool {
	return slices.Contains([]task.Reason{
		task.ReasonExitCode, task.ReasonSignal, task.ReasonTimeout, task.ReasonOutOfMemory, task.ReasonStartFailed, task.ReasonUnhealthy,
	}, reason)
}

func isMishap(reason task.Reason) bool {
	return reason == task.ReasonDeadhand || reason == task.ReasonLost || reason == task.ReasonNodeFault
}

// ended decides what follows an attempt that has ended: the task is final, or goes again.
func (c *Core) ended(a *attempt) {
	e, run := a.entry, a.Run
	if run.Reason == task.ReasonPreempted {
		c.j.Count(tier.Event{Kind: tier.Preempted, Route: e.Route})
	}
	standsIn := func(other *attempt) bool { return other.Cancel == nil && !c.unreachable(other) }
	switch {
	case run.State == task.Success && e.Instance == nil:
		if e.stage != nil {
			e.stage.noteDuration(c.j.Now.Sub(a.since))
		}
		c.conclude(e, a)
		return
	case e.Cancel != nil && len(e.Live) == 0:
		if !isOwnFailure(run.Reason) {
			a.Run.State, a.Run.Reason, a.Run.Message = task.Fail, e.Cancel.Reason, e.Cancel.Message
		}
		c.conclude(e, a)
		return
	case e.Cancel != nil || slices.ContainsFunc(e.Live, standsIn):
	case !c.again(e, a):
		c.conclude(e, a)
		return
	}
	c.releaseLocks(e)
	c.save(e)
	c.reconcile(e)
}

// conclude makes an attempt's end the task's, and has any other attempt ended.
func (c *Core) conclude(e *entry, a *attempt) {
	for len(e.Live) > 0 {
		c.abandon(e.Live[0], task.ReasonTerminated, fmt.Sprintf("attempt %d ended first", a.Offer.Number))
	}
	c.finish(e, a.Run, a.Tier)
}

// again reports whether a task whose attempt has failed starts again, and if so, sets when and how.
func (c *Core) again(e *entry, a *attempt) bool {
	reason := a.Run.Reason
	// A lost attempt may have started unheard of. Of any other, the leaf knows.
	mayRepeat := e.Spec.MayRerun() || (a.Run.StartedAt.IsZero() && reason != task.ReasonLost && reason != task.ReasonDeadhand)
	delay := time.Duration(0)
	switch {
	case reason == task.ReasonTerminated:
		return false
	case reason == task.ReasonPreempted || reason == task.ReasonLockRevoked:
		if !mayRepeat && e.Instance == nil {
			return false
		}
	case e.Instance != nil:
		if a.Run.FinishedAt.Sub(a.Run.StartedAt) >= steadyRun && !a.Run.StartedAt.IsZero() {
			e.Spent = 0
		}
		e.Spent++
		delay = backoff(e.Spent)
	case isMishap(reason):
		if e.Mishaps++; !mayRepeat || e.Mishaps >= maxMishaps {
			return false
		}
		delay = backoff(e.Mishaps - 1)
	case isOwnFailure(reason) && e.Spent < e.Spec.Retries:
		e.Spent++
		delay = backoff(e.Spent)
	default:
		return false
	}
	if reason == task.ReasonOutOfMemory && e.Instance == nil {
		c.askForMoreMemory(e)
	}
	e.ReadyAt, e.Refusals = c.j.Now.Add(delay), nil
	c.stopWaiting(e)
	return true
}

// backoff is the wait before the nth retry.
func backoff(n int) time.Duration {
	if n < 1 {
		return 0
	}
	return min(firstBackoff<<min(n-1, 16), lastBackoff)
}

// askForMoreMemory doubles the request, up to the largest node that could otherwise take the task.
func (c *Core) askForMoreMemory(e *entry) {
	needs := e.Spec.Needs()
	had, largest := max(needs.Memory, e.Memory), int64(0)
	needs.Memory = 0
	for _, name := range c.tiersOf(c.routes[e.Route]) {
		if child := c.child(name); child != nil {
			for _, shape := range child.View.Profile.Shapes {
				if shape.Covers(needs) {
					largest = max(largest, shape.Memory)
				}
			}
		}
	}
	e.Memory = max(had, min(2*had, largest))
}

// leanings returns the node that the next attempt should go back to, or keep away from. An
// instance goes back to its data; anything else tries its luck elsewhere.
func (e *entry) leanings() (prefer, avoid string) {
	if len(e.Past) == 0 {
		if e.Instance != nil {
			return e.Instance.Prefer, ""
		}
		return "", ""
	}
	switch last := e.Past[len(e.Past)-1]; {
	case e.Instance != nil && !isMishap(last.Reason):
		return last.Path, ""
	case isOwnFailure(last.Reason) || isMishap(last.Reason):
		return "", last.Path
	}
	return "", ""
}
