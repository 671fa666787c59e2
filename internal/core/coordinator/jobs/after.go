package jobs

import (
	"strconv"

	"github.com/tasktier/tasktier/internal/core/coordinator/depend"
	"github.com/tasktier/tasktier/task"
)

func (jb *job) ref() depend.Ref { return depend.Ref{Job: true, ID: jb.ID, Serial: jb.Serial} }

// await keeps a job's stages from starting until its gate, if it has one, is decided.
func (m *Manager) await(jb *job, gate *depend.Gate) {
	if jb.gate = gate; gate == nil {
		return
	}
	jb.Unmet = true
	gate.Decided = func(failure string) {
		jb.gate, jb.Unmet = nil, failure != ""
		if jb.Unmet {
			jb.Note = failure
			m.close(jb)
		}
		for _, s := range jb.stages {
			if m.unsettle(s); jb.Unmet {
				m.halt(s, task.ReasonDependencyFailed, failure)
			}
		}
		m.saveJob(jb)
		m.concludeJob(jb)
	}
}

// failAwaited fails whatever waits for a task that the stage will never make.
func (m *Manager) failAwaited(s *stage) {
	m.gates.FailSeries(s.Template.Serial, func(id string) bool {
		index, _ := strconv.Atoi(id[len(s.Name())+1:])
		return s.IsUnmade(index)
	})
}

// FindAwaited finds a job, or a job's task that has left the history, for something to wait for.
func (m *Manager) FindAwaited(id string) (ref depend.Ref, state task.State, found bool) {
	if jb := m.jobs[id]; jb != nil {
		return jb.ref(), jb.state(), true
	}
	series, index := m.catalog.SeriesOf(id)
	s, found := series.(*stage)
	if !found {
		return ref, "", false
	}
	return depend.Ref{ID: id, Serial: s.Template.Serial}, s.outcomes.state(index), true
}
