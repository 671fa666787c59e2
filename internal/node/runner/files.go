package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/cache"
	"github.com/tasktier/tasktier/internal/node/peon/output"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const followEvery = 25 * time.Millisecond

// files knows which attempts have left something on disk, so that removing the rest costs nothing.
type files struct {
	kept map[string]bool
	// doomed is those to remove, each as soon as the runner no longer holds the attempt.
	doomed map[string]bool
	// pins has the cache entries that an earlier master kept for each attempt.
	pins map[string][]*cache.Entry
	// stale names what an earlier master had staged. One of its peons may yet take some, until all are settled.
	stale []string
	// owed has, for each store, the attempts whose logs are to go there. owedBefore is those that an earlier master left.
	owed       map[string][]owedLogs
	owedBefore []string
}

// makeDirs lets any user pass through to a name that it knows, but list nothing, and reach no peon.
func (r *Runner) makeDirs() error {
	for _, dir := range []string{string(r.layout), r.layout.Tasks(), r.layout.Files(), r.layout.Staging(), r.layout.Containers()} {
		if err := os.Mkdir(dir, 0o711); err == nil {
			_ = os.Chmod(dir, 0o711) // whatever the umask
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return os.MkdirAll(r.layout.Peons(), 0o700)
}

func (r *Runner) openFiles() error {
	if err := os.MkdirAll(r.config.DataDir, 0o700); err != nil {
		return err
	}
	if err := r.makeDirs(); err != nil {
		return err
	}
	if err := r.account.admit(r.config.DataDir); err != nil {
		return err
	}
	r.files = files{kept: map[string]bool{}, doomed: map[string]bool{}, pins: map[string][]*cache.Entry{}, owed: map[string][]owedLogs{}}
	if err := r.openCache(); err != nil {
		return err
	}
	dirs, err := os.ReadDir(r.layout.Tasks())
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		r.files.kept[dir.Name()] = true
	}
	outputs, err := os.ReadDir(r.layout.Files())
	for _, file := range outputs {
		switch id := strings.TrimSuffix(file.Name(), filepath.Ext(file.Name())); {
		case task.CheckName("attempt", id) != nil:
		case file.Name() == id+"."+pinsSuffix:
			r.repin(id) // It is no sign that the attempt started.
		case file.Name() == id+"."+owedSuffix:
			r.files.owedBefore = append(r.files.owedBefore, id)
		default:
			r.files.kept[id] = true
		}
	}
	return err
}

// Remove implements runner.Runner.
func (r *Runner) Remove(remove leaf.Remove) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.attempts[remove.Attempt]; a != nil && a.phase == leaf.Ended {
		r.forget(a)
	}
	if r.files.kept[remove.Attempt] {
		r.files.doomed[remove.Attempt] = true
		r.wakeChores()
	}
}

func (r *Runner) wakeChores() {
	select {
	case r.chores <- struct{}{}:
	default:
	}
}

// doChores removes files, off the loop: a task's directory may be of any size.
func (r *Runner) doChores() {
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.chores:
		}
		for _, id := range r.takeDoomed() {
			if r.ctx.Err() != nil {
				return
			}
			r.removeFiles(id)
		}
	}
}

func (r *Runner) takeDoomed() (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clearDoubt()
	for id := range r.files.doomed {
		if r.adoption.unsettled == 0 && r.attempts[id] == nil {
			ids = append(ids, id)
			delete(r.files.doomed, id)
			delete(r.files.kept, id)
		}
	}
	return ids
}

func (r *Runner) removeFiles(id string) {
	for _, suffix := range []string{protocol.Stdout, protocol.Stderr, protocol.Inputs, protocol.Upstream, protocol.Peers, owedSuffix} {
		_ = syscall.Unlink(r.layout.File(id, suffix))
	}
	r.removeDir(id)
}

// Logs implements runner.Runner.
func (r *Runner) Logs(ctx context.Context, id string, stream runner.Stream, follow bool, w io.Writer) error {
	if err := task.CheckName("attempt", id); err != nil {
		return err
	}
	if stream != runner.Stdout && stream != runner.Stderr {
		return fmt.Errorf("%q is not a stream; ask for stdout or stderr", stream)
	}
	var reader *output.Reader
	for {
		// Asked before the read, so that the last read comes after the last write.
		over := r.whileLive(id)
		if reader == nil {
			file, err := os.Open(r.layout.File(id, string(stream)))
			if err == nil {
				defer file.Close()
				reader = output.NewReader(file)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if reader != nil {
			if err := reader.CatchUp(w); err != nil {
				return fmt.Errorf("%s of %s: %w", stream, id, err)
			}
		}
		if !follow || over == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-r.ctx.Done():
			return errStopping
		case <-over:
		case <-time.After(followEvery):
		}
	}
}

// whileLive returns a channel that closes when the attempt ends, or nil if it is not live.
func (r *Runner) whileLive(id string) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.attempts[id]; a != nil && a.phase != leaf.Ended {
		return a.over
	}
	return nil
}
