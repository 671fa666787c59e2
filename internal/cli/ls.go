package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/cli/progress"
	"github.com/tasktier/tasktier/task"
)

func (a *app) lsCommand() *cobra.Command {
	var filter task.Filter
	var jobs, quiet bool
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List tasks or jobs, oldest first",
		Example: `  tierctl ls --state running
  tierctl ls --job etl --state fail
  tierctl ls --jobs
  tierctl ls -q --limit 0 --state pending | xargs tierctl cancel`,
		Args: takes(0, 0),
	}
	states := []string{"pending", "running", "success", "fail"}
	flags := cmd.Flags()
	flags.StringVar((*string)(&filter.State), "state", "", "only those that are "+strings.Join(states, ", "))
	flags.StringVar(&filter.Owner, "owner", "", "only this user's")
	flags.StringVar(&filter.Job, "job", "", "only this job's tasks")
	flags.StringVar(&filter.Label, "label", "", "only those that have the label `NAME=VALUE`")
	flags.IntVar(&filter.Limit, "limit", 1000, "the most to list; 0 is all")
	flags.BoolVar(&jobs, "jobs", false, "list jobs in place of tasks")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print only the ids")
	cmd.MarkFlagsMutuallyExclusive("job", "jobs")
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
		if filter.State != "" && !slices.Contains(states, strings.ToLower(string(filter.State))) {
			return misusef("--state: %q is not one of %s", filter.State, strings.Join(states, ", "))
		}
		filter.State = task.State(strings.ToUpper(string(filter.State)))
		if jobs {
			all, err := collect(a, filter, func(f task.Filter) ([]task.JobStatus, string, error) { return c.Jobs(ctx, f) })
			if err != nil {
				return needsCoordinator(err)
			}
			return a.print(all, jobTable(all).idsIf(quiet))
		}
		all, err := collect(a, filter, func(f task.Filter) ([]task.Status, string, error) {
			page, err := c.Tasks(ctx, f)
			return page.Tasks, page.Next, err
		})
		if err != nil {
			return err
		}
		return a.print(all, taskTable(all).idsIf(quiet))
	})
	return cmd
}

// collect reads pages until it has filter.Limit items, and says so if there are more.
func collect[T any](a *app, filter task.Filter, list func(task.Filter) ([]T, string, error)) ([]T, error) {
	const pageSize = 1000
	all, limit := []T{}, filter.Limit
	for {
		if filter.Limit = pageSize; limit > 0 {
			filter.Limit = min(limit+1-len(all), pageSize)
		}
		page, next, err := list(filter)
		if all = append(all, page...); limit > 0 && len(all) > limit {
			a.screen.note("only the first %d are listed; narrow the list with --state or --job, or give --limit 0", limit)
			return all[:limit], err
		}
		if filter.Cursor = next; err != nil || next == "" {
			return all, err
		}
	}
}

// idsIf leaves only the first column, with no header, if quiet.
func (t *table) idsIf(quiet bool) *table {
	if !quiet {
		return t
	}
	ids := &table{}
	for _, row := range t.rows[1:] {
		ids.add(row[0])
	}
	return ids
}

func taskTable(tasks []task.Status) *table {
	t := newTable("ID", "STATE", "REASON", "NODE", "OWNER", "AGE", "TOOK", "COMMAND")
	for _, s := range tasks {
		reason, command := string(s.Reason), ""
		if s.Reason == task.ReasonExitCode && s.ExitCode != nil {
			reason += " " + strconv.Itoa(*s.ExitCode)
		} else if s.Unreachable && reason == "" {
			reason = "unreachable"
		}
		if s.Spec != nil {
			command = shorten(shellWords(s.Spec.Command...), 60)
		}
		t.add(s.ID, string(s.State), reason, s.Node, s.Owner, age(s.SubmittedAt), took(s.StartedAt, s.FinishedAt), command)
	}
	return t
}

func jobTable(jobs []task.JobStatus) *table {
	t := newTable("ID", "STATE", "OWNER", "AGE", "TASKS", "PROGRESS")
	for _, job := range jobs {
		t.add(job.ID, string(job.State), job.Owner, age(job.SubmittedAt), strconv.Itoa(progress.Total(job.Counts)), tally(job.Counts, job.Cancelled))
	}
	return t
}
