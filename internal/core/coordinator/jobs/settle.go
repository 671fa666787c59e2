package jobs

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/task"
)

// SettleStages carries each change through its job's graph.
func (m *Manager) SettleStages() {
	m.settleAll()
	m.gangs.Tend()
	m.settleAll()
}

func (m *Manager) settleAll() {
	for len(m.unsettled) > 0 {
		s := m.unsettled[0]
		m.unsettled[0], m.unsettled, s.unsettled = nil, m.unsettled[1:], false
		if s.job.byName[s.Spec.Name] == s && s.Outcome == nil {
			m.settle(s)
		}
	}
}

func (m *Manager) settle(s *stage) {
	if m.countBegun(s); s.begun() {
		m.announce(s.job, task.Running, "")
	}
	if i := slices.IndexFunc(s.after, (*stage).doomed); i >= 0 {
		m.failDownstream(s, s.after[i])
	}
	if s.Spec.OnFailure == task.Stop && s.failed > 0 && s.Rest == nil {
		for _, follower := range s.followers {
			m.failDownstream(follower, s)
		}
		m.stopFor(s)
	}
	m.release(s)
	m.settlePairs(s)
	m.refeed(s)
	m.claimLocks(s)
	m.watchStragglers(s)
	if s.active == 0 && (s.Rest != nil || (s.Sealed && s.satisfied && s.Unmade() == 0)) {
		s.Outcome = s.outcome()
		s.Outcome.FinishedAt = m.j.Now
		s.shed()
		m.saveStanding(s)
		m.markOver(s)
		m.concludeJob(s.job)
	}
	if reached := (milestones{s.Outcome != nil, s.succeeds(), s.doomed(), s.allStarted()}); reached != s.shown {
		s.shown = reached
		for _, follower := range slices.Concat(s.followers, s.pairedFollowers) {
			m.unsettle(follower)
		}
	}
}

// shed lets go of what grew with a stage's tasks, and has no use now that all have ended.
func (s *stage) shed() {
	s.unended, s.orphans = nil, nil
	for _, f := range s.feeds {
		f.indices = nil
	}
}

// countBegun wakes a job's waiters when it starts to run, or stops. They wait for its state, and to
// wake them for each task would cost each of them a status of every stage.
func (m *Manager) countBegun(s *stage) {
	if s.begun() == s.counted {
		return
	}
	jb, was := s.job, s.job.begun
	if s.counted = !s.counted; s.counted {
		jb.begun++
	} else {
		jb.begun--
	}
	if was == 0 || jb.begun == 0 {
		m.j.JobChanged(jb.ID)
	}
}

// failDownstream fails a stage, and all that follow it, because of one that it follows.
func (m *Manager) failDownstream(s, cause *stage) {
	if s.Rest != nil || s.Outcome != nil || s.conditional() {
		return
	}
	m.halt(s, task.ReasonDependencyFailed, fmt.Sprintf("the stage %s failed", cause.Spec.Name))
	for _, follower := range s.followers {
		m.failDownstream(follower, s)
	}
}

// release lets a stage's tasks start, once what it follows has succeeded or, if it is eager, started.
func (m *Manager) release(s *stage) {
	if s.satisfied || s.Rest != nil || s.job.gate != nil {
		return
	}
	s.satisfied = !slices.ContainsFunc(s.after, s.awaits)
	if !s.satisfied {
		started := !slices.ContainsFunc(s.after, func(before *stage) bool { return !before.succeeds() && !before.allStarted() })
		if !s.released && s.early() && (started || s.active > 0) {
			if len(s.job.early) == 0 {
				m.eager = append(m.eager, s.job)
			}
			s.released, s.job.early = true, append(s.job.early, s)
		}
		return
	}
	if m.skipIfUnneeded(s) {
		return
	}
	// What was queued for spare room now waits like any other task, with all of its upstream.
	s.released = false
	s.Template.DropWork()
	m.refeed(s)
	s.released = true
	for _, t := range s.activeTasks() {
		m.scheduler.Requeue(t)
	}
	if size := s.upstreamBytes(); size > maxUpstream {
		m.halt(s, task.ReasonStartFailed, fmt.Sprintf("TASK_UPSTREAM would be over the limit of %v; keep results small, and pass data in files", task.Size(maxUpstream)))
	}
}

// claimLocks has one task of a stage ask for its locks before there is room for it, as a plain task
// does. Otherwise a holder that fills the room would never be revoked.
func (m *Manager) claimLocks(s *stage) {
	if len(s.Template.Spec.Locks) == 0 || s.waiting > 0 {
		return
	}
	if f := s.feedOf(-1); f != nil {
		m.scheduler.Wait(f.Draw())
	}
}

func (s *stage) outcome() *task.Run {
	switch {
	case s.Enough:
		return &task.Run{State: task.Success, Message: s.Rest.Message}
	case s.Rest != nil && (len(s.failures) == 0 || s.failures[0].Reason == s.Rest.Reason):
		return &task.Run{State: task.Fail, Reason: s.Rest.Reason, Message: s.Rest.Message}
	case s.failed > 0 && s.gang != nil && s.gang.Failure() != nil:
		return s.gang.Failure()
	case s.failed > 0:
		first := s.failures[0]
		message := fmt.Sprintf("%d of %d tasks failed; the first was %s: %s", s.counts().Fail, s.Size(), first.Task,
			scheduler.DescribeEnd(task.Run{Reason: first.Reason, Message: first.Message}))
		return &task.Run{State: task.Fail, Reason: first.Reason, Message: message}
	}
	return &task.Run{State: task.Success}
}

// makeWayForUpstream preempts a job's early tasks, one at a time and youngest first, while another
// of its tasks has no room. Otherwise they could wait for ever for what they keep from running.
func (m *Manager) makeWayForUpstream() {
	m.eager = slices.DeleteFunc(m.eager, func(jb *job) bool {
		jb.early = slices.DeleteFunc(jb.early, func(s *stage) bool { return !s.early() || s.Rest != nil })
		if jb.queued == 0 {
			return len(jb.early) == 0
		}
		var youngest *scheduler.Attempt
		for _, s := range jb.early {
			for _, t := range s.activeTasks() {
				for _, a := range t.Live {
					if a.Cancel != nil && !m.scheduler.Unreachable(a) {
						return false
					}
					if a.Cancel == nil && (youngest == nil || a.Offer.ID > youngest.Offer.ID) {
						youngest = a
					}
				}
			}
		}
		if youngest != nil {
			m.scheduler.OrderEnd(youngest, task.ReasonPreempted, "started early, and made way for a task of its job that had no room")
		}
		return len(jb.early) == 0
	})
}
