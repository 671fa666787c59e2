package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/task"
)

// Submit returns once the task is stored. Even with an error the status has the task's id, so
// that the caller can submit it again, or cancel it, without the risk of a second task.
func (c *Client) Submit(ctx context.Context, spec task.Spec) (task.Status, error) {
	spec.ID = orNewID(spec.ID, "t")
	// Checked here because encoding would quietly change text that is not UTF-8.
	if err := spec.Validate(); err != nil {
		return task.Status{ID: spec.ID}, err
	}
	status, err := call[task.Status](ctx, c, request{method: http.MethodPost, path: path("tasks"), body: spec})
	status.ID = spec.ID
	return status, err
}

// SubmitBatch submits up to task.MaxBatchTasks tasks, all or none. As with Submit, the statuses
// have their ids even with an error.
func (c *Client) SubmitBatch(ctx context.Context, specs []task.Spec) ([]task.Status, error) {
	batch := struct {
		Tasks []task.Spec `json:"tasks"`
	}{slices.Clone(specs)}
	unsent := make([]task.Status, len(specs))
	for i := range batch.Tasks {
		unsent[i].ID = orNewID(specs[i].ID, "t")
		batch.Tasks[i].ID = unsent[i].ID
	}
	for i := range batch.Tasks {
		if err := batch.Tasks[i].Validate(); err != nil {
			return unsent, task.Within(fmt.Sprintf("tasks[%d]", i), err)
		}
	}
	page, err := call[task.Page](ctx, c, request{method: http.MethodPost, path: path("batch"), body: batch})
	if err != nil {
		return unsent, err
	}
	return page.Tasks, nil
}

// Task returns a task's status now.
func (c *Client) Task(ctx context.Context, id string) (task.Status, error) {
	return c.Poll(ctx, id, "", 0)
}

// Poll returns a task's status once it is final, or in the state until, or once hold has passed.
// Until is task.Running or empty.
func (c *Client) Poll(ctx context.Context, id string, until task.State, hold time.Duration) (task.Status, error) {
	return call[task.Status](ctx, c, request{method: http.MethodGet, path: path("tasks", id), query: query("until", string(until)), hold: hold})
}

// Wait returns a task's status once it is final. A task that failed is not an error.
func (c *Client) Wait(ctx context.Context, id string) (task.Status, error) {
	for {
		if status, err := c.Poll(ctx, id, "", longestHold); err != nil || status.State.Final() {
			return status, err
		}
	}
}

// Tasks returns one page of tasks, oldest first.
func (c *Client) Tasks(ctx context.Context, filter task.Filter) (task.Page, error) {
	return call[task.Page](ctx, c, request{method: http.MethodGet, path: path("tasks"), query: filterQuery(filter)})
}

func filterQuery(f task.Filter) url.Values {
	since := ""
	if !f.Since.IsZero() {
		since = f.Since.Format(time.RFC3339Nano)
	}
	return query("since", since, "state", string(f.State), "owner", f.Owner, "job", f.Job, "label", f.Label, "limit", positive(f.Limit), "cursor", f.Cursor)
}

func positive(n int) string {
	if n <= 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// Cancel orders a task ended, with the reason terminated. It may run on for its kill grace.
func (c *Client) Cancel(ctx context.Context, id string) (task.Status, error) {
	return call[task.Status](ctx, c, request{method: http.MethodDelete, path: path("tasks", id)})
}

// Preempt is as Cancel, with the reason preempted.
func (c *Client) Preempt(ctx context.Context, id string) (task.Status, error) {
	return call[task.Status](ctx, c, request{method: http.MethodDelete, path: path("tasks", id), query: query("reason", string(task.ReasonPreempted))})
}
