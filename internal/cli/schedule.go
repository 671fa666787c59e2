package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) scheduleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schedule [NAME]",
		Short: "List, show, pause, run or delete schedules",
		Long:  "List, show, pause, run or delete schedules. 'tierctl submit' creates and updates them.",
		Example: `  tierctl schedule
  tierctl schedule show nightly
  tierctl schedule run --wait nightly`,
		Args: takes(0, 1),
		RunE: a.remote(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) == 0 {
				return a.listSchedules(ctx, c, args)
			}
			return a.showSchedule(ctx, c, args)
		}),
	}
	var wait bool
	run := &cobra.Command{
		Use: "run NAME", Short: "Start a run now, and print its id", Example: "  tierctl schedule run nightly", Args: takes(1, 1),
		RunE: a.remote(func(ctx context.Context, c *client.Client, args []string) error {
			job, err := c.RunSchedule(ctx, args[0])
			if err != nil {
				return err
			}
			return a.submitted(ctx, []work{{job: &job}}, wait)
		}),
	}
	run.Flags().BoolVar(&wait, "wait", false, "wait for the run to finish")
	cmd.AddCommand(run,
		&cobra.Command{
			Use: "list", Aliases: []string{"ls"}, Short: "List the schedules",
			Example: "  tierctl schedule list", Args: takes(0, 0), RunE: a.remote(a.listSchedules),
		},
		&cobra.Command{
			Use: "show NAME", Aliases: []string{"status", "get"}, Short: "Show a schedule's next times and last runs",
			Example: "  tierctl schedule show nightly", Args: takes(1, 1), RunE: a.remote(a.showSchedule),
		},
		&cobra.Command{
			Use: "pause NAME", Short: "Stop a schedule from firing",
			Example: "  tierctl schedule pause nightly", Args: takes(1, 1), RunE: a.changeSchedule((*client.Client).PauseSchedule),
		},
		&cobra.Command{
			Use: "resume NAME", Short: "Let a paused schedule fire again, from its next time",
			Example: "  tierctl schedule resume nightly", Args: takes(1, 1), RunE: a.changeSchedule((*client.Client).ResumeSchedule),
		},
		&cobra.Command{
			Use: "delete NAME", Aliases: []string{"rm"}, Short: "Remove a schedule; its runs go on",
			Example: "  tierctl schedule delete nightly", Args: takes(1, 1), RunE: a.remote(a.deleteSchedule),
		},
	)
	return cmd
}

// inZone shows a time as the schedule's author wrote it.
func inZone(at time.Time, s task.ScheduleStatus) string {
	if zone, err := time.LoadLocation(s.Timezone); err == nil {
		at = at.In(zone)
	}
	return at.Format(time.DateTime + " MST")
}

func runOutcome(run task.ScheduleRun) string {
	if run.Skipped {
		return outcome("skipped", "", run.Message)
	}
	return outcome(run.State, run.Reason, run.Message)
}

func scheduleTable(schedules ...task.ScheduleStatus) *table {
	t := newTable("SCHEDULE", "CRON", "TIMEZONE", "OVERLAP", "OWNER", "NEXT", "LAST")
	for _, s := range schedules {
		next, last := s.Message, ""
		if s.Paused {
			next = "paused"
		} else if !s.Next.IsZero() {
			next = inZone(s.Next, s) + " (in " + span(time.Until(s.Next).Round(time.Second)) + ")"
		}
		if len(s.Runs) > 0 {
			last = shorten(runOutcome(s.Runs[len(s.Runs)-1]), 60)
		}
		t.add(s.Name, s.Cron, s.Timezone, string(s.Overlap), s.Owner, next, last)
	}
	return t
}

func (a *app) listSchedules(ctx context.Context, c *client.Client, _ []string) error {
	all, err := collect(a, task.Filter{}, func(f task.Filter) ([]task.ScheduleStatus, string, error) { return c.Schedules(ctx, f) })
	if err != nil {
		return needsCoordinator(err)
	}
	return a.print(all, scheduleTable(all...))
}

func (a *app) showSchedule(ctx context.Context, c *client.Client, args []string) error {
	s, err := c.Schedule(ctx, args[0])
	if err != nil {
		return err
	}
	times := newTable("TIME", "JOB", "STATE")
	for _, run := range s.Runs {
		times.add(inZone(run.ScheduledAt, s), run.Job, runOutcome(run))
	}
	for _, at := range s.Upcoming {
		times.add(inZone(at, s), "", "upcoming")
	}
	return a.print(s, scheduleTable(s), times)
}

func (a *app) changeSchedule(change func(*client.Client, context.Context, string) (task.ScheduleStatus, error)) runner {
	return a.remote(func(ctx context.Context, c *client.Client, args []string) error {
		s, err := change(c, ctx, args[0])
		if err != nil {
			return err
		}
		return a.print(s, scheduleTable(s))
	})
}

func (a *app) deleteSchedule(ctx context.Context, c *client.Client, args []string) error {
	if err := c.DeleteSchedule(ctx, args[0]); err != nil {
		return err
	}
	return a.print(struct {
		Deleted string `json:"deleted"`
	}{args[0]}, sentence("%s is deleted", args[0]))
}
