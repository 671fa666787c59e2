package jobs

import (
	"fmt"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Origin is what a schedule's run has beside its spec.
type Origin struct {
	Schedule string
	// Behind has the ids of jobs that must end first, in any way.
	Behind []string
}

// VetJob returns the error that would keep this caller from ever submitting the job.
func (m *Manager) VetJob(caller tier.Caller, spec *task.Job) error {
	for i := range spec.Stages {
		if _, err := m.scheduler.NewTemplate(caller, labelled(spec.Stages[i].Task, spec.Labels)); err != nil {
			return task.Within(fmt.Sprintf("stages[%d].task", i), err)
		}
	}
	return nil
}

// SubmitRun takes a job that a schedule has made.
func (m *Manager) SubmitRun(caller tier.Caller, spec *task.Job, origin Origin) error {
	if err := m.catalog.CheckUntaken(spec.ID); err != nil {
		return err
	}
	_, err := m.submit(caller, NewDraft(spec, nil), origin)
	return err
}

// IsRun reports whether there is a job of this id that this schedule made.
func (m *Manager) IsRun(id, schedule string) bool {
	return m.jobs[id] != nil && m.jobs[id].Schedule == schedule
}

// JobState returns a job's state, or "" if there is no such job.
func (m *Manager) JobState(id string) task.State {
	if jb := m.jobs[id]; jb != nil {
		return jb.state()
	}
	return ""
}

// EndJob ends every task of a job that has not ended, and says why.
func (m *Manager) EndJob(id, message string) {
	if jb := m.jobs[id]; jb != nil && jb.Outcome == nil && !jb.Cancelled {
		jb.Cancelled = true
		m.stopJob(jb, message, func(*stage) bool { return false })
	}
}
