package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

func (a *app) execCommand() *cobra.Command {
	var interactive, tty bool
	cmd := &cobra.Command{
		Use:   "exec [-i] [-t] ID -- COMMAND [ARG...]",
		Short: "Run a command inside a running task, and exit with its code",
		Long: `Run a command inside a running task, and exit with its code.

It has the task's directory, environment, user, limits and container. Leaving
ends the command and all that it started, and never the task. The task's end
ends it too. Only the task's owner and admins may do this.`,
		Example: `  tierctl exec wiki-7 -- ls -l
  tierctl exec -it wiki-7 -- bash
  tierctl exec -i wiki-7 -- sh -c 'cat > patch.txt' < patch.txt`,
		Args: takes(2, -1), ValidArgsFunction: a.completeIDs,
	}
	cmd.Flags().BoolVarP(&interactive, "stdin", "i", false, "send it this standard input")
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "give it a terminal")
	cmd.RunE = a.remote(func(ctx context.Context, c *client.Client, args []string) error {
		// A reader that has gone must not be a silent death, which would leave the terminal raw.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		ctx, stop := interruptible(ctx, syscall.SIGHUP, syscall.SIGQUIT)
		defer stop(nil)
		command := client.Command{Args: args[1:], Stdout: a.out, Stderr: a.screen.w, TTY: tty}
		if interactive {
			command.Stdin = a.in
		}
		if tty {
			command.Term, command.Size, command.Resizes = os.Getenv("TERM"), a.terminalSize(), a.terminalSizes(ctx)
		}
		restore := a.makeRaw(tty && interactive)
		defer restore()
		code, err := c.Exec(ctx, args[0], command)
		restore()
		if bad, ok := errors.AsType[*task.FieldError](err); ok && bad.Field == "command" {
			a.screen.note("%s", bad.Message)
			return exitCode(127)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, syscall.EPIPE):
			return exitCode(128 + syscall.SIGPIPE)
		case err == nil && code != 0:
			return exitCode(code)
		}
		return err
	})
	return cmd
}
