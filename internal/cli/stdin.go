package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

// checkStdin refuses the flags of run that cannot go with -i, and readies the spec for a terminal.
func checkStdin(flags *pflag.FlagSet, spec *task.Spec) error {
	for _, name := range []string{"detach", "count", "each-line", "grid"} {
		if spec.Stdin && flags.Changed(name) {
			return misusef("-i feeds one task while tierctl waits for it, so it cannot go with --%s", name)
		}
	}
	if _, set := spec.Env["TERM"]; spec.TTY && !set {
		if spec.Env == nil {
			spec.Env = map[string]string{}
		}
		spec.Env["TERM"] = cmp.Or(os.Getenv("TERM"), "xterm")
	}
	return nil
}

// noteUnreadInput says so if input is waiting. If none is yet, the result looks once more.
func (a *app) noteUnreadInput() (again func()) {
	look := func() bool {
		waiting := inputWaits(a.in)
		if waiting {
			a.screen.note("standard input was left unread; to send it to a task, use -i")
		}
		return waiting
	}
	if look() {
		return func() {}
	}
	return func() { look() }
}

// inputWaits reports whether a pipe or file has something to read, and reads none of it.
func inputWaits(in io.Reader) bool {
	file, _ := in.(*os.File)
	info, err := file.Stat()
	switch {
	case err != nil:
		return false
	case info.Mode().IsRegular():
		at, _ := file.Seek(0, io.SeekCurrent) // A plain file can tell.
		return at < info.Size()
	case info.Mode()&os.ModeNamedPipe != 0:
		fds := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}
		_, _ = unix.Poll(fds, 0) // After an error nothing is ready.
		return fds[0].Revents&unix.POLLIN != 0
	}
	return false
}

// followFeeding is followTask for a task that reads tierctl's own input.
func (a *app) followFeeding(ctx context.Context, c *client.Client, status task.Status, tty bool) (task.Status, error) {
	id := status.ID
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	feeding, stopFeeding := context.WithCancel(ctx)
	fed := make(chan error)
	go func(status task.Status) {
		err := a.feed(feeding, c, status, tty)
		if p, ok := errors.AsType[*client.Problem](err); feeding.Err() != nil || (ok && p.Status == http.StatusGone) {
			err = nil
		} else if err != nil && (!ok || p.Status != http.StatusConflict) {
			// It would wait for ever for what is not coming.
			_, _ = c.Cancel(ctx, id)
		} else if err != nil {
			stop(err)
		}
		fed <- err
	}(status)
	status, err := a.followTask(ctx, c, status, !a.json)
	stopFeeding()
	if failure := <-fed; failure != nil && status.State != task.Success {
		return status, fmt.Errorf("%s did not get all of its input: %w", id, failure)
	}
	return status, cmp.Or(context.Cause(ctx), err)
}

// feed sends the input once the task runs.
func (a *app) feed(ctx context.Context, c *client.Client, status task.Status, tty bool) (err error) {
	for id := status.ID; err == nil && status.State == task.Pending; {
		status, err = c.Poll(ctx, id, task.Running, 20*pollEvery)
	}
	if err != nil || status.State.Final() {
		return err
	}
	var sizes <-chan client.TerminalSize
	if tty {
		sizes = a.terminalSizes(ctx)
	}
	defer a.makeRaw(tty)()
	return c.Feed(ctx, status.ID, a.in, sizes)
}
