package plain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// UpdateTask holds or releases a task that has not started, or changes its priority. Its spec stays
// as it was submitted.
func (p *Tasks) UpdateTask(caller tier.Caller, id string, u *task.Update) error {
	t, err := p.catalog.Find(id)
	if err != nil {
		return err
	}
	if err := cmp.Or(reject.UnlessOwner(caller, t.User, "task", id), p.checkUpdate(t, u), p.scheduler.CheckUpdate(caller, u)); err != nil {
		return err
	}
	held, priority := *cmp.Or(u.Held, new(t.IsHeld())), *cmp.Or(u.Priority, &t.Priority)
	if t.Final() || (held == t.IsHeld() && priority == t.Priority) {
		return nil
	}
	p.scheduler.Revise([]*scheduler.Task{t}, func() {
		if t.Touch().Held = held; priority != t.Priority {
			t.Priority = priority
			t.DropWork()
			p.j.Put(catalog.TaskPrefix+id, (*scheduler.TemplateRecord)(t.Template))
		}
		p.scheduler.Save(t)
	})
	return nil
}

func (p *Tasks) checkUpdate(t *scheduler.Task, u *task.Update) error {
	// What is so already is no conflict, so that a call is safe to repeat.
	changes := (u.Held != nil && *u.Held && !t.IsHeld()) || (u.Priority != nil && *u.Priority != t.Priority)
	switch traits, state := t.Owner.Traits(), p.scheduler.State(t); {
	case traits.Job != "":
		return fmt.Errorf("%w: the task %q is part of the job %q, which is held, released and updated as a whole", task.ErrConflict, t.ID, traits.Job)
	case traits.Service != "":
		return fmt.Errorf("%w: the task %q is an instance of the service %q; change that instead", task.ErrConflict, t.ID, traits.Service)
	case u.MaxParallel != nil:
		return reject.Field("max_parallel", "is for a job, and %s is a task", t.ID)
	case changes && state != task.Pending:
		return fmt.Errorf("%w: the task %q is %s; only one that waits can be held or updated", task.ErrConflict, t.ID, state)
	case changes && slices.ContainsFunc(t.Attempts(), func(a *scheduler.Attempt) bool { return a.Run.Node != "" }):
		return fmt.Errorf("%w: the task %q is being started; only one that waits can be held or updated", task.ErrConflict, t.ID)
	}
	return nil
}
