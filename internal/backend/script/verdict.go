package script

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strconv"
	"syscall"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

// Opener reads a file that a unit's script has left.
type Opener interface {
	Open(ctx context.Context, u managed.Unit, file string, follow bool) (io.ReadCloser, error)
}

// Outcome joins the script's verdict and result to the manager's view of u.
func Outcome(ctx context.Context, from Opener, u managed.Unit) (managed.Ending, error) {
	verdict, err := read(ctx, from, u, "end")
	if err != nil {
		return u.Ending, err
	}
	u.Ending = Judge(string(verdict), u.Ending)
	return WithResult(ctx, from, u)
}

// WithResult returns u's ending, with what the task wrote to TASK_RESULT.
func WithResult(ctx context.Context, from Opener, u managed.Unit) (managed.Ending, error) {
	end := u.Ending
	if end.Reason == task.ReasonStartFailed {
		if said, _ := read(ctx, from, u, "stderr"); len(said) > 0 {
			end.Message += ": " + managed.Clip(string(said))
		}
	}
	result, err := read(ctx, from, u, "result")
	end.SetResult(result)
	return end, err
}

// read returns nothing for a file that is missing, and stops once one is too large for a result.
func read(ctx context.Context, from Opener, u managed.Unit, name string) ([]byte, error) {
	file, err := from.Open(ctx, u, name, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, task.MaxResultBytes+1))
}

// Judge finds the last verdict in text. The manager's view stands if there is none, or if the
// manager knows better why the command was cut short.
func Judge(text string, managers managed.Ending) managed.Ending {
	all := regexp.MustCompile(`tasktier-end 1 (own|stopped|timeout|unstarted) (exit|signal) (\d{1,3})\n`).FindAllStringSubmatch(text, -1)
	if all == nil {
		return managers
	}
	verdict := all[len(all)-1]
	n, err := strconv.Atoi(verdict[3])
	if err != nil {
		return managers
	}
	end := managed.Exited(n)
	if verdict[2] == "signal" {
		end = Signalled(n)
	}
	switch verdict[1] {
	case "timeout":
		end = managed.Failed(task.ReasonTimeout, "ran for longer than its timeout")
	case "unstarted":
		end = managed.Failed(task.ReasonStartFailed, "the command could not be started")
	case "stopped":
		end.Imposed = true
	}
	if (end.Imposed && managers.Imposed) || (end.State == task.Fail && managers.Reason == task.ReasonOutOfMemory) {
		return managers
	}
	end.FinishedAt = managers.FinishedAt
	return end
}

// Signalled is the ending of a command that a signal killed.
func Signalled(n int) managed.Ending {
	signal := syscall.Signal(n)
	end := managed.Failed(task.ReasonSignal, fmt.Sprintf("ended by signal %d (%v)", n, signal))
	end.Signal, end.Imposed = n, signal == syscall.SIGTERM || signal == syscall.SIGKILL
	return end
}
