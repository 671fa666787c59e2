package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

// work is what an id names: a job if job is set, and otherwise a task.
type work struct {
	task task.Status
	job  *task.JobStatus
}

// find looks an id up as a task, then as a job.
func find(ctx context.Context, c *client.Client, id string) (work, error) {
	status, err := c.Task(ctx, id)
	if !errors.Is(err, task.ErrNotFound) {
		return work{task: status}, err
	}
	job, err := c.Job(ctx, id)
	if !errors.Is(err, task.ErrNotFound) {
		return work{job: &job}, err
	}
	if _, err := c.Service(ctx, id); err == nil {
		return work{}, fmt.Errorf("%s is a service; see 'tierctl service show %[1]s'", id)
	}
	return work{}, fmt.Errorf("there is no task or job %q; 'tierctl ls' and 'tierctl ls --jobs' list those that the history still has", id)
}

// withWork makes the RunE of a command that does one thing to each task or job that it is given.
// It goes on past those that fail.
func (a *app) withWork(run func(ctx context.Context, c *client.Client, w work) error) runner {
	return a.remote(func(ctx context.Context, c *client.Client, ids []string) error {
		var faults []error
		var code error
		for _, id := range ids {
			w, err := find(ctx, c, id)
			if err == nil {
				err = run(ctx, c, w)
			}
			if _, said := errors.AsType[exitCode](err); said {
				code = err
			} else if faults = append(faults, err); errors.Is(err, client.ErrUnavailable) {
				break
			}
		}
		if err := errors.Join(faults...); err != nil {
			return err
		}
		return code
	})
}

// completeIDs offers the ids of the jobs and tasks that the daemon lists first.
func (a *app) completeIDs(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	c, err := a.target.connect(time.Millisecond)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	var ids []cobra.Completion
	// A shell has nowhere to show an error, so a list that fails is left out.
	jobs, _, _ := c.Jobs(ctx, task.Filter{Limit: 200})
	for _, job := range jobs {
		ids = append(ids, cobra.CompletionWithDesc(job.ID, "job, "+string(job.State)))
	}
	page, _ := c.Tasks(ctx, task.Filter{Limit: 1000})
	for _, status := range page.Tasks {
		ids = append(ids, cobra.CompletionWithDesc(status.ID, string(status.State)))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait ID...",
		Short: "Wait for tasks or jobs to finish",
		Long: `Wait for tasks or jobs to finish, with a bar for each stage on a terminal.

It exits 0 if all succeed, 1 if any fails, and 124 at the timeout.
Ctrl-C leaves them running.`,
		Example: `  tierctl wait etl
  tierctl wait --timeout 10m "$(tierctl submit job.yaml)"`,
		Args: takes(1, -1), ValidArgsFunction: a.completeIDs,
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, such as 30s or 2h")
	began := time.Now()
	cmd.RunE = a.withWork(func(ctx context.Context, _ *client.Client, w work) error {
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, began.Add(timeout))
			defer cancel()
		}
		err := a.await(ctx, w)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			a.screen.note("gave up waiting after %s; nothing was cancelled", task.Duration(timeout))
			return exitCode(124)
		}
		return err
	})
	return cmd
}

// await prints how work ends, and returns an exitCode if it fails.
func (a *app) await(ctx context.Context, w work) error {
	c, err := a.target.connect(patiently)
	if err != nil {
		return err
	}
	if w.job == nil {
		status, err := a.followTask(ctx, c, w.task, false)
		if err == nil {
			err = a.print(status, newTable(status.ID, outcome(status.State, status.Reason, status.Message)))
		}
		if err != nil {
			return err
		}
		return exitCodeOf(task.Run{State: status.State})
	}
	job, err := a.followJob(ctx, c, *w.job, false)
	if err == nil {
		err = a.print(job, newTable(job.ID, jobOutcome(job), tally(job.Counts, job.Cancelled)), failureTable(job, nil))
	}
	if err != nil {
		return err
	}
	return exitCodeOf(task.Run{State: job.State})
}

func (a *app) cancelCommand() *cobra.Command {
	return a.withSelection(&cobra.Command{
		Use:   "cancel [ID...]",
		Short: "End tasks or jobs",
		Long:  "End tasks or jobs. A running task gets SIGTERM and, after its kill grace, SIGKILL.",
		Example: `  tierctl cancel wiki-7 etl
  tierctl cancel --owner ann --label project=sweep`,
	}, action{
		done: "cancelled", ends: true,
		onJob: func(ctx context.Context, c *client.Client, id string) (task.JobStatus, error) {
			return c.CancelJob(ctx, id)
		},
		onTask: func(ctx context.Context, c *client.Client, id string) (task.Status, error) { return c.Cancel(ctx, id) },
	})
}

// submitted prints the ids of new work or, with wait, how it ends.
func (a *app) submitted(ctx context.Context, all []work, wait bool) (code error) {
	for _, w := range all {
		var err error
		switch {
		case wait:
			err = a.await(ctx, w)
		case w.job != nil:
			err = a.print(w.job, newTable(w.job.ID))
		default:
			err = a.printSubmitted(w.task, w.task.ID, w.task.Run)
		}
		if _, said := errors.AsType[exitCode](err); said {
			code = err
		} else if err != nil {
			return err
		}
	}
	return code
}
