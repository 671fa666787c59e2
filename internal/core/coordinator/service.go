package coordinator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const servicePrefix = "service/"

// service keeps instances running. An instance is a task that is restarted whenever it ends, so its
// backoff, and its replacement when unreachable, are those of any task.
type service struct {
	Name     string       `json:"name"`
	Template *template    `json:"template"`
	Health   *task.Health `json:"health,omitempty"`
	Replicas int          `json:"replicas"`
	Revision int          `json:"revision"`
	// Halted says why the roll to this revision has stopped.
	Halted  string `json:"halted,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
	// Fallback is, until a roll is complete, that of the last instance that served when its turn came.
	Fallback *template `json:"fallback,omitempty"`
	// Vacated has, by index, where a fenced instance ran that must end before its successor is made.
	Vacated map[int]string `json:"vacated,omitempty"`

	// instances has those that are not final, oldest first.
	instances []*entry
	restless  bool
	// alarm is when a timer will look at it again.
	alarm time.Time
}

// instance is what a service's task has beside its spec.
type instance struct {
	Service  string       `json:"service"`
	Index    int          `json:"index"`
	Revision int          `json:"revision"`
	Count    int          `json:"count"`
	Health   *task.Health `json:"health,omitempty"`
	// Prefer is where the instance that it replaces ran.
	Prefer string `json:"prefer,omitempty"`
}

// PutService makes or changes a service, and reports whether it is new. Putting one whose roll has
// halted tries the roll again.
func (c *Core) PutService(caller tier.Caller, spec *task.Service) (created bool, err error) {
	s := c.services[spec.Name]
	switch {
	case s == nil:
		err = c.checkNameFree(spec.Name)
	case s.Deleted:
		err = fmt.Errorf("%w: the service %q is still stopping; try again when it has gone", task.ErrConflict, spec.Name)
	default:
		err = reject.UnlessOwner(caller, s.Template.Owner, "service", spec.Name)
	}
	if err != nil {
		return false, err
	}
	t, err := c.newTemplate(caller, &spec.Task)
	if err != nil {
		return false, task.Within("task", err)
	}
	t.Preemptible = spec.Task.Preemptible != nil && *spec.Task.Preemptible
	if created = s == nil; created {
		s = &service{Name: spec.Name}
		c.services[s.Name] = s
	} else {
		t.Owner = s.Template.Owner
	}
	if created || !s.Template.Spec.Same(t.Spec) || !sameHealth(s.Health, spec.Health) {
		s.Template, s.Health = t, spec.Health
		s.Revision++
	}
	if s.Replicas, s.Halted = 1, ""; spec.Replicas != nil {
		s.Replicas = *spec.Replicas
	}
	c.saveService(s)
	return created, nil
}

func sameHealth(a, b *task.Health) bool { return (a == nil) == (b == nil) && (a == nil || *a == *b) }

// DeleteService ends a service's instances. It is gone once they have ended.
func (c *Core) DeleteService(caller tier.Caller, name string) error {
	s := c.services[name]
	if s == nil {
		return reject.Unknown("service", name)
	}
	if err := reject.UnlessOwner(caller, s.Template.Owner, "service", name); err != nil {
		return err
	}
	s.Deleted, s.Replicas = true, 0
	c.saveService(s)
	for _, e := range slices.Clone(s.instances) {
		c.cancel(e, task.ReasonTerminated, "its service was deleted by "+caller.Name)
	}
	return nil
}

func (c *Core) saveService(s *service) {
	c.j.Put(servicePrefix+s.Name, s)
	c.stir(s)
}

// stir has a service looked at in this turn, or the next.
func (c *Core) stir(s *service) {
	if s != nil && !s.restless {
		s.restless, c.restless = true, append(c.restless, s)
	}
}

// reached reports whether t has come, and if not, has the service looked at then.
func (c *Core) reached(s *service, t time.Time) bool {
	if !t.After(c.j.Now) {
		return true
	}
	if !s.alarm.After(c.j.Now) || t.Before(s.alarm) {
		s.alarm = t
		c.timers.at(t, func() { c.stir(s) })
	}
	return false
}

func (c *Core) tendServices() {
	restless := c.restless
	c.restless = nil
	for _, s := range restless {
		s.restless = false
		s.instances = slices.DeleteFunc(s.instances, (*entry).final)
		if !s.Deleted {
			c.tend(s)
		} else if len(s.instances) == 0 && c.services[s.Name] == s {
			delete(c.services, s.Name)
			c.j.Delete(servicePrefix + s.Name)
		}
	}
}

// launch makes an instance, like the one given, or else of the current revision unless that has failed.
func (c *Core) launch(s *service, index int, like *template, prefer string) {
	if like == nil && s.Halted != "" {
		like = s.Fallback
	}
	if path, vacated := s.Vacated[index]; vacated {
		prefer = path
		delete(s.Vacated, index)
		c.saveService(s)
	}
	t, i := *s.Template, instance{Service: s.Name, Revision: s.Revision, Health: s.Health}
	if like != nil {
		t, i = *like, *like.Instance
	}
	i.Index, i.Count, i.Prefer = index, s.Replicas, prefer
	t.SubmittedAt, t.Instance, t.work = c.j.Now, &i, nil
	id := ""
	for id == "" || c.tasks[id] != nil {
		id = fmt.Sprintf("%s.%d.r%d-%d", s.Name, index, i.Revision, c.j.Serial())
	}
	s.instances = append(s.instances, c.create(id, &t))
	c.stir(s)
}

// leaving reports whether an instance has been told to go.
func (e *entry) leaving() bool { return e.progress != nil && (e.Cancel != nil || !e.RetireAt.IsZero()) }

// healthy reports whether an instance should be sent requests.
func (c *Core) healthy(e *entry) bool {
	a := c.leading(e)
	return a != nil && !e.leaving() && a.Run.State == task.Running && a.Cancel == nil && !c.unreachable(a) &&
		(e.Instance.Health == nil || a.Run.Healthy)
}

// Service returns one service.
func (c *Core) Service(name string) (task.ServiceStatus, error) {
	s := c.services[name]
	if s == nil {
		return task.ServiceStatus{}, reject.Unknown("service", name)
	}
	return c.serviceStatus(s), nil
}

// Services returns every service, by name.
func (c *Core) Services() []task.ServiceStatus {
	list := []task.ServiceStatus{}
	for _, name := range slices.Sorted(maps.Keys(c.services)) {
		list = append(list, c.serviceStatus(c.services[name]))
	}
	return list
}

func (c *Core) serviceStatus(s *service) task.ServiceStatus {
	status := task.ServiceStatus{
		Name: s.Name, Replicas: s.Replicas, State: task.ServiceReady, Owner: s.Template.Owner, Revision: s.Revision,
		Task: s.Template.Spec.Shown(), Health: s.Health, Instances: []task.Instance{},
	}
	serving, outdated, trouble := map[int]bool{}, 0, ""
	for _, e := range s.instances {
		if e.final() {
			continue
		}
		run, _ := c.run(e)
		i := task.Instance{
			Task: e.id, Index: e.Instance.Index, Revision: e.Instance.Revision, State: run.State, Reason: run.Reason,
			Message: run.Message, Node: run.Node, Healthy: c.healthy(e), Restarts: e.touch().Number,
		}
		if i.Healthy {
			i.Addresses, serving[i.Index] = run.Addresses, true
		} else if trouble == "" && !e.leaving() {
			trouble = fmt.Sprintf("%s is not healthy: %s", e.id, cmp.Or(run.Message, string(run.Reason), "it has yet to pass its check"))
		}
		if i.Revision != s.Revision {
			outdated++
		}
		status.Instances = append(status.Instances, i)
	}
	slices.SortStableFunc(status.Instances, func(a, b task.Instance) int { return a.Index - b.Index })
	switch status.Message = trouble; {
	case s.Deleted:
		status.State = task.ServiceStopping
	case s.Halted != "":
		status.State, status.Message = task.ServiceHalted, s.Halted
	case outdated > 0 || len(status.Instances) > s.Replicas:
		status.State = task.ServiceRolling
	case len(serving) < s.Replicas:
		status.State = task.ServiceDegraded
	}
	return status
}
