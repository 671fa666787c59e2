package coordinator

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/task"
)

// reconcile works out, from a task's attempts as they stand, whether it needs another, has one too
// many, or has been cancelled and is done. It may be called at any time.
func (c *Core) reconcile(e *entry) {
	if e.final() {
		return
	}
	if e.touch().Cancel != nil {
		c.countRunning(e)
		c.windDown(e)
		return
	}
	c.pickSurvivor(e)
	c.countRunning(e)
	if len(e.Live) == 0 || c.needsReplacing(e) {
		c.wait(e)
	} else {
		c.stopWaiting(e)
	}
}

// needsReplacing reports whether every attempt is out of reach, and another may start beside them.
// A fenced attempt is never replaced until its tier has reported it ended.
func (c *Core) needsReplacing(e *entry) bool {
	return e.Spec.MayRerun() && !e.Spec.IsFenced() && (e.Instance != nil || e.Mishaps+len(e.Live) < maxMishaps) &&
		!slices.ContainsFunc(e.Live, func(a *attempt) bool { return !c.unreachable(a) })
}

// pickSurvivor ends an unreachable attempt only once its replacement runs, and a replacement if the
// attempt that it was to replace is found first.
func (c *Core) pickSurvivor(e *entry) {
	first := slices.IndexFunc(e.Live, func(a *attempt) bool {
		return a.Run.State == task.Running && a.Cancel == nil && !c.unreachable(a)
	})
	if len(e.Live) < 2 || first < 0 {
		return
	}
	survivor := e.Live[first]
	for i, a := range slices.Clone(e.Live) {
		switch {
		case i < first && (survivor.Offer.Shun == "" || c.unreachable(a)):
			e.Mishaps++
			c.abandon(a, task.ReasonLost, fmt.Sprintf("was unreachable, and attempt %d has replaced it", survivor.Offer.Number))
		case i > first && a.Offer.Shun == "":
			c.abandon(a, task.ReasonTerminated, fmt.Sprintf("was not needed, because attempt %d came back", survivor.Offer.Number))
		}
	}
}

// windDown ends the attempts of a cancelled task. One that is out of reach is not waited for,
// unless it is fenced and its tier may yet answer: a lock must not pass while it could be running.
func (c *Core) windDown(e *entry) {
	c.stopWaiting(e)
	run, at := task.Run{State: task.Fail, Reason: e.Cancel.Reason, Message: e.Cancel.Message}, ""
	for _, a := range slices.Clone(e.Live) {
		if !c.unreachable(a) || (e.Spec.IsFenced() && c.child(a.Tier) == c.childOf(a)) {
			c.order(a, e.Cancel.Reason, e.Cancel.Message)
			continue
		}
		c.abandon(a, e.Cancel.Reason, e.Cancel.Message+"; its node is unreachable, and will end it when it returns")
		run, at = a.Run, a.Tier
	}
	if len(e.Live) == 0 {
		c.finish(e, run, at)
	}
}

// wait puts a task where it waits for its next attempt: in backoff, for its locks, or in the queue.
func (c *Core) wait(e *entry) {
	c.setWaiting(e, true)
	switch p := e.progress; {
	case e.waiter != nil || (p != nil && (p.backingOff || p.lockWaiting)):
	case p != nil && p.ReadyAt.After(c.j.Now):
		p.backingOff = true
		c.timers.at(p.ReadyAt, func() {
			if p.backingOff && !p.ReadyAt.After(c.j.Now) {
				p.backingOff = false
				c.reconcile(e)
			}
		})
	case len(e.Spec.Locks) > 0 && e.touch().LockToken == 0:
		c.awaitLocks(e)
	default:
		c.enqueueTask(e)
	}
}

func (c *Core) stopWaiting(e *entry) {
	c.setWaiting(e, false)
	if e.waiter != nil {
		c.dequeue(e.waiter)
	}
	if e.progress != nil {
		e.backingOff = false
		c.stopAwaitingLocks(e)
	}
}

func (c *Core) setWaiting(e *entry, waiting bool) {
	if e.waiting == waiting {
		return
	}
	e.waiting = waiting
	n := -1
	if waiting {
		n = 1
	}
	c.routes[e.Route].pending += n
	if e.stage != nil {
		e.stage.waiting += n
	}
}
