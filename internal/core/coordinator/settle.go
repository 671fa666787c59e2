package coordinator

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/task"
)

// settleStages carries each change through its job's graph.
func (c *Core) settleStages() {
	for len(c.unsettled) > 0 {
		s := c.unsettled[0]
		c.unsettled[0], c.unsettled, s.unsettled = nil, c.unsettled[1:], false
		if s.job.byName[s.Spec.Name] == s && s.Outcome == nil {
			c.settle(s)
		}
	}
}

func (c *Core) settle(s *stage) {
	c.j.JobChanged(s.job.ID)
	if i := slices.IndexFunc(s.after, (*stage).doomed); i >= 0 {
		c.failDownstream(s, s.after[i])
	}
	if s.Spec.OnFailure == task.Stop && s.failed > 0 && s.Rest == nil {
		for _, follower := range s.followers {
			c.failDownstream(follower, s)
		}
		c.stopJob(s.job, fmt.Sprintf("stopped because %s failed", s.failures[0].Task))
	}
	c.release(s)
	c.refeed(s)
	c.claimLocks(s)
	c.watchStragglers(s)
	if s.active == 0 && (s.Rest != nil || (s.Sealed && s.satisfied && s.unborns() == 0)) {
		s.Outcome = s.outcome()
		s.Outcome.FinishedAt = c.j.Now
		c.saveStanding(s)
		c.concludeJob(s.job)
	}
	if told := [...]bool{s.succeeds(), s.doomed(), s.allStarted()}; told != s.told {
		s.told = told
		for _, follower := range s.followers {
			c.unsettle(follower)
		}
	}
}

// failDownstream fails a stage, and all that follow it, because of one that it follows.
func (c *Core) failDownstream(s, cause *stage) {
	if s.Rest != nil || s.Outcome != nil {
		return
	}
	c.halt(s, task.ReasonDependencyFailed, fmt.Sprintf("the stage %s failed", cause.Spec.Name))
	for _, follower := range s.followers {
		c.failDownstream(follower, s)
	}
}

// release lets a stage's tasks start, once what it follows has succeeded or, if it is eager, started.
func (c *Core) release(s *stage) {
	if s.satisfied || s.Rest != nil {
		return
	}
	s.satisfied = !slices.ContainsFunc(s.after, func(before *stage) bool { return !before.succeeds() })
	if !s.satisfied {
		started := !slices.ContainsFunc(s.after, func(before *stage) bool { return !before.succeeds() && !before.allStarted() })
		if !s.released && s.early() && (started || s.active > 0) {
			if len(s.job.early) == 0 {
				c.eager = append(c.eager, s.job)
			}
			s.released, s.job.early = true, append(s.job.early, s)
		}
		return
	}
	// What was queued for spare room now waits like any other task, with all of its upstream.
	s.released, s.Template.work = false, nil
	c.refeed(s)
	s.released = true
	for _, e := range s.activeTasks() {
		if e.waiter != nil {
			c.dequeue(e.waiter)
			c.enqueueTask(e)
		}
	}
	if size := s.upstreamBytes(); size > maxUpstream {
		c.halt(s, task.ReasonStartFailed, fmt.Sprintf("TASK_UPSTREAM would be over the limit of %v; keep results small, and pass data in files", task.Size(maxUpstream)))
	}
}

// claimLocks has one task of a stage ask for its locks before there is room for it, as a plain task
// does. Otherwise a holder that fills the room would never be revoked.
func (c *Core) claimLocks(s *stage) {
	if len(s.Template.Spec.Locks) == 0 || s.waiting > 0 {
		return
	}
	if f := s.feedOf(-1); f != nil {
		c.wait(c.draw(f))
	}
}

// canMakeWay reports whether the job has room of its own to give to a task that has none.
func (jb *job) canMakeWay() bool {
	return slices.ContainsFunc(jb.early, func(s *stage) bool { return s.early() && s.Rest == nil && s.active > s.waiting })
}

func (s *stage) outcome() *task.Run {
	switch {
	case s.Enough:
		return &task.Run{State: task.Success, Message: s.Rest.Message}
	case s.Rest != nil && (len(s.failures) == 0 || s.failures[0].Reason == s.Rest.Reason):
		return &task.Run{State: task.Fail, Reason: s.Rest.Reason, Message: s.Rest.Message}
	case s.failed > 0:
		first := s.failures[0]
		message := fmt.Sprintf("%d of %d tasks failed; the first was %s: %s", s.counts().Fail, s.size(), first.Task,
			describeEnd(task.Run{Reason: first.Reason, Message: first.Message}))
		return &task.Run{State: task.Fail, Reason: first.Reason, Message: message}
	}
	return &task.Run{State: task.Success}
}

// makeWayForUpstream preempts a job's early tasks, one at a time and youngest first, while another
// of its tasks has no room. Otherwise they could wait for ever for what they keep from running.
func (c *Core) makeWayForUpstream() {
	c.eager = slices.DeleteFunc(c.eager, func(jb *job) bool {
		jb.early = slices.DeleteFunc(jb.early, func(s *stage) bool { return !s.early() || s.Rest != nil })
		if jb.queued == 0 {
			return len(jb.early) == 0
		}
		var youngest *attempt
		for _, s := range jb.early {
			for _, e := range s.activeTasks() {
				for _, a := range e.Live {
					if a.Cancel != nil && !c.unreachable(a) {
						return false
					}
					if a.Cancel == nil && (youngest == nil || a.Offer.ID > youngest.Offer.ID) {
						youngest = a
					}
				}
			}
		}
		if youngest != nil {
			c.order(youngest, task.ReasonPreempted, "started early, and made way for a task of its job that had no room")
		}
		return len(jb.early) == 0
	})
}
