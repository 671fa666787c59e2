package managed

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/output"
	"github.com/tasktier/tasktier/internal/runner"
)

// Logs reads from the manager while the attempt lives, and from the copy in the data directory afterwards.
func (r *Runner) Logs(ctx context.Context, id string, stream runner.Stream, follow bool, w io.Writer) error {
	r.mu.Lock()
	a := r.attempts[id]
	r.mu.Unlock()
	out := &counter{Writer: w}
	for a != nil && !closed(a.over) {
		err := r.copyLive(ctx, r.look(a).unit, stream, follow, out)
		switch {
		case out.err != nil:
			return out.err
		case closed(a.over):
			continue
		case !follow:
			return err
		}
		// A follower rides out an outage, as its task does.
		select {
		case <-a.over:
		case <-time.After(r.config.Poll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := r.ctx.Err(); err != nil {
		return err
	}
	file, err := os.Open(r.files.path(id, string(stream)))
	if err != nil {
		return unlessMissing(err)
	}
	defer file.Close()
	kept := output.NewReader(file)
	kept.Resume(out.n)
	return kept.CatchUp(w)
}

// copyLive copies what out has not had yet.
func (r *Runner) copyLive(ctx context.Context, u Unit, stream runner.Stream, follow bool, out *counter) error {
	if u.State < Running || u.State == Withdrawn {
		return nil
	}
	from, err := r.manager.Open(ctx, u, string(stream), follow)
	if err != nil {
		return unlessMissing(err)
	}
	defer from.Close()
	if seeker, is := from.(io.Seeker); is {
		_, err = seeker.Seek(out.n, io.SeekStart)
	} else if _, err = io.CopyN(io.Discard, from, out.n); errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		_, err = io.Copy(out, from)
	}
	return err
}

// saveEarly starts to copy the output of a unit that is dying, since its node may not keep it.
func (r *Runner) saveEarly(a *attempt, u Unit) {
	if a.saving != nil {
		return
	}
	saving := make(chan error, 1)
	a.saving = saving
	r.workers.Go(func() {
		ctx, cancel := context.WithTimeout(r.ctx, a.KillGrace+time.Minute)
		defer cancel()
		saving <- r.copyStreams(ctx, u, true)
	})
}

// save copies an ended unit's output into the data directory.
func (r *Runner) save(a *attempt, u Unit) error {
	if saving := a.saving; saving != nil {
		if a.saving = nil; <-saving == nil {
			return nil
		}
	}
	return r.call(r.copies, copyTimeout, func(ctx context.Context) error { return r.copyStreams(ctx, u, false) })
}

func (r *Runner) copyStreams(ctx context.Context, u Unit, follow bool) error {
	if err := os.MkdirAll(r.files.path(u.Name), 0o700); err != nil {
		return err
	}
	return errors.Join(r.copyStream(ctx, u, runner.Stdout, follow), r.copyStream(ctx, u, runner.Stderr, follow))
}

// copyStream leaves an earlier copy alone unless there is output to replace it.
func (r *Runner) copyStream(ctx context.Context, u Unit, stream runner.Stream, follow bool) error {
	from, err := r.manager.Open(ctx, u, string(stream), follow)
	if err != nil {
		return unlessMissing(err)
	}
	defer from.Close()
	to := output.NewWriter(r.files.path(u.Name, string(stream)), r.config.LogLimit)
	if file, is := from.(*os.File); is {
		// Only the tail would be kept, so the rest of a large file is not read.
		if info, err := file.Stat(); err == nil && info.Size() > r.config.LogLimit {
			skipped, _ := file.Seek(info.Size()-r.config.LogLimit, io.SeekStart)
			to.Resume(skipped)
		}
	}
	_, err = io.Copy(ring{to}, from)
	to.Close()
	return errors.Join(err, to.Err)
}

type ring struct{ *output.Writer }

func (r ring) Write(p []byte) (int, error) {
	r.Add(p)
	return len(p), nil
}

// counter remembers how much its writer took, and whether it failed.
type counter struct {
	io.Writer
	n   int64
	err error
}

func (c *counter) Write(p []byte) (n int, err error) {
	n, c.err = c.Writer.Write(p)
	c.n += int64(n)
	return n, c.err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func closed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
