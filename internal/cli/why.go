package cli

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

// meanings stands in for a message where the daemon gave only a reason.
var meanings = map[task.Reason]string{
	task.ReasonStarting:              "it has been offered to a node",
	task.ReasonInsufficientResources: "no node has room for it now",
	task.ReasonUnsatisfiable:         "it fits no node, even an empty one",
	task.ReasonGrowing:               "a pool is starting a node for it",
	task.ReasonLock:                  "another task holds a lock that it needs",
	task.ReasonDependency:            "what it follows has not finished, or its stage is at its max_parallel",
	task.ReasonPreparing:             "its node gets its files, image or set-up",
	task.ReasonBackoff:               "it failed, and will be tried again shortly",
	task.ReasonTierUnreachable:       "the tiers of its route do not answer",
}

func (a *app) whyCommand() *cobra.Command {
	ofWork := a.withWork(func(_ context.Context, _ *client.Client, w work) error {
		if w.job != nil {
			return a.print(w.job, whyJob(*w.job), failureTable(*w.job, nil))
		}
		if s := w.task; s.State == task.Running || s.State == task.Success {
			return a.print(s, whyTask(s))
		}
		return a.print(w.task, whyTask(w.task), refusalTable(w.task))
	})
	return &cobra.Command{
		Use:   "why [ID...]",
		Short: "Say why a task or job waits or failed, or with no id show the queue",
		Example: `  tierctl why wiki-7
  tierctl why`,
		ValidArgsFunction: a.completeIDs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.remote(a.printQueue)(cmd, args)
			}
			return ofWork(cmd, args)
		},
	}
}

func explain(reason task.Reason, message string) string {
	return because(reason, cmp.Or(message, meanings[reason]))
}

func whyTask(s task.Status) *table {
	t := standingOf(s)
	if s.Placed != "" && s.State != task.Pending {
		t.add("why there: " + s.Placed)
	}
	return t
}

func standingOf(s task.Status) *table {
	switch {
	case s.State == task.Pending:
		return sentence("%s was submitted %s ago and is waiting: %s", s.ID, age(s.SubmittedAt), cmp.Or(explain(s.Reason, s.Message), "it is next in the queue"))
	case s.State == task.Fail:
		return sentence("%s failed: %s", s.ID, explain(s.Reason, s.Message))
	case s.State == task.Success:
		return sentence("%s succeeded on %s", s.ID, s.Path)
	case s.Unreachable:
		return sentence("%s was running on %s, which has gone silent and may be running it still", s.ID, s.Path)
	}
	return sentence("%s is not waiting: it has been running on %s for %s", s.ID, s.Path, age(s.StartedAt))
}

func whyJob(job task.JobStatus) *table {
	t := sentence("%s is %s; %s", job.ID, outcome(job.State, job.Reason, job.Message), tally(job.Counts, job.Cancelled))
	for _, stage := range job.Stages {
		if why := explain(stage.Reason, stage.Message); why != "" {
			t.add("stage " + stage.Name + ": " + why)
		}
	}
	if job.Open {
		t.add("it is open, so it does not finish until it is closed")
	}
	return t
}

func (a *app) printQueue(ctx context.Context, c *client.Client, _ []string) error {
	queue, err := c.Queue(ctx)
	if err != nil {
		return needsCoordinator(err)
	}
	t := newTable("OWNER", "ROUTE", "PRIORITY", "TASKS", "EACH NEEDS", "WAITED", "REASON")
	for _, w := range queue {
		t.add(w.Owner, w.Route, strconv.Itoa(w.Priority), strconv.Itoa(w.Count), w.Resources.String(), age(w.Since), explain(w.Reason, w.Message))
	}
	if len(queue) == 0 {
		t = sentence("nothing is waiting")
	}
	return a.print(orEmpty(queue), t)
}
