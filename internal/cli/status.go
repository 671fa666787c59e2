package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) statusCommand() *cobra.Command {
	ofWork := a.withWork(func(_ context.Context, _ *client.Client, w work) error {
		if w.job != nil {
			return a.printFitted(w.job, jobFields(*w.job), stageTable(w.job.Stages), failureTable(*w.job, nil))
		}
		return a.printFitted(w.task, taskFields(w.task), attemptTable(w.task.Attempts), refusalTable(w.task))
	})
	ofDaemon := a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
		identity, err := c.Identity(ctx)
		if err != nil {
			return err
		}
		t := newTable("NAME", "KIND", "VERSION", "LEADER", "URL")
		t.add(identity.Name, string(identity.Kind), identity.Version, strconv.FormatBool(identity.Leader), a.target.url)
		return a.print(identity, t)
	})
	return &cobra.Command{
		Use:   "status [ID...]",
		Short: "Show a task or job, or with no id the daemon",
		Example: `  tierctl status wiki-7
  tierctl status --json etl | jq .counts`,
		ValidArgsFunction: a.completeIDs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return ofDaemon(cmd, args)
			}
			return ofWork(cmd, args)
		},
	}
}

func taskFields(s task.Status) *table {
	t := &table{}
	t.field("task", s.ID)
	t.field("state", outcome(s.State, s.Reason, s.Message))
	if s.Unreachable {
		t.field("unreachable", "its node has gone silent, and may be running it still")
	}
	if s.Spec != nil {
		t.field("command", shellWords(s.Spec.Command...))
		t.field("image", strings.TrimSpace(s.Spec.Image+" "+s.ImageDigest))
		t.field("directory", s.Spec.Dir)
		t.field("after", strings.Join(s.Spec.After, ", "))
		t.field("resources", s.Spec.Needs().String())
		t.field("labels", namesAndValues(s.Spec.Labels))
	}
	t.field("owner", s.Owner)
	t.field("team", otherThan(s.Owner, s.Team))
	t.field("job", s.Job)
	t.field("service", s.Service)
	t.field("route", s.Route)
	t.field("priority", nonzero(s.Priority))
	t.field("node", s.Path)
	t.field("task directory", s.TaskDir)
	t.field("pid", nonzero(s.PID))
	t.field("addresses", namesAndValues(s.Addresses))
	t.field("submitted", moment(s.SubmittedAt))
	t.field("started", moment(s.StartedAt))
	t.field("finished", moment(s.FinishedAt))
	if s.ExitCode != nil {
		t.field("exit code", strconv.Itoa(*s.ExitCode))
	}
	if s.PeakRSSBytes > 0 {
		t.field("used", fmt.Sprintf("%s of CPU, at most %s of memory", span(time.Duration(s.CPUTimeMS)*time.Millisecond), task.Size(s.PeakRSSBytes)))
	}
	describeFiles(t, s)
	t.field("result", string(s.Result))
	return t
}

func namesAndValues(m map[string]string) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		all = append(all, name+"="+m[name])
	}
	return strings.Join(all, ", ")
}

// attemptTable is nil for a single attempt, of which the task's own fields say all.
func attemptTable(attempts []task.Attempt) *table {
	if len(attempts) == 0 || (len(attempts) == 1 && attempts[0].State != task.Fail) {
		return nil
	}
	t := newTable("ATTEMPT", "NODE", "TOOK", "STATE")
	for _, at := range attempts {
		t.add(strconv.Itoa(at.Number), at.Path, took(at.StartedAt, at.FinishedAt), outcome(at.State, at.Reason, at.Message))
	}
	return t
}

func refusalTable(s task.Status) *table {
	if len(s.Refusals) == 0 {
		return nil
	}
	t := newTable("LAST REFUSED BY", "REASON")
	for _, r := range s.Refusals {
		t.add(r.Path, because(r.Reason, r.Message))
	}
	return t
}

func jobFields(job task.JobStatus) *table {
	t := &table{}
	t.field("job", job.ID)
	t.field("state", outcome(job.State, job.Reason, job.Message))
	if job.Held {
		t.field("held", "no more of it starts until 'tierctl release "+job.ID+"'")
	}
	if job.Open {
		t.field("open", "it takes more stages, and does not finish until it is closed")
	}
	t.field("tasks", tally(job.Counts, job.Cancelled))
	t.field("usage", describeJobUsage(job.Usage))
	t.field("owner", job.Owner)
	t.field("team", otherThan(job.Owner, job.Team))
	t.field("retry of", job.RetryOf)
	t.field("schedule", job.Schedule)
	t.field("after", strings.Join(job.After, ", "))
	t.field("labels", namesAndValues(job.Labels))
	t.field("retried as", strings.Join(job.RetriedAs, ", "))
	t.field("submitted", moment(job.SubmittedAt))
	t.field("finished", moment(job.FinishedAt))
	return t
}

// follows reads like "load,each:split (always)".
func follows(s task.StageStatus) string {
	names := slices.Clone(s.After)
	for _, name := range s.AfterEach {
		names = append(names, "each:"+name)
	}
	return outcome(task.State(someOf(names)), "", string(s.When))
}

func stageTable(stages []task.StageStatus) *table {
	t := newTable("STAGE", "AFTER", "TASKS", "STATE")
	for _, s := range stages {
		t.add(s.Name, follows(s), tally(s.Counts, s.Cancelled), outcome(s.State, s.Reason, s.Message))
	}
	return t
}
