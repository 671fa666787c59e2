package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

type runOptions struct {
	spec   specFlags
	array  arrayFlags
	gang   gangFlags
	files  fileFlags
	detach bool
}

func (a *app) runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command, stream its output, and exit with its code",
		Long: `Run a command, stream its output, and exit with its code. Ctrl-C cancels it.
Closing the terminal leaves it running; 'tierctl logs -f ID' takes it up again.

The command runs on a node, with no shell, in a fresh directory unless --dir
names one. With --count, --each-line or --grid it becomes an array of tasks,
and tierctl exits 0 if all succeed, or else 1 after listing the failures.`,
		Example: `  tierctl run -- echo hello
  tierctl run --cpu 4 --memory 8GiB --dir /srv/wiki -- make index
  tierctl run --count 100 -- sh -c 'echo part $TASK_INDEX of $TASK_COUNT'
  find "$PWD" -name '*.log' -print0 | tierctl run -0 --each-line - -- gzip {}
  tierctl run --count 50 --send . --fetch model.npz --to results -- python3 fit.py
  tierctl run --each-line commands.txt
  tierctl run --grid lr=0.1,0.01 --grid depth=2,4 -- train --lr {lr} --depth {depth}
  tierctl run -i --image alpine:3 -- sort < names.txt
  tierctl run -it -- bash
  tierctl run --count 8 --gang --mpi -- /opt/bin/allreduce
  id=$(tierctl run --detach -- sleep 600)
  tierctl run --after "$id" -- echo slept`,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	o.spec.add(flags)
	o.array.add(flags)
	o.gang.add(flags)
	o.files.add(flags)
	flags.BoolVarP(&o.detach, "detach", "d", false, "print the id and return at once")
	cmd.MarkFlagsMutuallyExclusive("count", "each-line", "grid")
	cmd.RunE = local(func(ctx context.Context, args []string) error {
		if len(args) == 0 && o.array.eachLine == "" {
			return misusef("there is no command to run; give it after --, as in: tierctl run -- echo hello")
		}
		spec, err := o.spec.build(flags, args)
		if err != nil {
			return misuse{err}
		}
		if err := checkStdin(flags, &spec); err != nil {
			return err
		}
		if !spec.Stdin && o.array.eachLine == "" {
			defer a.noteUnreadInput()()
		}
		if o.array.null && o.array.eachLine == "" {
			return misusef("-0 says how the list of --each-line is split, so it needs that flag")
		}
		isArray := flags.Changed("count") || flags.Changed("each-line") || flags.Changed("grid")
		if err := o.gang.check(isArray); err != nil {
			return err
		}
		if err := a.applyFiles(ctx, flags, o, &spec); err != nil {
			return err
		}
		if isArray {
			return a.runArray(ctx, spec, o)
		}
		if flags.Changed("output") || flags.Changed("max-parallel") {
			return misusef("--output and --max-parallel are for arrays, so they need --count, --each-line or --grid")
		}
		return a.runTask(ctx, spec, o)
	})
	return cmd
}

// owned is work that this run of tierctl starts, and ends again if it is interrupted.
type owned struct {
	// submit returns the id even with an error.
	submit func(context.Context, *client.Client) (id string, err error)
	follow func(ctx context.Context, c *client.Client, id string) error
	cancel func(ctx context.Context, c *client.Client, id string) error
	// signals interrupt it too.
	signals []os.Signal
}

