// Package program runs a cluster manager's or an operator's programs: with no shell, for a bounded
// time, and with none of the daemon's settings in their environment.
package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// maxOutput bounds what Output returns: room for a listing of a million units.
const maxOutput = 128 << 20

// Call is one run of a program.
type Call struct {
	Path  string
	Args  []string
	Env   []string
	Stdin []byte
	// Timeout is when the program and its process group are killed.
	Timeout time.Duration
}

// Error is a program that failed.
type Error struct {
	// Started is false if it could not be run at all.
	Started bool
	// Code is its exit code, or -1.
	Code int
	// Said is the beginning of its standard error.
	Said string
	text string
}

func (e *Error) Error() string { return e.text }

// ExitCode returns that of the program that caused err, or -1.
func ExitCode(err error) int {
	if failure, is := errors.AsType[*Error](err); is {
		return failure.Code
	}
	return -1
}

// Environ returns the daemon's environment without its settings, which hold its token.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TASKTIER_") })
}

// Output runs the program and returns what it printed. Its errors are *Error.
func (c Call) Output(ctx context.Context) (string, error) {
	out := head{limit: maxOutput}
	err := c.Run(ctx, &out)
	if err == nil && out.cut {
		err = &Error{Started: true, Code: -1, text: filepath.Base(c.Path) + " printed more than 128 MiB"}
	}
	return string(out.kept), err
}

// Run runs the program with its output going to stdout. Its errors are *Error.
func (c Call) Run(ctx context.Context, stdout io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	said := head{limit: 2 << 10}
	cmd := exec.CommandContext(ctx, c.Path, c.Args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = c.Env, stdout, &said
	if c.Stdin != nil {
		cmd.Stdin = bytes.NewReader(c.Stdin)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A program may leave a child that holds its output open.
	cmd.WaitDelay = 5 * time.Second
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errors.New("killed for taking too long")
	}
	failure := &Error{Started: cmd.Process != nil, Code: cmd.ProcessState.ExitCode(), Said: strings.TrimSpace(string(said.kept))}
	failure.text = strings.TrimSuffix(fmt.Sprintf("%s: %v: %s", filepath.Base(c.Path), err, failure.Said), ": ")
	return failure
}

// Open runs the program as its output is read. A failure shows as an error of Read.
func (c Call) Open(ctx context.Context) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	from, to := io.Pipe()
	go func() { to.CloseWithError(c.Run(ctx, to)) }()
	return stream{from, cancel}
}

type stream struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (s stream) Close() error {
	s.cancel()
	return s.PipeReader.Close()
}

// head keeps the beginning of what is written to it.
type head struct {
	kept  []byte
	limit int
	cut   bool
}

func (h *head) Write(p []byte) (int, error) {
	room := min(h.limit-len(h.kept), len(p))
	h.kept, h.cut = append(h.kept, p[:room]...), h.cut || room < len(p)
	return len(p), nil
}
