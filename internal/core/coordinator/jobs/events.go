package jobs

import (
	"cmp"

	"github.com/tasktier/tasktier/internal/core/coordinator/events"
	"github.com/tasktier/tasktier/task"
)

// announce adds the event of a job that has come to a state, unless that was its last.
func (m *Manager) announce(jb *job, state task.State, reason task.Reason) {
	if jb.announced != state {
		jb.announced = state
		m.scheduler.EventLog().Add(events.Entry{Kind: task.JobEvent, ID: jb.ID, Job: jb.ID, Owner: jb.Owner, State: state, Reason: reason})
	}
}

// announceRest adds one entry for all the tasks that a halted stage will never make.
func (m *Manager) announceRest(s *stage) {
	if s.Unmade() > 0 {
		m.scheduler.EventLog().Add(events.Entry{
			Kind: task.TaskEvent, ID: s.Name(), Series: s.Template.Serial, Job: s.job.ID, Owner: s.job.Owner,
			State: s.Rest.State, Reason: s.Rest.Reason, Version: 2,
		})
	}
}

// admitNotice returns an error if the job has a notify, and its notice could not be kept.
func (m *Manager) admitNotice(jb *job) error {
	return cmp.Or(m.storable("notify", jb.Notify != nil), m.scheduler.Notices().Admit(jb.Owner, &task.Spec{Notify: jb.Notify}))
}

// reportEnd tells all who follow a job that it has ended.
func (m *Manager) reportEnd(jb *job) {
	m.announce(jb, jb.Outcome.State, jb.Outcome.Reason)
	m.gates.Ended(jb.ref(), jb.Outcome.State)
	if jb.Notify != nil {
		m.scheduler.Notices().PostJob(*jb.Notify, m.jobStatus(jb))
	}
	if jb.Schedule != "" {
		m.RunEnded(jb.Schedule, jb.ID, jb.Outcome)
	}
}
