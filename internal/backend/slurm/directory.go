package slurm

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/internal/node/sweep"
	"github.com/tasktier/tasktier/task"
)

// A job runs its script only if it is the first to make the gate, a symbolic link, which is atomic
// on NFS too. So a job that is requeued, submitted twice or withdrawn runs nothing.
const (
	gateFile      = "gate"
	gateStarted   = "started"
	gateWithdrawn = "withdrawn"
)

func (m *Manager) path(names ...string) string {
	return filepath.Join(append([]string{m.root}, names...)...)
}

func (m *Manager) prepare(w managed.Work) error {
	if err := os.MkdirAll(m.path(w.Attempt), 0o700); err != nil {
		return err
	}
	draft := m.path(w.Attempt, "script.new")
	if err := os.WriteFile(draft, script.Render(w, script.Options{Before: "rm -f script; tt_all=$PPID"}), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, m.path(w.Attempt, "script"))
}

// closeGate reports whether the job's script never ran and now never will.
func (m *Manager) closeGate(name string) (bool, error) {
	if _, err := os.Stat(m.root); err != nil {
		return false, err // the file system may not be mounted
	}
	// A directory that is missing was never made, or went with a withdrawal.
	gate := m.path(name, gateFile)
	if err := os.Symlink(gateWithdrawn, gate); !errors.Is(err, fs.ErrExist) {
		missing := errors.Is(err, fs.ErrNotExist)
		return err == nil || missing, unlessMissing(err)
	}
	by, err := os.Readlink(gate)
	return by == gateWithdrawn, err
}

// fromDirectory gives a job the state that its files show.
func (m *Manager) fromDirectory(u managed.Unit) managed.Unit {
	switch by, _ := os.Readlink(m.path(u.Name, gateFile)); by {
	case gateWithdrawn:
		u.State = managed.Withdrawn
	case gateStarted:
		u.State = managed.Running
		if end, err := os.Lstat(m.path(u.Name, "end")); err == nil && end.Size() > 0 {
			u.State, u.Ending = managed.Ended, managed.Failed(task.ReasonLost, "it ended in another cluster of the federation")
		}
	default:
		u.State, u.Message = managed.Queued, "another cluster of the federation has it"
	}
	return u
}

// Outcome reads the verdict and the result.
func (m *Manager) Outcome(ctx context.Context, u managed.Unit) (managed.Ending, error) {
	switch by, _ := os.Readlink(m.path(u.Name, gateFile)); {
	case by == gateWithdrawn:
		end := managed.Imposed(task.ReasonPreempted, "it was withdrawn before it started")
		end.Withdrawn = true
		return end, nil
	case by == "" && (u.Ending.Reason == task.ReasonExitCode || u.Ending.Reason == task.ReasonSignal):
		// Trying to make the gate gets past what NFS has cached.
		if closed, _ := m.closeGate(u.Name); closed {
			return managed.Imposed(task.ReasonNodeFault, "the job failed before its script ran; is slurm.dir mounted on every node?"), nil
		}
	}
	return script.Outcome(ctx, m, u)
}

// Open opens a plain file alone, since the task may have put a link or a FIFO in its place.
func (m *Manager) Open(_ context.Context, u managed.Unit, name string, _ bool) (io.ReadCloser, error) {
	file, err := os.OpenFile(m.path(u.Name, name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fs.ErrNotExist
	}
	return file, nil
}

// clear removes what has been copied or is secret.
func (m *Manager) clear(name string) error {
	var errs []error
	for _, file := range []string{"script", "launch", "stdout", "stderr"} {
		errs = append(errs, sweep.Tree(context.Background(), m.path(name, file)))
	}
	return errors.Join(errs...)
}

// Remove removes a job's directory, without which it cannot start.
func (m *Manager) Remove(name string) error { return sweep.Tree(context.Background(), m.path(name)) }

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
