package client

import (
	"context"
	"net/http"

	"github.com/tasktier/tasktier/task"
)

// PutSchedule creates a schedule, or changes the one of that name.
func (c *Client) PutSchedule(ctx context.Context, schedule task.Schedule) (task.ScheduleStatus, error) {
	if err := schedule.Validate(); err != nil {
		return task.ScheduleStatus{}, err
	}
	return call[task.ScheduleStatus](ctx, c, request{method: http.MethodPut, path: path("schedules", schedule.Name), body: schedule})
}

// Schedule returns a schedule, with its next times and its last runs.
func (c *Client) Schedule(ctx context.Context, name string) (task.ScheduleStatus, error) {
	return get[task.ScheduleStatus](ctx, c, "schedules", name)
}

// Schedules returns one page of schedules, by name, and the cursor of the next if there is one.
// The filter may have an Owner, a Limit and a Cursor.
func (c *Client) Schedules(ctx context.Context, filter task.Filter) (schedules []task.ScheduleStatus, next string, err error) {
	page, err := call[struct {
		Schedules []task.ScheduleStatus
		Next      string
	}](ctx, c, request{method: http.MethodGet, path: path("schedules"), query: filterQuery(filter)})
	return page.Schedules, page.Next, err
}

// PauseSchedule stops a schedule from firing.
func (c *Client) PauseSchedule(ctx context.Context, name string) (task.ScheduleStatus, error) {
	return call[task.ScheduleStatus](ctx, c, request{method: http.MethodPost, path: path("schedules", name, "pause")})
}

// ResumeSchedule lets a paused schedule fire again, from its next time.
func (c *Client) ResumeSchedule(ctx context.Context, name string) (task.ScheduleStatus, error) {
	return call[task.ScheduleStatus](ctx, c, request{method: http.MethodPost, path: path("schedules", name, "resume")})
}

// RunSchedule starts a run now, as the schedule's overlap allows, and returns its job.
func (c *Client) RunSchedule(ctx context.Context, name string) (task.JobStatus, error) {
	body := struct {
		Key string `json:"key"`
	}{orNewID("", "k")}
	return c.jobCall(ctx, http.MethodPost, body, "schedules", name, "run")
}

// DeleteSchedule removes a schedule. Its runs go on.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: path("schedules", name), removes: true})
}
