package scheduler

import (
	"github.com/tasktier/tasktier/internal/core/coordinator/events"
	"github.com/tasktier/tasktier/task"
)

// EventLog returns the log, for owners to add their own events to.
func (s *Scheduler) EventLog() *events.Log { return s.events }

// Announce adds the event of a task that is new, or has come to another state.
func (s *Scheduler) Announce(t *Task) {
	e := events.Entry{Kind: task.TaskEvent, ID: t.ID, Job: t.Owner.Traits().Job, Owner: t.User, State: s.State(t), Version: 1}
	if t.Progress != nil {
		e.Version = t.Version
	}
	if t.Final() {
		e.Reason = t.Outcome.Reason
	}
	s.events.Add(e)
}
