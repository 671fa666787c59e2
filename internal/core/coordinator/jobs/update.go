package jobs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/reject"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// UpdateJob holds or releases a job, or changes the priority or max_parallel of its stages that have
// not ended. What runs goes on as it is, and the digest stays that of what was submitted.
func (m *Manager) UpdateJob(caller tier.Caller, id string, u *task.Update) error {
	jb, err := m.ownJob(caller, id)
	if err := cmp.Or(err, m.scheduler.CheckUpdate(caller, u)); err != nil {
		return err
	}
	held := *cmp.Or(u.Held, &jb.Held)
	if jb.Outcome != nil {
		if (u.Held != nil && held) || u.Priority != nil || u.MaxParallel != nil {
			return fmt.Errorf("%w: the job %q is %s; only one that has not ended can be held or updated", task.ErrConflict, id, jb.state())
		}
		return nil
	}
	stages := slices.DeleteFunc(slices.Clone(jb.stages), func(s *stage) bool { return s.Outcome != nil })
	for _, s := range stages {
		if u.MaxParallel != nil && *u.MaxParallel > 0 && s.Spec.Gang != nil {
			return reject.Field("max_parallel", "cannot be set, since the stage %s is a gang, whose tasks run together", s.Spec.Name)
		}
	}
	var tasks []*scheduler.Task
	for _, s := range stages {
		if held != jb.Held || (u.Priority != nil && *u.Priority != s.Template.Priority) {
			tasks = append(tasks, s.activeTasks()...)
			// Its feeds leave the queue, and come back in their new class when it is settled.
			released := s.released
			s.released = false
			m.refeed(s)
			defer func() { s.released = released }()
		}
	}
	m.scheduler.Revise(tasks, func() {
		jb.Held, jb.active = held, m.j.Now
		for _, s := range stages {
			m.updateStage(s, u)
		}
	})
	m.saveJob(jb)
	return nil
}

func (m *Manager) updateStage(s *stage, u *task.Update) {
	priority, maxParallel := *cmp.Or(u.Priority, &s.Template.Priority), *cmp.Or(u.MaxParallel, &s.Spec.MaxParallel)
	if priority != s.Template.Priority || maxParallel != s.Spec.MaxParallel {
		s.Template.Priority, s.Spec.MaxParallel = priority, maxParallel
		s.Template.DropWork()
		m.j.Put(stagePrefix+s.key(), &s.plan)
	}
	m.unsettle(s)
}
