package jobs

import (
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/task"
)

// noteFailure lists a task that ended as FAIL. One that was only terminated comes after those that
// failed, and makes way for them once the list is full.
func (m *Manager) noteFailure(s *stage, t *scheduler.Task) {
	run, at := t.Outcome, len(s.failures)
	if run.Reason != task.ReasonTerminated {
		for at > 0 && s.failures[at-1].Reason == task.ReasonTerminated {
			at--
		}
	} else if m.j.MayWrite(journal.CapableFormat) {
		s.Terminated++
		m.saveStanding(s)
	}
	if at < maxFailures {
		failure := task.Failure{Task: t.ID, Index: t.Index, Reason: run.Reason, Message: run.Message, ExitCode: run.ExitCode}
		// Replies share the list, so it is not changed in place.
		s.failures = slices.Insert(slices.Clip(s.failures[:min(len(s.failures), maxFailures-1)]), at, failure)
		m.j.Put(failuresPrefix+s.key(), &s.failures)
	}
}

// cancelled returns how many of the tasks that count as failed were only terminated.
func (s *stage) cancelled() int {
	if !s.Enough && s.Rest != nil && s.Rest.Reason == task.ReasonTerminated {
		return s.Terminated + s.Unmade()
	}
	return s.Terminated
}
