package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tasktier/tasktier/task"
)

var (
	nothing = []string{"/bin/true"}
	// sleeper outlasts any use of it, and exits on SIGTERM.
	sleeper = []string{"/bin/sleep", "900"}
)

func array(n int, command []string) task.Job {
	return task.Job{Stages: []task.Stage{{Name: "all", Task: task.Spec{Command: command}, Count: &n}}}
}

// runArray times a job of n tasks, from before its submission until the caller knows that all succeeded.
func (t *tree) runArray(ctx context.Context, n int, command []string) (time.Duration, error) {
	return t.runJob(ctx, array(n, command))
}

// runJob is runArray for any job of one stage.
func (t *tree) runJob(ctx context.Context, spec task.Job) (time.Duration, error) {
	began, n := time.Now(), spec.Stages[0].Size()
	job, err := t.SubmitJob(ctx, spec)
	if err == nil {
		job, err = t.WaitJob(ctx, job.ID)
	}
	if err == nil && job.Counts != (task.Counts{Success: n}) {
		err = fmt.Errorf("not all of %d tasks succeeded: %+v", n, job)
	}
	return time.Since(began), err
}

// fill submits n sleepers and some spare ones, and returns a function that waits until n of them run.
func (t *tree) fill(ctx context.Context, n, spare int) (full func() error, err error) {
	job, err := t.SubmitJob(ctx, array(n+spare, sleeper))
	return func() error {
		return await(ctx, func() (bool, error) {
			status, err := t.Job(ctx, job.ID)
			if err == nil && status.Counts.Fail > 0 {
				err = fmt.Errorf("a sleeper has failed: %+v", status)
			}
			return status.Counts.Running == n, err
		})
	}, err
}

// each visits the coordinator's tasks in a state.
func (t *tree) each(ctx context.Context, state task.State, visit func(task.Status)) error {
	for filter := (task.Filter{State: state, Limit: 1000}); ; {
		page, err := t.Tasks(ctx, filter)
		for _, status := range page.Tasks {
			visit(status)
		}
		if filter.Cursor = page.Next; err != nil || page.Next == "" {
			return err
		}
	}
}

// post calls the coordinator as curl would. Unlike the client, it leaves the ids to the daemon.
func post[Reply, Body any](ctx context.Context, t *tree, path string, body Body) (reply Reply, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.first(coordinatorLevel).url+path, bytes.NewReader(data))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Authorization", "Bearer "+t.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if data, err = io.ReadAll(response.Body); err != nil {
		return reply, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return reply, fmt.Errorf("POST %s: %s: %s", path, response.Status, data)
	}
	err = json.Unmarshal(data, &reply)
	return reply, err
}
