package client

import (
	"context"
	"net/http"

	"github.com/tasktier/tasktier/task"
)

// UpdateTask holds or releases a task that has not started, or changes its priority.
func (c *Client) UpdateTask(ctx context.Context, id string, update task.Update) (task.Status, error) {
	return call[task.Status](ctx, c, request{method: http.MethodPatch, path: path("tasks", id), body: update})
}

// UpdateJob holds or releases what a job has not started, or changes its priority or max_parallel.
func (c *Client) UpdateJob(ctx context.Context, id string, update task.Update) (task.JobStatus, error) {
	return c.jobCall(ctx, http.MethodPatch, update, "jobs", id)
}

// RetryJobWith is RetryJob for one task, or with other resources, variables or timeout.
func (c *Client) RetryJobWith(ctx context.Context, id string, retry task.Retry) (task.JobStatus, error) {
	retry.ID = orNewID(retry.ID, "j")
	if err := retry.Validate(); err != nil {
		return task.JobStatus{ID: retry.ID}, err
	}
	status, err := c.jobCall(ctx, http.MethodPost, retry, "jobs", id, "retry")
	status.ID = retry.ID
	return status, err
}
