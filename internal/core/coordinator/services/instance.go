package services

import (
	"fmt"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Slot is what a service's task has beside its spec.
type Slot struct {
	Service  string       `json:"service"`
	Index    int          `json:"index"`
	Revision int          `json:"revision"`
	Count    int          `json:"count"`
	Health   *task.Health `json:"health,omitempty"`
	// Prefer is where the instance that it replaces ran.
	Prefer string `json:"prefer,omitempty"`
}

// instance is a service's task, and its scheduler.Owner.
type instance struct {
	scheduler.Task
	Instance *Slot
	record   *Record
}

// owner is an instance's side of the scheduler.
type owner struct {
	scheduler.BaseOwner
	c        *Controller
	instance *instance
}

func (c *Controller) add(id string, record *Record) *instance {
	in := &instance{Instance: record.Instance, record: record}
	in.Task = scheduler.Task{ID: id, Template: &record.Template, Index: record.Instance.Index, Owner: &owner{c: c, instance: in}}
	c.catalog.Add(&in.Task)
	return in
}

func (o *owner) service() *service { return o.c.services[o.instance.Instance.Service] }

func (o *owner) Traits() scheduler.Traits {
	return scheduler.Traits{Service: o.instance.Instance.Service, Endless: true, Prefer: o.instance.Instance.Prefer}
}

func (o *owner) Describe(w *tier.Work) {
	slot := o.instance.Instance
	w.Service, w.Health, w.Count = slot.Service, slot.Health, slot.Count
}

func (o *owner) Changed(*scheduler.Task) { o.c.markChanged(o.service()) }
func (*owner) Ended(t *scheduler.Task)   { t.ShareWork(nil) }
func (o *owner) Forget(*scheduler.Task)  { o.c.forget(o.instance) }

func (o *owner) Count(phase scheduler.Phase, n int) {
	if phase == scheduler.Waiting {
		o.service().waiting += n
	}
}

func (o *owner) Restored(t *scheduler.Task) {
	if !t.Final() {
		o.service().enlist(o.instance)
	}
}

// launch makes an instance, like the one given, or else of the current revision unless that has failed.
func (c *Controller) launch(s *service, index int, like *Record, prefer string) {
	if like == nil && s.Halted != "" {
		like = s.Fallback
	}
	if path, vacated := s.Vacated[index]; vacated {
		prefer = path
		delete(s.Vacated, index)
		c.saveService(s)
	}
	t, i := *s.Template, Slot{Service: s.Name, Revision: s.Revision, Health: s.Health}
	if like != nil {
		t, i = like.Template, *like.Instance
	}
	i.Index, i.Count, i.Prefer = index, s.Replicas, prefer
	t.SubmittedAt = c.j.Now
	id := ""
	for id == "" || c.scheduler.Task(id) != nil {
		id = fmt.Sprintf("%s.%d.r%d-%d", s.Name, index, i.Revision, c.j.Serial())
	}
	t.Serial = c.j.Serial()
	record := &Record{Template: t, Instance: &i}
	c.store(id, record)
	created := c.add(id, record)
	s.enlist(created)
	c.scheduler.Wait(&created.Task)
	c.markChanged(s)
}

// leaving reports whether an instance has been told to go.
func (in *instance) leaving() bool {
	return in.Progress != nil && (in.Cancel != nil || !in.RetireAt.IsZero())
}

// healthy reports whether an instance should be sent requests.
func (c *Controller) healthy(in *instance) bool {
	a := c.scheduler.Leading(&in.Task)
	return a != nil && !in.leaving() && a.Run.State == task.Running && a.Cancel == nil && !c.scheduler.Unreachable(a) && !a.Run.Suspect &&
		(in.Instance.Health == nil || a.Run.Healthy)
}