func (a *app) own(ctx context.Context, work owned) error {
	brief, err := a.target.connect(briefly)
	if err != nil {
		return err
	}
	patient, err := a.target.connect(patiently)
	if err != nil {
		return err
	}
	// With SIGPIPE caught, a reader that has gone is an error here and not a silent death that
	// would leave the work running.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	running, stop := interruptible(ctx, work.signals...)
	defer stop(nil)
	// An interrupt does not cut the submission short, or the cancel could overtake it.
	id, err := work.submit(ctx, brief)
	if errors.Is(err, client.ErrUnavailable) && !errors.Is(err, syscall.ECONNREFUSED) {
		a.screen.note("%s may have been stored; to be safe from a second copy, run this again with --id %[1]s", id)
	}
	if err != nil {
		return err
	}
	if err = work.follow(running, patient, id); errors.Is(err, syscall.EPIPE) {
		stop(exitCode(128 + syscall.SIGPIPE))
	}
	if errors.Is(err, client.ErrUnavailable) {
		a.screen.note("%s has not been cancelled; 'tierctl wait %[1]s' takes it up again", id)
	}
	if running.Err() == nil || ctx.Err() != nil {
		return err
	}
	a.screen.show()
	a.screen.note("cancelling %s; Ctrl-C leaves without waiting for it to end", id)
	if err := work.cancel(ctx, brief, id); err != nil {
		return fmt.Errorf("%s may still be running, so try 'tierctl cancel %[1]s': %w", id, err)
	}
	return context.Cause(running)
}

func (a *app) runTask(ctx context.Context, spec task.Spec, o runOptions) error {
	var status task.Status
	var signals []os.Signal
	if spec.Stdin {
		signals = []os.Signal{syscall.SIGHUP, syscall.SIGQUIT} // It cannot go on without tierctl.
	}
	return a.own(ctx, owned{
		signals: signals,
		submit: func(ctx context.Context, c *client.Client) (_ string, err error) {
			status, err = a.submitTask(ctx, c, spec)
			return status.ID, err
		},
		follow: func(ctx context.Context, c *client.Client, id string) (err error) {
			if o.detach {
				return a.printSubmitted(status, status.ID, status.Run)
			}
			// With --json the status is the output, and the task's own would garble it.
			if spec.Stdin {
				status, err = a.followFeeding(ctx, c, status, spec.TTY)
			} else {
				status, err = a.followTask(ctx, c, status, !a.json)
			}
			if err != nil {
				return err
			}
			if status.State == task.Fail && status.Reason != task.ReasonExitCode {
				a.screen.note("%s: %s", id, outcome(status.State, status.Reason, status.Message))
			}
			if err := cmp.Or(a.fetchFinished(ctx, c, status, o.files), a.print(status)); err != nil {
				return err
			}
			return exitCodeOf(status.Run)
		},
		cancel: func(ctx context.Context, c *client.Client, id string) error {
			if _, err := c.Cancel(ctx, id); err != nil {
				return err
			}
			_, err := c.Poll(ctx, id, "", spec.Grace()+5*time.Second)
			return err
		},
	})
}

// printSubmitted prints an id. A tier master has no queue, so what it was given may have been
// refused already, and that must not pass for success.
func (a *app) printSubmitted(status any, id string, run task.Run) error {
	if err := a.print(status, newTable(id)); err != nil {
		return err
	}
	if run.Reason == task.ReasonInsufficientResources || run.Reason == task.ReasonUnsatisfiable {
		if a.screen.note("%s: %s", id, outcome(run.State, run.Reason, run.Message)); run.State == task.Fail {
			return exitCode(1)
		}
	}
	return nil
}

// exitCodeOf gives a finished task the code that a shell, or timeout(1), would have.
func exitCodeOf(run task.Run) error {
	switch {
	case run.State == task.Success:
		return nil
	case run.Reason == task.ReasonExitCode && run.ExitCode != nil && *run.ExitCode != 0:
		return exitCode(*run.ExitCode)
	case run.Reason == task.ReasonSignal && run.Signal != 0:
		return exitCode(128 + run.Signal)
	case run.Reason == task.ReasonOutOfMemory:
		return exitCode(128 + syscall.SIGKILL)
	case run.Reason == task.ReasonTimeout:
		return exitCode(124)
	case run.Reason == task.ReasonStartFailed:
		return exitCode(127)
	}
	return exitCode(1)
}
