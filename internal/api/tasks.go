package api

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
)

const (
	defaultPage = 1000
	maxPage     = 10_000
)

var (
	states = []task.State{task.Pending, task.Running, task.Success, task.Fail}

	stateParam  = choiceParam("state", "Only those in this state.", states...)
	ownerParam  = TextParam("owner", "Only those of this user or coordinator.")
	jobParam    = TextParam("job", "Only the tasks of this job or, with -, those of none.")
	labelParam  = pairParam("label", "Only those with this label, as KEY=VALUE. A job has it if all its stages do.")
	limitParam  = numberParam("limit", "The size of a page: 1000 by default, and never more than 10000.", 1)
	cursorParam = TextParam("cursor", "The next of the page before.")
	reasonParam = choiceParam("reason", "The reason that the task ends with.", task.ReasonTerminated, task.ReasonPreempted)
)

type batch struct {
	Tasks []task.Spec `json:"tasks"`
}

type batchStatus struct {
	Tasks []task.Status `json:"tasks"`
}

func (s *Server) addTasks() {
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/tasks", Role: auth.Submit, Params: waitParams, Creates: true,
		ID: "submitTask", Summary: "Submit a task; the same id and spec again make no second one",
	}, s.submitTask)
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/batch", Role: auth.Submit, Params: waitParams, Creates: true,
		ID: "submitBatch", Summary: "Submit tasks, all or none",
	}, s.submitBatch)
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/tasks", Role: auth.Read, Params: []Param{stateParam, ownerParam, jobParam, labelParam, sinceParam, limitParam, cursorParam},
		ID: "listTasks", Summary: "List tasks, oldest first",
	}, s.listTasks)
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/tasks/{id}", Role: auth.Read, Params: waitParams,
		ID: "getTask", Summary: "Show a task",
	}, s.getTask)
	Handle(s, Route{
		Method: http.MethodDelete, Path: "/v1/tasks/{id}", Role: auth.Submit, Params: append([]Param{reasonParam}, waitParams...),
		ID: "terminateTask", Summary: "End a task; only an admin may end another user's",
	}, s.terminateTask)
}

func (s *Server) submitTask(c *Call, spec *task.Spec) (task.Status, error) {
	if err := spec.Validate(); err != nil {
		return task.Status{}, err
	}
	statuses, err := s.submit(c, []*task.Spec{spec})
	if err != nil {
		// The core speaks of a list, and this user sent none.
		if p := problemOf(err); p != nil {
			p.Field, p.Detail = strings.TrimPrefix(p.Field, "tasks[0]."), strings.TrimPrefix(p.Detail, "tasks[0].")
			err = p
		}
		return task.Status{}, err
	}
	return statuses[0], nil
}

func (s *Server) submitBatch(c *Call, in *batch) (batchStatus, error) {
	if in.Tasks == nil {
		return batchStatus{}, invalid("tasks", "is required")
	}
	specs := make([]*task.Spec, len(in.Tasks))
	for i, spec := range in.Tasks {
		if err := spec.Validate(); err != nil {
			return batchStatus{}, task.Within(fmt.Sprintf("tasks[%d]", i), err)
		}
		// A copy each, or one task in the history would keep its whole batch in memory.
		specs[i] = &spec
	}
	if len(specs) == 0 {
		return batchStatus{}, nil
	}
	statuses, err := s.submit(c, specs)
	return batchStatus{statuses}, err
}

func (s *Server) submit(c *Call, specs []*task.Spec) ([]task.Status, error) {
	var ids []string
	var created int
	statuses, err := change(c, s.core, func(core Core) (err error) {
		ids, created, err = core.Submit(c.User.Caller(), specs)
		c.follow(core, ids...)
		return err
	}, func(core Core) ([]task.Status, error) {
		statuses := make([]task.Status, len(ids))
		for i, id := range ids {
			var err error
			if statuses[i], err = c.statusOf(core, id); err != nil {
				return nil, err
			}
		}
		return statuses, nil
	})
	if err != nil {
		return nil, err
	}
	c.Created(created > 0)
	c.noteTasks(statuses)
	return c.afterChange(statuses), nil
}

func (c *Call) noteTasks(statuses []task.Status) {
	if len(statuses) == 1 {
		c.note(slog.String("task", statuses[0].ID))
		return
	}
	c.note(slog.Int("tasks", len(statuses)), slog.String("first", statuses[0].ID), slog.String("last", statuses[len(statuses)-1].ID))
}

// afterChange finishes a call whose change is committed. If the wait is cut short, by a stop or a
// new leader, the user still gets the statuses: an error would hide the change, and the ids.
func (c *Call) afterChange(statuses []task.Status) []task.Status {
	c.audit(c.success)
	_ = c.awaitTasks(statuses)
	return c.redactAll(statuses)
}

func (s *Server) getTask(c *Call, _ *None) (task.Status, error) {
	id := c.Path("id")
	status, err := Read(c, s.core, func(core Core) (task.Status, error) {
		c.follow(core, id)
		return c.statusOf(core, id)
	})
	if err != nil {
		return status, err
	}
	statuses := []task.Status{status}
	if err := c.awaitTasks(statuses); err != nil {
		return task.Status{}, err
	}
	return c.redactAll(statuses)[0], nil
}

func (s *Server) terminateTask(c *Call, _ *None) (task.Status, error) {
	id, caller := c.Path("id"), c.User.Caller()
	reason := cmp.Or(task.Reason(c.Text(reasonParam)), task.ReasonTerminated)
	status, err := change(c, s.core,
		func(core Core) error {
			err := core.Terminate(caller, id, reason)
			c.follow(core, id)
			return err
		},
		func(core Core) (task.Status, error) { return c.statusOf(core, id) })
	if err != nil {
		return status, err
	}
	return c.afterChange([]task.Status{status})[0], nil
}

func (c *Call) filter() task.Filter {
	return task.Filter{
		State: task.State(c.Text(stateParam)), Owner: c.Text(ownerParam), Job: c.Text(jobParam), Label: c.Text(labelParam),
		Limit: min(c.number(limitParam, defaultPage), maxPage), Cursor: c.Text(cursorParam), Since: c.since(),
	}
}

func (s *Server) listTasks(c *Call, _ *None) (task.Page, error) {
	filter := c.filter()
	page, err := Read(c, s.core, func(core Core) (task.Page, error) { return core.List(filter) })
	page.Tasks = c.redactAll(page.Tasks)
	return page, err
}
