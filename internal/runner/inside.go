package runner

import (
	"context"
	"errors"
	"io"

	"github.com/tasktier/tasktier/task"
)

// Inside is a Runner that lets callers into its attempts. Its errors are fit for users.
type Inside interface {
	// Exec starts a command beside a running attempt. One that cannot be started is a *task.FieldError.
	Exec(ctx context.Context, attempt string, command Command) (Session, error)
	// Input takes the standard input of a running attempt, which only one caller ever gets. Closing
	// the session before EndInput ends the attempt.
	Input(ctx context.Context, attempt string) (Session, error)
	// Pack writes a tar of a path in the attempt's directory, under the path's last name.
	Pack(attempt, path string, w io.Writer) error
	// List describes a folder in the attempt's directory.
	List(attempt, path string) (task.Listing, error)
}

// ErrEnded is the error of entering an attempt that has ended, or is ending.
var ErrEnded = errors.New("the task has ended")

// Command is one to run beside an attempt.
type Command struct {
	Args       []string
	Stdin, TTY bool
	// Term, Rows and Cols describe the terminal, and may be zero.
	Term       string
	Rows, Cols uint16
}

// Session is a way to a process. One goroutine may write, end the input and resize, while another waits.
type Session interface {
	// Write blocks until the process has room. It fails once the process takes no more.
	io.Writer
	EndInput()
	Resize(rows, cols uint16)
	// Wait copies a command's output until it has ended. For an attempt's input it returns once no more is taken.
	Wait(stdout, stderr io.Writer) (Exit, error)
	// Close ends the command, and has the other calls return. It may be repeated.
	Close()
}

// Exit is how a command ended: by Signal or, if that is 0, with Code.
type Exit struct{ Code, Signal int }
