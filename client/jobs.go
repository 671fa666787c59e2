package client

import (
	"context"
	"net/http"
	"time"

	"github.com/tasktier/tasktier/task"
)

// SubmitJob returns once the job is stored. As with Submit, the status has its id even with an error.
func (c *Client) SubmitJob(ctx context.Context, job task.Job) (task.JobStatus, error) {
	job.ID = orNewID(job.ID, "j")
	if err := job.Validate(); err != nil {
		return task.JobStatus{ID: job.ID}, err
	}
	status, err := c.jobCall(ctx, http.MethodPost, job, "jobs")
	status.ID = job.ID
	return status, err
}

func (c *Client) jobCall(ctx context.Context, method string, body any, segments ...string) (task.JobStatus, error) {
	return call[task.JobStatus](ctx, c, request{method: method, path: path(segments...), body: body})
}

// Job returns a job's status now.
func (c *Client) Job(ctx context.Context, id string) (task.JobStatus, error) {
	return c.PollJob(ctx, id, 0)
}

// PollJob returns a job's status once it is final, or once hold has passed.
func (c *Client) PollJob(ctx context.Context, id string, hold time.Duration) (task.JobStatus, error) {
	return call[task.JobStatus](ctx, c, request{method: http.MethodGet, path: path("jobs", id), hold: hold})
}

// WaitJob returns a job's status once it is final. A job that failed is not an error.
func (c *Client) WaitJob(ctx context.Context, id string) (task.JobStatus, error) {
	for {
		if status, err := c.PollJob(ctx, id, longestHold); err != nil || status.State.Final() {
			return status, err
		}
	}
}

// Jobs returns one page of jobs, oldest first, and the cursor of the next if there may be one.
func (c *Client) Jobs(ctx context.Context, filter task.Filter) (jobs []task.JobStatus, next string, err error) {
	page, err := call[struct {
		Jobs []task.JobStatus
		Next string
	}](ctx, c, request{method: http.MethodGet, path: path("jobs"), query: filterQuery(filter)})
	return page.Jobs, page.Next, err
}

// CancelJob orders every task of a job ended.
func (c *Client) CancelJob(ctx context.Context, id string) (task.JobStatus, error) {
	return c.jobCall(ctx, http.MethodDelete, nil, "jobs", id)
}

// RetryJob makes a new job of the tasks of a finished one that did not succeed. If newID is empty
// one is generated, which the status has even with an error.
func (c *Client) RetryJob(ctx context.Context, id, newID string) (task.JobStatus, error) {
	return c.RetryJobWith(ctx, id, task.Retry{ID: newID})
}

// PutStage adds a stage to an open job, or replaces one that has not started.
func (c *Client) PutStage(ctx context.Context, job string, stage task.Stage) (task.JobStatus, error) {
	if err := stage.Validate(); err != nil {
		return task.JobStatus{}, err
	}
	return c.jobCall(ctx, http.MethodPut, stage, "jobs", job, "stages", stage.Name)
}

// DeleteStage removes from an open job a stage that has not started.
func (c *Client) DeleteStage(ctx context.Context, job, stage string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: path("jobs", job, "stages", stage), removes: true})
}

// FinishStage ends a stage early, as a success.
func (c *Client) FinishStage(ctx context.Context, job, stage string) (task.JobStatus, error) {
	return c.jobCall(ctx, http.MethodPost, nil, "jobs", job, "stages", stage, "finish")
}

// AddInputs gives a stage more inputs to pack, or seals it.
func (c *Client) AddInputs(ctx context.Context, job, stage string, inputs task.Inputs) (task.JobStatus, error) {
	if err := inputs.Validate(); err != nil {
		return task.JobStatus{}, err
	}
	return c.jobCall(ctx, http.MethodPost, inputs, "jobs", job, "stages", stage, "inputs")
}

// CloseJob says that an open job will not change again, so that it can finish.
func (c *Client) CloseJob(ctx context.Context, id string) (task.JobStatus, error) {
	return c.jobCall(ctx, http.MethodPost, nil, "jobs", id, "close")
}
