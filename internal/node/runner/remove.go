package runner

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/sweep"
)

// removalSlice is how long one directory is worked on before others have their turn.
const removalSlice = 100 * time.Millisecond

// removeDir removes an attempt's directory. One that is large is finished in the background, where
// it waits only for other large ones.
func (r *Runner) removeDir(id string) {
	// A peon may rename an empty one for its next task at any moment, so only a full one may be entered.
	dir := r.layout.Task(id)
	if err := syscall.Rmdir(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
		return
	}
	report := func(err error) {
		if err != nil && r.ctx.Err() == nil {
			r.log.Warn("cannot remove an attempt's files", "attempt", id, "error", err)
		}
	}
	ctx, cancel := context.WithTimeout(r.ctx, removalSlice)
	defer cancel()
	if err := sweep.Tree(ctx, dir); !errors.Is(err, context.DeadlineExceeded) {
		report(err)
		return
	}
	r.workers.Go(func() {
		r.largeRemoval.Lock()
		defer r.largeRemoval.Unlock()
		report(sweep.Tree(r.ctx, dir))
	})
}
