package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/internal/node/roster"
)

func (a *app) keepaliveCommand() *cobra.Command {
	var dataDir string
	var once bool
	cmd := &cobra.Command{
		Use:   "keepalive --data-dir DIR",
		Short: "Ping a node's peons while its master is down",
		Long: `Ping a node's peons while its master is down, so that their deadhands do not
end their tasks. Run it on the node, as the master's user, and end it with
Ctrl-C once the master is back. It does not extend a fenced task's lease.`,
		Example: "  tierctl keepalive --data-dir /var/lib/tasktier/node",
		Args:    takes(0, 0),
		RunE: local(func(ctx context.Context, _ []string) error {
			if dataDir == "" {
				return misusef("--data-dir is needed: give the data.dir of the node")
			}
			ctx, stop := interruptible(ctx)
			defer stop(nil)
			return a.keepAlive(ctx, dataDir, once)
		}),
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "the node's data.dir")
	cmd.Flags().BoolVar(&once, "once", false, "ping once, and exit 1 if a peon does not answer")
	return cmd
}

// keepAlive gives up only at the first round. Later, tasks depend on it.
func (a *app) keepAlive(ctx context.Context, dataDir string, once bool) error {
	var last string
	for interval, first := time.Second, true; ; first = false {
		peons, err := roster.PingAll(ctx, dataDir)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil && first {
			return err
		}
		if err == nil {
			interval = roster.Interval(peons)
		}
		answered := 0
		for _, p := range peons {
			if p.Err == nil {
				answered++
			} else {
				err = errors.Join(err, fmt.Errorf("the peon with pid %d does not answer: %w", p.Process.PID, p.Err))
			}
		}
		if news := fmt.Sprint(answered, err); news != last {
			last = news
			// Output that cannot be written is no reason to let the tasks die.
			_ = a.print(map[string]int{"peons": len(peons), "answered": answered}, sentence("keeping %s alive", plural(answered, "peon")))
			if err != nil && !once {
				a.screen.note("%v", err)
			}
		}
		if once {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}
