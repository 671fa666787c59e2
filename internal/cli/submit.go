package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/cli/taskfile"
	"github.com/tasktier/tasktier/task"
)

type submitOptions struct {
	name         string
	wait, dryRun bool
}

func (a *app) submitCommand() *cobra.Command {
	var o submitOptions
	cmd := &cobra.Command{
		Use:   "submit FILE",
		Short: "Submit a task, job, service or schedule from JSON or YAML",
		Long: `Submit a task, job, service or schedule from JSON or YAML, and print its id or name.

A task has "command", a job "stages", a schedule "cron" and a service "task".
A list of tasks is submitted all or none. A file may hold several documents: all
are checked before the first is sent. - is standard input.`,
		Example: `  tierctl submit --wait job.yaml
  echo '{"command": ["sleep", "60"]}' | tierctl submit -
  tierctl submit --name web service.yaml`,
		Args: takes(1, 1),
		RunE: local(func(ctx context.Context, args []string) error { return a.submit(ctx, args[0], o) }),
	}
	cmd.Flags().StringVar(&o.name, "name", "", "the service's or schedule's name, in place of the file's")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "wait for tasks and jobs to finish, and for services to be ready")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "check the file and print it as JSON, but send nothing")
	return cmd
}

func (a *app) submit(ctx context.Context, file string, o submitOptions) error {
	name, data, err := a.readInput(file)
	if err != nil {
		return err
	}
	documents, err := taskfile.Parse(name, data, o.name)
	if err != nil {
		return err
	}
	if o.name != "" && (len(documents) > 1 || (documents[0].Service == nil && documents[0].Schedule == nil)) {
		return misusef(`--name is for a file of one service or schedule; a task or job is named by its "id"`)
	}
	for _, document := range documents {
		for _, warning := range document.Warnings {
			a.screen.note("warning: %s", warning)
		}
	}
	if o.dryRun {
		if err := a.sendNamed(ctx, nil, name, documents); err != nil {
			return err
		}
		return a.printDocuments(documents)
	}
	c, err := a.target.connect(briefly)
	if err == nil {
		err = a.sendNamed(ctx, c, name, documents)
	}
	if err != nil {
		return err
	}
	var sent []work
	for _, document := range documents {
		more, err := a.send(ctx, c, document, o.wait)
		if err != nil {
			// What went before is stored, so its ids must not be lost.
			_ = a.submitted(ctx, sent, false)
			return err
		}
		sent = append(sent, more...)
	}
	return a.submitted(ctx, sent, o.wait)
}

// send returns the tasks or job that it submitted. It deals with a service to the end.
func (a *app) send(ctx context.Context, c *client.Client, d taskfile.Document, wait bool) (sent []work, err error) {
	switch {
	case d.Task != nil:
		status, err := a.submitTask(ctx, c, *d.Task)
		return []work{{task: status}}, err
	case d.Batch != nil:
		statuses, err := c.SubmitBatch(ctx, d.Batch)
		a.noteRepeats(statuses)
		for _, status := range statuses {
			sent = append(sent, work{task: status})
		}
		return sent, err
	case d.Schedule != nil:
		schedule, err := c.PutSchedule(ctx, *d.Schedule)
		if err != nil {
			return nil, needsCoordinator(err)
		}
		return nil, a.print(schedule, newTable(schedule.Name))
	case d.Job != nil:
		job, err := a.submitJob(ctx, c, *d.Job)
		return []work{{job: &job}}, needsCoordinator(err)
	}
	service, err := c.PutService(ctx, *d.Service)
	if err == nil && wait {
		service, err = a.awaitService(ctx, service)
	}
	if err != nil {
		return nil, needsCoordinator(err)
	}
	return nil, a.print(service, newTable(service.Name))
}

// needsCoordinator explains a 404 from a route that names nothing.
func needsCoordinator(err error) error {
	if errors.Is(err, task.ErrNotFound) {
		return errors.New("only a coordinator has jobs, arrays, services, schedules, events, teams and a queue, and this daemon is not one; point --url at a coordinator")
	}
	return err
}

func (a *app) printDocuments(documents []taskfile.Document) (err error) {
	a.json = true
	for _, d := range documents {
		switch {
		case err != nil:
		case d.Task != nil:
			err = a.print(d.Task)
		case d.Batch != nil:
			err = a.print(map[string][]task.Spec{"tasks": d.Batch})
		case d.Schedule != nil:
			err = a.print(d.Schedule)
		case d.Job != nil:
			err = a.print(d.Job)
		default:
			err = a.print(d.Service)
		}
	}
	return err
}
