package api

import (
	"log/slog"
	"net/http"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// addUpdates adds the routes that change how work waits.
func (s *Server) addUpdates(coordinator Loop[Coordinator]) {
	Handle(s, Route{
		Method: http.MethodPatch, Path: "/v1/tasks/{id}", Role: auth.Submit,
		ID: "updateTask", Summary: "Hold or release a task that has not started, or change its priority",
	}, func(c *Call, u *task.Update) (task.Status, error) {
		if err := c.takeUpdate(u); err != nil {
			return task.Status{}, err
		}
		id, caller := c.Path("id"), c.User.Caller()
		status, err := change(c, coordinator,
			func(core Coordinator) error { return core.UpdateTask(caller, id, u) },
			func(core Coordinator) (task.Status, error) { return core.Status(id) })
		if err != nil {
			return status, err
		}
		return c.afterChange([]task.Status{status})[0], nil
	})
	Handle(s, Route{
		Method: http.MethodPatch, Path: "/v1/jobs/{id}", Role: auth.Submit,
		ID: "updateJob", Summary: "Hold or release what a job has not started, or change its priority or max_parallel",
	}, func(c *Call, u *task.Update) (task.JobStatus, error) {
		if err := c.takeUpdate(u); err != nil {
			return task.JobStatus{}, err
		}
		return jobs{coordinator}.change(c, func(core Coordinator, caller tier.Caller, id string) error { return core.UpdateJob(caller, id, u) })
	})
}

// takeUpdate checks an update, and has the audit log say what it asks for.
func (c *Call) takeUpdate(u *task.Update) error {
	if u.Held != nil {
		c.note(slog.Bool("held", *u.Held))
	}
	if u.Priority != nil {
		c.note(slog.Int("priority", *u.Priority))
	}
	if u.MaxParallel != nil {
		c.note(slog.Int("max_parallel", *u.MaxParallel))
	}
	return u.Validate()
}
