package services

import (
	"github.com/tasktier/tasktier/internal/core/coordinator/events"
	"github.com/tasktier/tasktier/task"
)

// deleted is the state in a service's last event.
const deleted task.ServiceState = "deleted"

// stateOf returns how a service stands against its spec.
func (c *Controller) stateOf(s *service) task.ServiceState {
	serving, live, outdated := map[int]bool{}, 0, false
	for _, in := range s.instances {
		if in.Final() {
			continue
		}
		if live++; c.healthy(in) && !c.suspect(in) {
			serving[in.Instance.Index] = true
		}
		outdated = outdated || in.Instance.Revision != s.Revision
	}
	switch {
	case s.Deleted:
		return task.ServiceStopping
	case s.Halted != "":
		return task.ServiceHalted
	case outdated || live > s.Replicas:
		return task.ServiceRolling
	case len(serving) < s.Replicas:
		return task.ServiceDegraded
	}
	return task.ServiceReady
}

func (c *Controller) suspect(in *instance) bool {
	run, _ := c.scheduler.Run(&in.Task)
	return run.Suspect
}

// announce adds the event of a service that has come to a state, unless that was its last.
func (c *Controller) announce(s *service, state task.ServiceState) {
	if s.announced != state {
		s.announced = state
		c.scheduler.EventLog().Add(events.Entry{Kind: task.ServiceEvent, ID: s.Name, Owner: s.Template.User, State: task.State(state)})
	}
}
