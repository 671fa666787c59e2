package coordinator

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Submit takes tasks, all or none. It returns their ids, and how many are new.
func (c *Core) Submit(caller tier.Caller, specs []*task.Spec) (ids []string, created int, err error) {
	templates := make([]*template, len(specs))
	inBatch, added := map[string]*task.Spec{}, map[string]int{}
	for i, spec := range specs {
		first := inBatch[spec.ID]
		if known := c.tasks[spec.ID]; known != nil {
			if first = known.Spec; !reject.Repeats(caller, known.Owner) {
				return nil, 0, reject.Taken("task", spec.ID)
			}
		}
		if first != nil {
			if !first.Same(spec) {
				return nil, 0, reject.Taken("task", spec.ID)
			}
			continue
		}
		if templates[i], err = c.newTemplate(caller, spec); err == nil {
			added[templates[i].Route]++
			err = cmp.Or(c.checkUnreserved(spec.ID), c.routes[templates[i].Route].admit(added[templates[i].Route]))
		}
		if err != nil {
			return nil, 0, reject.InBatch(i, err)
		}
		if spec.ID != "" {
			inBatch[spec.ID] = spec
		}
	}
	ids = make([]string, len(specs))
	for i, t := range templates {
		if ids[i] = specs[i].ID; t != nil {
			ids[i] = c.create(cmp.Or(ids[i], c.freshID()), t).id
			created++
		}
	}
	return ids, created, nil
}

func (c *Core) freshID() string {
	for {
		if id := c.j.NewID(); c.tasks[id] == nil && c.checkNameFree(id) == nil {
			return id
		}
	}
}

func (c *Core) create(id string, t *template) *entry {
	t.Serial = c.j.Serial()
	e := &entry{id: id, template: t}
	c.enter(e)
	c.j.Put(taskPrefix+id, t)
	c.wait(e)
	return e
}

// newTemplate checks what only this coordinator can, and applies the route's defaults.
func (c *Core) newTemplate(caller tier.Caller, spec *task.Spec) (*template, error) {
	if spec.Preempt {
		return nil, reject.Field("preempt", "is for tasks given directly to a tier master; on a coordinator, use a route whose when_full has preempt")
	}
	route, err := c.settings.Routes.Choose(spec)
	if err != nil {
		return nil, err
	}
	t := &template{
		SubmittedAt: c.j.Now, Spec: spec, Owner: caller.Name, Route: route.Name, Priority: route.Priority, Preemptible: route.Preemptible,
	}
	if spec.Priority != nil {
		t.Priority = *spec.Priority
	}
	if spec.Preemptible != nil {
		t.Preemptible = *spec.Preemptible
	}
	return t, cmp.Or(reject.UnlessAllowed(caller, t.Priority), c.notices.Admit(spec))
}

// checkUnreserved returns an error if a job or a service names its tasks as this id is named.
func (c *Core) checkUnreserved(id string) error {
	if prefix, _, dotted := strings.Cut(id, "."); dotted && (c.jobs[prefix] != nil || c.services[prefix] != nil) {
		return fmt.Errorf("%w: ids that begin %q are reserved for the job or service of that name", task.ErrConflict, prefix+".")
	}
	return nil
}

// checkNameFree returns an error unless a new job or service may reserve this prefix.
func (c *Core) checkNameFree(name string) error {
	switch {
	case c.jobs[name] != nil:
		return fmt.Errorf("%w: there is a job named %q; choose another name", task.ErrConflict, name)
	case c.services[name] != nil:
		return fmt.Errorf("%w: there is a service named %q; choose another name", task.ErrConflict, name)
	case c.prefixes[name] > 0:
		return fmt.Errorf("%w: there are tasks whose ids begin %q, which this would reserve; choose another name", task.ErrConflict, name+".")
	}
	return nil
}

// Terminate orders a task ended, with the reason terminated or preempted. A final task stays as it is.
func (c *Core) Terminate(caller tier.Caller, id string, reason task.Reason) error {
	e, err := c.find(id)
	if err != nil {
		return err
	}
	if err := reject.UnlessOwner(caller, e.Owner, "task", id); err != nil || e.final() {
		return err
	}
	if c.tasks[id] == nil {
		e = c.materialise(e.stage, e.index)
		c.refeed(e.stage)
	}
	reason = cmp.Or(reason, task.ReasonTerminated)
	c.cancel(e, reason, fmt.Sprintf("%s by %s", reason, caller.Name))
	return nil
}

// cancel ends a task for good. It is final once its attempts have ended.
func (c *Core) cancel(e *entry, reason task.Reason, message string) {
	if e.final() {
		return
	}
	if e.touch().Cancel == nil {
		e.Cancel = &tier.Cancel{Reason: reason, Message: message}
		c.save(e)
	}
	c.reconcile(e)
}
