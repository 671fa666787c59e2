package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) eventsCommand() *cobra.Command {
	var filter task.EventFilter
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Print each change of state of tasks, jobs and services, from now on",
		Long: `Print each change of state of tasks, jobs and services, from now on, until Ctrl-C.

With --json each is one line, whose "cursor" can be given to --cursor to go on from there.`,
		Example: `  tierctl events --job etl
  tierctl events --json | jq 'select(.state == "FAIL")'`,
		Args: takes(0, 0),
	}
	cmd.Flags().StringVar(&filter.Job, "job", "", "only this job and its tasks")
	cmd.Flags().StringVar(&filter.Owner, "owner", "", "only this user's")
	cmd.Flags().StringVar(&filter.Cursor, "cursor", "", "start after the event that had this cursor")
	cmd.RunE = a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
		// The first call reports a wrong URL soon. The rest outlast an outage.
		now, err := c.EventCursor(ctx)
		if err != nil {
			return needsCoordinator(err)
		}
		if filter.Cursor == "" {
			filter.Cursor = now
		}
		if c, err = a.target.connect(patiently); err != nil {
			return err
		}
		return c.Events(ctx, filter, a.printEvent)
	})
	return cmd
}

func (a *app) printEvent(e task.Event) error {
	if a.json {
		return json.NewEncoder(a.out).Encode(struct {
			task.Event
			Resume string `json:"cursor"`
		}{e, e.Cursor})
	}
	_, err := fmt.Fprintln(a.out, clean(fmt.Sprintf("%s  %-7s  %s  %s", time.Now().Format(time.TimeOnly), e.Kind, e.ID, outcome(e.State, e.Reason, ""))))
	return err
}
