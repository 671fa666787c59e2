// Package cli owns tierctl's commands: their flags, what they print and how they exit.
// Results go to standard output; progress, notes and errors go to standard error.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/version"
)

// app is one run of tierctl.
type app struct {
	in     io.Reader
	out    io.Writer
	screen *screen
	target target
	json   bool
}

// exitCode ends tierctl with that code, once all that there is to say has been said.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// failure is an error of a command that was well formed. Any other is one of usage.
type failure struct{ error }

// misuse is an error of usage that only a running command can find.
type misuse struct{ error }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

// Main runs tierctl and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	a := &app{in: stdin, out: stdout, screen: newScreen(stderr), target: target{abort: abort}}
	root := a.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	a.screen.show()
	if err == nil {
		return 0
	}
	if failed, ok := errors.AsType[failure](err); ok {
		if code, ok := errors.AsType[exitCode](failed.error); ok {
			return int(code)
		}
		fmt.Fprintf(stderr, "tierctl: %s\n", cleanLines(a.target.advise(cmp.Or(context.Cause(ctx), failed.error))))
		return 1
	}
	fmt.Fprintf(stderr, "tierctl: %s\nSee '%s --help'.\n", cleanLines(err.Error()), cmd.CommandPath())
	return 2
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "tierctl",
		Short: "Run tasks on a Tasktier fleet, and look after it",
		Long: `Run tasks on a Tasktier fleet, and look after it.

tierctl calls the daemon that --url or TASKTIER_URL names, or with neither,
the tree that 'tierctl dev' runs on this machine.`,
		Example: `  tierctl dev &
  tierctl run -- echo hello
  tierctl tree`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.target.addFlags(root.PersistentFlags())
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, for programs")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run work:", []*cobra.Command{
			a.runCommand(), a.submitCommand(), a.waitCommand(), a.fetchCommand(), a.cancelCommand(), a.retryCommand(),
			a.holdCommand(), a.releaseCommand(), a.updateCommand(), a.serviceCommand(), a.scheduleCommand(),
		}},
		{"Look at it:", []*cobra.Command{
			a.lsCommand(), a.statusCommand(), a.logsCommand(), a.execCommand(), a.cpCommand(), a.whyCommand(), a.eventsCommand(), a.treeCommand(),
			a.teamsCommand(), a.usageCommand(), a.sqlCommand(), a.uiCommand(),
		}},
		{"Look after the fleet:", []*cobra.Command{
			a.devCommand(), a.initCommand(), a.drainCommand(), a.poolCommand(), a.replicasCommand(), a.backupCommand(), a.orphansCommand(), a.keepaliveCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	readAsInFiles(root)
	return root
}

type runner = func(cmd *cobra.Command, args []string) error

// local makes the RunE of a command that calls no daemon.
func local(run func(ctx context.Context, args []string) error) runner {
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd.Context(), args)
		if _, misused := errors.AsType[misuse](err); err == nil || misused {
			return err
		}
		return failure{err}
	}
}

// remote makes the RunE of a command that calls the daemon.
func (a *app) remote(run func(ctx context.Context, c *client.Client, args []string) error) runner {
	return local(func(ctx context.Context, args []string) error {
		c, err := a.target.connect(briefly)
		if err != nil {
			return err
		}
		return run(ctx, c, args)
	})
}

// takes checks the number of arguments. A negative most is no limit.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; the form is: %s", cmd.UseLine())
		case most >= 0 && len(args) > most:
			return fmt.Errorf("did not expect %q; the form is: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// interruptible returns a context that ends at Ctrl-C, SIGTERM or one of the other signals. Its
// cause is then the exitCode that a shell would give. A second Ctrl-C ends the process as usual.
func interruptible(ctx context.Context, others ...os.Signal) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, append(others, os.Interrupt, syscall.SIGTERM)...)
	go func() {
		defer signal.Stop(signals)
		select {
		case got := <-signals:
			cancel(exitCode(128 + got.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// readInput reads a file, or standard input for "-", and returns the name to give it in errors.
func (a *app) readInput(file string) (name string, data []byte, err error) {
	if file == "-" {
		data, err = io.ReadAll(a.in)
		return "standard input", data, err
	}
	data, err = os.ReadFile(file)
	return file, data, err
}
