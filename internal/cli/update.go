package cli

import (
	"context"
	"errors"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) holdCommand() *cobra.Command {
	return a.withSelection(&cobra.Command{
		Use:   "hold [ID...]",
		Short: "Keep waiting tasks, or the rest of jobs, from starting",
		Long: `Keep waiting tasks, or the rest of jobs, from starting until they are released.
What runs goes on. Held work keeps its place in line.`,
		Example: `  tierctl hold etl
  tierctl hold --owner ann --label project=sweep`,
	}, updating("held", task.Update{Held: new(true)}))
}

func (a *app) releaseCommand() *cobra.Command {
	return a.withSelection(&cobra.Command{
		Use:   "release [ID...]",
		Short: "Let held tasks or jobs start",
		Example: `  tierctl release etl
  tierctl release --owner ann`,
	}, updating("released", task.Update{Held: new(false)}))
}

func (a *app) updateCommand() *cobra.Command {
	var priority, maxParallel int
	cmd := &cobra.Command{
		Use:   "update ID...",
		Short: "Change the priority of waiting tasks or jobs, or how much of a job runs at once",
		Example: `  tierctl update --priority 5 wiki-7
  tierctl update --max-parallel 4 etl`,
		Args: takes(1, -1), ValidArgsFunction: a.completeIDs,
	}
	cmd.Flags().IntVar(&priority, "priority", 0, "higher goes first, up to your max_priority")
	cmd.Flags().IntVar(&maxParallel, "max-parallel", 0, "the most tasks of each stage to run at once; 0 is no limit")
	cmd.MarkFlagsOneRequired("priority", "max-parallel")
	cmd.RunE = a.withWork(func(ctx context.Context, c *client.Client, w work) error {
		var u task.Update
		if cmd.Flags().Changed("priority") {
			u.Priority = &priority
		}
		if cmd.Flags().Changed("max-parallel") {
			u.MaxParallel = &maxParallel
		}
		return a.act(ctx, c, updating("updated", u), w)
	})
	return cmd
}

func updating(done string, u task.Update) action {
	return action{
		done: done,
		onJob: func(ctx context.Context, c *client.Client, id string) (task.JobStatus, error) {
			return c.UpdateJob(ctx, id, u)
		},
		onTask: func(ctx context.Context, c *client.Client, id string) (task.Status, error) {
			status, err := c.UpdateTask(ctx, id, u)
			if p, ok := errors.AsType[*client.Problem](err); ok && p.Status == http.StatusMethodNotAllowed {
				err = needsCoordinator(task.ErrNotFound)
			}
			return status, err
		},
	}
}
