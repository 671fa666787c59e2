package jobs

import (
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/files"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
)

const (
	outputsPrefix = "outputs/"
	// receivedPage is how many tasks one call of Received looks at.
	receivedPage = 10_000
)

// outputs has the digest of each task's outputs, by index. They outlive the tasks' history.
type outputs map[int]string

func (o outputs) keys(s *stage) []string { return numberedKeys(outputsPrefix, s, o) }

func (s *stage) addOutputs(index int, digest string) {
	if s.outputs == nil {
		s.outputs = outputs{}
	}
	s.outputs[index] = digest
}

func (m *Manager) putOutputs(s *stage, index int, digest string) {
	s.addOutputs(index, digest)
	m.j.Put(numberedKey(outputsPrefix, s, index), digest)
}

// keepOutputs keeps a task's outputs if a stage receives them, or one may yet be added that does.
func (m *Manager) keepOutputs(s *stage, t *scheduler.Task) {
	receives := func(follower *stage) bool { return follower.Spec.Receive }
	made := t.Outcome.Outputs
	if made != nil && (s.job.Open || slices.ContainsFunc(s.followers, receives) || slices.ContainsFunc(s.pairedFollowers, receives)) {
		m.putOutputs(s, t.Index, made.Digest)
	}
}

// inheritOutputs gives the stage of a retried job the outputs of the tasks that it does not run again.
func (m *Manager) inheritOutputs(s, old *stage) {
	for _, index := range slices.Sorted(maps.Keys(old.outputs)) {
		if old.Enough || s.outcomes.ended(index) {
			m.putOutputs(s, index, old.outputs[index])
		}
	}
}

func (m *Manager) checkReceive(spec *task.Stage) (err error) {
	if spec.Receive {
		_, err = m.scheduler.Files().Home("receive")
	}
	return err
}

// Received returns a page of what a task receives. From counts through the tasks of the stages that it follows.
func (m *Manager) Received(id string, from int) (page files.ReceivedPage, err error) {
	t := m.scheduler.Task(id)
	if t == nil {
		return page, reject.Unknown("task", id)
	}
	s, staged := t.Owner.(*stage)
	if !staged || !s.Spec.Receive {
		return page, nil
	}
	for _, before := range s.pairedWith {
		if digest := before.outputs[t.Index]; digest != "" && from == 0 {
			page.Outputs = append(page.Outputs, files.Received{Stage: before.Spec.Name, Index: t.Index, Digest: digest})
		}
	}
	first := 0
	for _, before := range s.after {
		for index := max(from-first, 0); index < min(before.Size(), from+receivedPage-first); index++ {
			if digest := before.outputs[index]; digest != "" {
				page.Outputs = append(page.Outputs, files.Received{Stage: before.Spec.Name, Index: index, Digest: digest})
			}
		}
		first += before.Size()
	}
	if first > from+receivedPage {
		page.Next = from + receivedPage
	}
	return page, nil
}

// KeepJobFiles keeps what each job names or has made for its later stages, since even a failed one may be retried.
func (m *Manager) KeepJobFiles() {
	for _, jb := range m.jobs {
		for _, s := range jb.stages {
			m.scheduler.KeepSpec(jb.Team, s.Template.Spec)
			for _, digest := range s.outputs {
				m.scheduler.Files().Keep(jb.Team, digest)
			}
		}
	}
}
