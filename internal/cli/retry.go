package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) retryCommand() *cobra.Command {
	var f specFlags
	var wait bool
	cmd := &cobra.Command{
		Use:   "retry ID",
		Short: "Run again what did not succeed in a job, or a task that failed",
		Long: `Run again what did not succeed in a job, or a task that failed, and print the
new id. A job's tasks keep their indices. One task of a job or array runs again
as a new job of that task alone, and the rest need not have ended.`,
		Example: `  tierctl retry --wait etl
  tierctl retry --memory 8GiB --timeout 2h sweep.run.17`,
		Args: takes(1, 1), ValidArgsFunction: a.completeIDs,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.spec.ID, "id", "", "name the new job or task")
	flags.StringVar(&f.cpu, "cpu", "", "`CORES` for each task, in place of what it had")
	flags.StringVar(&f.memory, "memory", "", "memory for each task, a `SIZE` such as 512MiB, in place of what it had")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "also set `NAME=VALUE`, or with NAME alone pass on yours (repeatable)")
	flags.StringVar(&f.timeout, "timeout", "", "end an attempt after this `DURATION`, in place of what it had")
	flags.BoolVar(&wait, "wait", false, "then wait, as 'tierctl wait' does")
	cmd.RunE = a.remote(func(ctx context.Context, c *client.Client, args []string) error {
		retry, err := f.retry()
		if err != nil {
			return misuse{err}
		}
		w, err := findForRetry(ctx, c, args[0])
		switch {
		case err != nil:
		case w.job != nil:
			a.noteRetries(ctx, c, *w.job, retry.ID)
			*w.job, err = c.RetryJobWith(ctx, w.job.ID, retry)
		case w.task.Job != "":
			retry.Task, w.job = w.task.ID, new(task.JobStatus)
			*w.job, err = c.RetryJobWith(ctx, w.task.Job, retry)
		default:
			w.task, err = retryTask(ctx, c, w.task, &retry)
		}
		if err != nil {
			return err
		}
		return a.submitted(ctx, []work{w}, wait)
	})
	return cmd
}

// findForRetry also finds a job's task that has left the history, since its job knows whether it failed.
func findForRetry(ctx context.Context, c *client.Client, id string) (work, error) {
	w, err := find(ctx, c, id)
	if job, _, dotted := strings.Cut(id, "."); err != nil && dotted && !errors.Is(err, client.ErrUnavailable) {
		if _, missing := c.Job(ctx, job); missing == nil {
			return work{task: task.Status{ID: id, Job: job}}, nil
		}
	}
	return w, err
}

func (f *specFlags) retry() (task.Retry, error) {
	retry, keepsCPU := task.Retry{ID: f.spec.ID}, f.cpu == ""
	if keepsCPU {
		f.cpu = "1"
	}
	request, err := f.request()
	if retry.Memory = task.Size(request.Memory); !keepsCPU {
		retry.CPU = float64(request.MilliCPU) / 1000
	}
	if f.timeout != "" {
		err = errors.Join(err, ofFlag("--timeout", retry.Timeout.UnmarshalText([]byte(f.timeout))))
	}
	if err == nil && ((f.memory != "" && retry.Memory == 0) || (f.timeout != "" && retry.Timeout == 0)) {
		err = errors.New("a retry cannot remove a limit; give --memory and --timeout more than 0")
	}
	env, envErr := pairs("--env", f.env, os.LookupEnv)
	retry.Env = env
	return retry, errors.Join(err, envErr)
}

func retryTask(ctx context.Context, c *client.Client, old task.Status, retry *task.Retry) (task.Status, error) {
	switch {
	case old.Service != "":
		return old, fmt.Errorf("%s is an instance of the service %s, which restarts it by itself", old.ID, old.Service)
	case old.State != task.Fail:
		return old, fmt.Errorf("%s is %s; only a task that has failed can be retried", old.ID, old.State)
	case old.Spec == nil || old.Spec.Notify != nil:
		return old, fmt.Errorf("the daemon does not show all of %s, such as a notify token; submit it again with a new id", old.ID)
	}
	spec := retry.Apply(*old.Spec)
	spec.ID = retry.ID
	return c.Submit(ctx, spec)
}
