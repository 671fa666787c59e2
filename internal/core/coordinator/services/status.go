package services

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
)

// Service returns one service.
func (c *Controller) Service(name string) (task.ServiceStatus, error) {
	s := c.services[name]
	if s == nil {
		return task.ServiceStatus{}, reject.Unknown("service", name)
	}
	return c.serviceStatus(s), nil
}

// Services returns every service, by name.
func (c *Controller) Services() []task.ServiceStatus {
	list := []task.ServiceStatus{}
	for _, name := range slices.Sorted(maps.Keys(c.services)) {
		list = append(list, c.serviceStatus(c.services[name]))
	}
	return list
}

// haltedFormat begins a service's Halted.
const haltedFormat = "the roll to revision %d has stopped, because %s failed:"

// ServicePage returns a page of services, by name, and the next page's cursor.
func (c *Controller) ServicePage(f task.Filter) (page []task.ServiceStatus, next string) {
	names := slices.Sorted(maps.Keys(c.services))
	first, _ := slices.BinarySearch(names, f.Cursor)
	var meter budget.Meter
	for _, name := range names[first:] {
		if len(page) == history.Limit(f) || meter.Full() {
			return page, name
		}
		page = append(page, c.serviceStatus(c.services[name]))
		meter.Add(&page[len(page)-1])
	}
	return page, ""
}

func (c *Controller) serviceStatus(s *service) task.ServiceStatus {
	status := task.ServiceStatus{
		Name: s.Name, Replicas: s.Replicas, State: c.stateOf(s), Owner: s.Template.User, Team: s.Template.Team,
		Revision: s.Revision, Task: s.Template.Spec.Shown(), Health: s.Health, Instances: []task.Instance{},
	}
	trouble := ""
	for _, in := range s.instances {
		if in.Final() {
			continue
		}
		run, _ := c.scheduler.Run(&in.Task)
		i := task.Instance{
			Task: in.ID, Index: in.Instance.Index, Revision: in.Instance.Revision, State: run.State, Reason: run.Reason,
			Message: budget.Clip(run.Message), Node: run.Node, Healthy: c.healthy(in), Restarts: in.Touch().Number,
		}
		if run.State == task.Running && (run.Unreachable || run.Suspect) {
			i.Healthy, i.Message = false, fmt.Sprintf("its node %s, or a tier above it, does not answer", run.Node)
		} else if !i.Healthy && i.Message == "" && in.leaving() {
			i.Message = "it is being retired"
		}
		if i.Healthy {
			i.Addresses = run.Addresses
		} else if trouble == "" && !in.leaving() {
			trouble = fmt.Sprintf("%s is not healthy: %s", in.ID, cmp.Or(i.Message, string(run.Reason), "it has not passed its check"))
		}
		status.Instances = append(status.Instances, i)
	}
	slices.SortStableFunc(status.Instances, func(a, b task.Instance) int { return a.Index - b.Index })
	if s.deferred > 0 && !s.Deleted {
		trouble = strings.TrimSuffix(fmt.Sprintf("%d instances are not made yet, to stay within max_pending; %s", s.deferred, trouble), "; ")
	}
	if status.Message = trouble; status.State == task.ServiceHalted {
		status.Message = s.Halted
		var revision int
		_, _ = fmt.Sscanf(s.Halted, haltedFormat, &revision, &status.FailedTask) // The record has the id only in this sentence.
	}
	return status
}
