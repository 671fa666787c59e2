package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/internal/cli/devtree"
)

type devOptions struct {
	devtree.Options
	nodeCPU, nodeMemory, poolIdleAfter string
	poolMin, poolMax                   int
}

func (a *app) devCommand() *cobra.Command {
	var o devOptions
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole tree of real daemons on this machine",
		Long: `Run a whole tree of real daemons on this machine: a coordinator, a cluster,
its zones and their nodes. Your other tierctl commands find it with no flags.

It listens only on loopback, and runs tasks as you. Ctrl-C ends it and its
tasks, and removes its files.`,
		Example: `  tierctl dev
  tierctl dev --zones 3 --nodes 1 --node-cpu 8 --set node.resources.gpu=2
  tierctl dev --nodes 0 --pool-max 4 --pool-idle-after 10s`,
		Args: takes(0, 0),
	}
	flags := cmd.Flags()
	flags.IntVar(&o.Zones, "zones", 2, "how many zones")
	flags.IntVar(&o.Nodes, "nodes", 2, "how many nodes each zone has from the start")
	flags.IntVar(&o.Port, "port", 7700, "the coordinator's port, or the next that is free; 0 is any")
	flags.StringVar(&o.nodeCPU, "node-cpu", "", "the `CORES` of each node (default this machine's)")
	flags.StringVar(&o.nodeMemory, "node-memory", "", "the memory of each node, a `SIZE` (default this machine's; in a pool 4GiB)")
	flags.IntVar(&o.poolMax, "pool-max", 0, "let each zone start up to `N` more nodes when tasks wait")
	flags.IntVar(&o.poolMin, "pool-min", 0, "keep at least `N` nodes in each zone's pool")
	flags.StringVar(&o.poolIdleAfter, "pool-idle-after", "30s", "stop a pool's node that has been empty for this `DURATION`")
	flags.StringArrayVar(&o.Settings, "set", nil, "give `KEY=VALUE` to the daemons that have that setting (repeatable)")
	cmd.RunE = local(func(ctx context.Context, _ []string) error {
		options, err := o.complete()
		if err != nil {
			return misuse{err}
		}
		return a.runDev(ctx, options)
	})
	return cmd
}

// complete turns the flags into settings, which --set may override.
func (o devOptions) complete() (devtree.Options, error) {
	switch {
	case o.Zones < 1 || o.Zones > devtree.MaxZones:
		return o.Options, fmt.Errorf("--zones: must be from 1 to %d", devtree.MaxZones)
	case o.Nodes < 0 || o.Zones*o.Nodes > 256 || o.Nodes > 256:
		return o.Options, errors.New("--nodes: must be from 0 to as many as make 256 in all, since each is a process on this machine")
	case o.Port < 0 || o.Port > 65000:
		return o.Options, errors.New("--port: must be from 0 to 65000, since the other daemons take the ports after it")
	case o.poolMin < 0 || o.poolMax < o.poolMin:
		return o.Options, errors.New("--pool-min: must be from 0 to --pool-max")
	}
	for _, setting := range o.Settings {
		if err := devtree.CheckSetting(setting); err != nil {
			return o.Options, ofFlag("--set", err)
		}
	}
	settings := []string{"node.runtime=runc", "node.cpu=" + o.nodeCPU, "node.memory=" + o.nodeMemory}
	if o.poolMax > 0 {
		settings = append(settings,
			"routes.default.when_full=grow,wait", "pool.provider=process", "pool.node.set.node.runtime=runc", "pool.idle_after="+o.poolIdleAfter,
			"pool.min="+strconv.Itoa(o.poolMin), "pool.max="+strconv.Itoa(o.poolMax),
			"pool.node.cpu="+cmp.Or(o.nodeCPU, strconv.Itoa(runtime.NumCPU())), "pool.node.memory="+cmp.Or(o.nodeMemory, "4GiB"))
	}
	o.Announce, o.Settings = true, append(settings, o.Settings...)
	return o.Options, nil
}

func (a *app) runDev(ctx context.Context, options devtree.Options) (err error) {
	var hangup []os.Signal
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		hangup = append(hangup, syscall.SIGHUP)
	}
	// No signal may cut the cleaning up short, and neither may a reader that has gone.
	signal.Notify(make(chan os.Signal, 1), append(hangup, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)...)
	ctx, stop := interruptible(ctx, hangup...)
	defer stop(nil)
	tree, err := devtree.Start(ctx, options)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer func() { err = errors.Join(err, tree.Stop()) }()
	if tree.Uncleared != nil {
		a.screen.note("cannot clear away an earlier tree: %v", tree.Uncleared)
	}
	if err := a.printDev(ctx, tree); err != nil {
		return err
	}
	a.watchDev(ctx, tree)
	a.screen.note("ending the tree and its tasks")
	return nil
}

func (a *app) printDev(ctx context.Context, tree *devtree.Tree) error {
	type daemon struct {
		Name string `json:"name"`
		URL  string `json:"url"`
		PID  int    `json:"pid"`
	}
	about := struct {
		URL     string   `json:"url"`
		Token   string   `json:"token"`
		UI      string   `json:"ui"`
		Dir     string   `json:"dir"`
		Daemons []daemon `json:"daemons"`
	}{URL: tree.URL, Token: tree.Token, UI: loginLink(tree.URL, tree.Token), Dir: tree.Dir}
	for _, d := range tree.Daemons() {
		about.Daemons = append(about.Daemons, daemon{Name: d.Name, URL: d.URL, PID: d.PID()})
	}
	shape, err := tree.Client.Tree(ctx, 0)
	if err != nil {
		return err
	}
	hints := &table{}
	hints.add("Run a task", "tierctl run -- echo hello")
	hints.add("Dashboard", about.UI)
	hints.add("For programs", "export TASKTIER_URL="+tree.URL+" TASKTIER_TOKEN="+tree.Token)
	hints.add("Logs and settings", tree.Dir)
	return a.print(about, treeTable(shape), hints, sentence("The tree is ready. Ctrl-C ends it and its tasks."))
}

// watchDev tells of daemons that end, and leaves them down: killing one is a fair thing to try.
func (a *app) watchDev(ctx context.Context, tree *devtree.Tree) {
	told := map[string]bool{}
	for tick := time.Tick(pollEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		for _, d := range tree.Daemons() {
			if err := d.Exited(); err != nil && !told[d.Name] {
				told[d.Name] = true
				fmt.Fprintf(a.screen.w, "%s\nTo start it again: %s\n", cleanLines(err.Error()), shellWords(d.Program, "--config", d.Config))
			}
		}
	}
}
