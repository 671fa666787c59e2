package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

// noteRepeat says that the id of a task or job was known before it was submitted, so that what
// follows is not taken for a new run.
func (a *app) noteRepeat(id string, state task.State, submitted, finished time.Time) {
	if state.Final() {
		a.screen.note("%s ran already, and ended as %s at %s; nothing new was started, so give another id to run it again", id, state, moment(finished))
	} else {
		a.screen.note("%s was submitted already, at %s, and is %s; nothing new was started", id, moment(submitted), state)
	}
}

// submitTask is c.Submit, but says if the task was there before. It asks first because a reply that
// says "known" may also be that to the client's own second try.
func (a *app) submitTask(ctx context.Context, c *client.Client, spec task.Spec) (task.Status, error) {
	known, err := exists(ctx, spec.ID, c.Task)
	if err != nil {
		return task.Status{ID: spec.ID}, err
	}
	status, err := c.Submit(ctx, spec)
	if known && err == nil {
		a.noteRepeat(status.ID, status.State, status.SubmittedAt, status.FinishedAt)
	}
	return status, err
}

// submitJob is as submitTask.
func (a *app) submitJob(ctx context.Context, c *client.Client, job task.Job) (task.JobStatus, error) {
	known, err := exists(ctx, job.ID, c.Job)
	if err != nil {
		return task.JobStatus{ID: job.ID}, err
	}
	status, err := c.SubmitJob(ctx, job)
	if known && err == nil {
		a.noteRepeat(status.ID, status.State, status.SubmittedAt, status.FinishedAt)
	}
	return status, err
}

// exists fails only if the daemon does not answer. Any other fault is left for the submission to find.
func exists[T task.Status | task.JobStatus](ctx context.Context, id string, get func(context.Context, string) (T, error)) (bool, error) {
	if id == "" {
		return false, nil
	}
	_, err := get(ctx, id)
	if errors.Is(err, client.ErrUnavailable) {
		return false, err
	}
	return err == nil, nil
}

// noteRetries warns before a job is retried once more.
func (a *app) noteRetries(ctx context.Context, c *client.Client, job task.JobStatus, newID string) {
	if len(job.RetriedAs) == 0 {
		return
	}
	repeat := slices.Contains(job.RetriedAs, newID)
	if !repeat {
		newID = job.RetriedAs[len(job.RetriedAs)-1]
	}
	// If the retry has just left the history, there is nothing to warn of.
	if retry, err := c.Job(ctx, newID); err == nil && repeat {
		a.noteRepeat(retry.ID, retry.State, retry.SubmittedAt, retry.FinishedAt)
	} else if err == nil {
		a.screen.note("warning: %s was retried already, as %s, which is %s; this runs again all that did not succeed in %[1]s", job.ID, retry.ID, retry.State)
	}
}

// noteRepeats says how many tasks of a batch had run by the time that it was taken.
func (a *app) noteRepeats(batch []task.Status) {
	ran := slices.DeleteFunc(slices.Clone(batch), func(s task.Status) bool { return !s.State.Final() || s.StartedAt.IsZero() })
	if len(ran) > 0 {
		a.noteRepeat(ran[0].ID, ran[0].State, ran[0].SubmittedAt, ran[0].FinishedAt)
	}
	if len(ran) > 1 {
		a.screen.note("the same holds for %s of the batch", plural(len(ran)-1, "other task"))
	}
}
