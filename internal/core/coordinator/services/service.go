// Package services owns services: it keeps their instances running, and replaces them one at a time.
package services

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const servicePrefix = "service/"

// Controller is one coordinator's services.
type Controller struct {
	j         *journal.Journal
	scheduler *scheduler.Scheduler
	catalog   *catalog.Catalog

	services map[string]*service
	specs    *journal.Shared[task.Spec]
	checks   *journal.Shared[task.Health]
	// changed has those to look at in this turn, or the next.
	changed []*service
}

// Open loads the services. Their instances follow, through RestoreInstance.
func Open(j *journal.Journal, boot tier.Boot, s *scheduler.Scheduler, names *catalog.Catalog) (*Controller, error) {
	c := &Controller{j: j, scheduler: s, catalog: names, services: map[string]*service{}}
	var specsErr, checksErr error
	c.specs, specsErr = journal.OpenShared[task.Spec](j, boot, specPrefix)
	c.checks, checksErr = journal.OpenShared[task.Health](j, boot, healthPrefix)
	return c, cmp.Or(specsErr, checksErr, journal.Each(boot, servicePrefix, func(_ string, s *service) { c.enter(s) }))
}

func (c *Controller) enter(s *service) {
	s.timer, c.services[s.Name] = c.j.NewTimer(func() { c.markChanged(s) }), s
	s.works = map[workKey]*scheduler.Template{}
	c.catalog.Reserve(s.Name, "service")
	c.markChanged(s)
}

// service keeps instances running. An instance is a task that is restarted whenever it ends, so its
// backoff, and its replacement when unreachable, are those of any task.
type service struct {
	Name     string              `json:"name"`
	Template *scheduler.Template `json:"template"`
	Health   *task.Health        `json:"health,omitempty"`
	Replicas int                 `json:"replicas"`
	Revision int                 `json:"revision"`
	// Halted says why the roll to this revision has stopped.
	Halted  string `json:"halted,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
	// Fallback is, until a roll is complete, that of the last instance that served when its turn came.
	Fallback *Record `json:"fallback,omitempty"`
	// Vacated has, by index, where a fenced instance ran that must end before its successor is made.
	Vacated map[int]string `json:"vacated,omitempty"`

	// instances has those that are not final, oldest first.
	instances []*instance
	works     map[workKey]*scheduler.Template
	// waiting counts those that need an attempt, and deferred those that max_pending keeps from being made.
	waiting, deferred int
	changed           bool
	// timer has it looked at again.
	timer *timer.Timer
	// announced is the state in its last event.
	announced task.ServiceState
}

// PutService makes or changes a service, and reports whether it is new. Putting one whose roll has
// halted tries the roll again.
func (c *Controller) PutService(caller tier.Caller, spec *task.Service) (created bool, err error) {
	s := c.services[spec.Name]
	switch {
	case s == nil:
		err = c.catalog.CheckFree(spec.Name)
	case s.Deleted:
		err = fmt.Errorf("%w: the service %q is still stopping; try again when it has gone", task.ErrConflict, spec.Name)
	default:
		err = reject.UnlessOwner(caller, s.Template.User, "service", spec.Name)
	}
	if err != nil {
		return false, err
	}
	t, err := c.scheduler.NewTemplate(caller, &spec.Task)
	if err != nil {
		return false, task.Within("task", err)
	}
	replicas := *cmp.Or(spec.Replicas, new(1))
	if replicas > 0 && (s == nil || s.Replicas == 0) {
		// Like a stage, it counts as one: its instances are made as there is room in line.
		if err := cmp.Or(c.scheduler.Admit(t.Route, 1), c.scheduler.AdmitInTeam(t, 1)); err != nil {
			return false, err
		}
	}
	t.Preemptible = spec.Task.Preemptible != nil && *spec.Task.Preemptible
	if created = s == nil; created {
		s = &service{Name: spec.Name}
		c.enter(s)
	} else {
		t.User, t.Team = s.Template.User, s.Template.Team
	}
	if created || !s.Template.Spec.Same(t.Spec) || !sameHealth(s.Health, spec.Health) {
		s.Template, s.Health = t, spec.Health
		s.Revision++
	}
	s.Replicas, s.Halted = replicas, ""
	clear(s.works)
	c.saveService(s)
	return created, nil
}

func sameHealth(a, b *task.Health) bool { return (a == nil) == (b == nil) && (a == nil || *a == *b) }

// DeleteService ends a service's instances. It is gone once they have ended.
func (c *Controller) DeleteService(caller tier.Caller, name string) error {
	s := c.services[name]
	if s == nil {
		return reject.Unknown("service", name)
	}
	if err := reject.UnlessOwner(caller, s.Template.User, "service", name); err != nil {
		return err
	}
	s.Deleted, s.Replicas = true, 0
	c.saveService(s)
	for _, in := range slices.Clone(s.instances) {
		c.scheduler.Cancel(&in.Task, task.ReasonTerminated, "its service was deleted by "+caller.Name)
	}
	return nil
}

func (c *Controller) saveService(s *service) {
	c.j.Put(servicePrefix+s.Name, s)
	c.markChanged(s)
}

func (c *Controller) markChanged(s *service) {
	if s != nil && !s.changed {
		s.changed, c.changed = true, append(c.changed, s)
	}
}

// HasChanges reports whether TendServices has something to do.
func (c *Controller) HasChanges() bool { return len(c.changed) > 0 }

// TendServices brings each service that has changed a step nearer to its spec.
func (c *Controller) TendServices() {
	changed := c.changed
	c.changed = nil
	for i, s := range changed {
		if c.j.Full() {
			c.changed = slices.Concat(changed[i:], c.changed)
			return
		}
		s.changed = false
		s.instances = slices.DeleteFunc(s.instances, (*instance).Final)
		if !s.Deleted {
			c.tend(s)
		}
		if c.services[s.Name] != s {
			continue
		}
		if c.announce(s, c.stateOf(s)); s.Deleted && len(s.instances) == 0 {
			c.announce(s, deleted)
			delete(c.services, s.Name)
			c.catalog.Release(s.Name)
			s.timer.Stop()
			c.j.Delete(servicePrefix + s.Name)
		}
	}
}
