package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/tasktier/tasktier/internal/archive"
	index "github.com/tasktier/tasktier/internal/core/coordinator/files"
	"github.com/tasktier/tasktier/internal/node/relay"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// setupSuffix ends the id of an inner attempt that runs a set-up.
const setupSuffix = ".setup"

// fileSteps returns the steps that give a launch its set-up and its files.
func fileSteps(l *leaf.Launch) (steps []step) {
	if len(l.Setup) > 0 {
		steps = append(steps, setUp)
	}
	if len(l.Files) > 0 || l.Filing.Receive {
		steps = append(steps, stageFiles)
	}
	return steps
}

// bringsFiles reports whether the task's directory, or its set-up's, is not empty at first.
func (p *preparation) bringsFiles() bool { return len(fileSteps(&p.Launch)) > 0 }

// fileOwner is who the task runs as, if that is not the daemon's user.
func (p *preparation) fileOwner() *archive.Owner {
	if c := p.container; c != nil && c.Owner != nil {
		return &archive.Owner{UID: c.Owner.UID, GID: c.Owner.GID}
	}
	a := p.runner.account
	if a.uid < 0 {
		return nil
	}
	return &archive.Owner{UID: int(a.uid), GID: int(a.gid)}
}

// stageFiles fills the attempt's directory with copies of its own.
func stageFiles(ctx context.Context, p *preparation) error {
	p.staged = true
	root, err := p.stage(ctx, p.Attempt, p.Files)
	if err != nil {
		return err
	}
	defer root.Close()
	for page := (index.ReceivedPage{}); p.Filing.Receive; {
		route := fmt.Sprintf("received/%s?from=%d", p.Env["TASK_ID"], page.Next)
		err = p.persist(ctx, func() (err error) {
			page, err = relay.Call[index.ReceivedPage](ctx, p.runner.relay, http.MethodGet, p.Filing.Store, route, nil)
			return err
		})
		if err != nil {
			return fmt.Errorf("receive: %w", err)
		}
		for _, made := range page.Outputs {
			p.say("receives the outputs of the stage %s", made.Stage)
			folder := fmt.Sprintf("in/%s/%d", made.Stage, made.Index)
			if err := p.place(ctx, root, task.File{Digest: made.Digest, Path: folder, Unpack: true}); err != nil {
				return fmt.Errorf("receive: %s: %w", folder, err)
			}
		}
		if page.Next == 0 {
			break
		}
	}
	return nil
}

// stage makes the directory that a peon will give to the attempt of this id, with these files in it.
func (p *preparation) stage(ctx context.Context, id string, files []task.File) (*os.Root, error) {
	dir := p.runner.layout.Staged(id)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, refusal{err}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, refusal{err}
	}
	for i, file := range files {
		p.say("gets its files")
		if err := p.place(ctx, root, file); err != nil {
			return nil, errors.Join(fmt.Errorf("files[%d]: %w", i, err), root.Close())
		}
	}
	return root, nil
}

func (p *preparation) persist(ctx context.Context, try func() error) error {
	if p.runner.relay == nil || p.Filing.Store == "" {
		return errors.New("the task's coordinator has no file store")
	}
	return relay.Persist(ctx, func(err error) { p.say("waits for its files: %v", err) }, try)
}

func (p *preparation) place(ctx context.Context, root *os.Root, wanted task.File) error {
	var file *relay.File
	err := p.persist(ctx, func() (err error) {
		file, err = p.runner.relay.Open(ctx, p.Filing.Store, wanted.Digest)
		return err
	})
	if _, ofTheNode := errors.AsType[syscall.Errno](err); ofTheNode {
		return refusal{err}
	} else if err != nil {
		return err
	}
	defer file.Close()
	options := archive.Options{Limit: p.Filing.MaxBytes, Owner: p.fileOwner()}
	if !wanted.Unpack {
		return archive.Place(ctx, file.File, file.Size, root, wanted.Path, options)
	}
	options.Under = path.Clean(wanted.Path)
	_, err = archive.Unpack(ctx, file, root, options)
	return err
}

// setupFailure is the end of a set-up that did not succeed. Its output is by then that of attempt.
type setupFailure struct{ attempt, message string }

func (f setupFailure) Error() string { return "its set-up failed: " + f.message }

// setUp gives the attempt TASK_SETUP. Of those that need the same, one runs the command while the rest wait.
func setUp(ctx context.Context, p *preparation) error {
	r := p.runner
	// The path that the set-up wrote into its scripts holds only for one image, and its files only for one user.
	identity, err := json.Marshal(struct {
		Owner, Store, Image string
		UID                 int64
		Files               []task.File
		Setup               []string
	}{p.Owner, p.Filing.Store, cmp.Or(p.imageDigest, p.Image), r.account.uid, p.setupFiles(), p.Setup})
	if err != nil {
		return err
	}
	p.say("waits for another task to run its set-up")
	entry, err := r.cache.Get(ctx, fmt.Sprintf("setup/%x", sha256.Sum256(identity)), p.runSetup)
	if failure, failed := errors.AsType[setupFailure](err); failed {
		for _, stream := range logStreams {
			_ = os.Link(r.layout.File(failure.attempt, stream), r.layout.File(p.Attempt, stream)) // It may have printed nothing.
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.files.kept[p.Attempt] = true
	}
	if err != nil {
		return err
	}
	p.useSetup(entry.Dir)
	return p.keep(entry)
}

func (p *preparation) setupFiles() []task.File {
	return slices.DeleteFunc(slices.Clone(p.Files), func(f task.File) bool { return f.AfterSetup })
}

func (p *preparation) useSetup(entry string) {
	p.setupDir = entry + "/setup"
	p.env = append(slices.Clip(p.env), "TASK_SETUP="+p.setupDir)
}

// runSetup fills a cache entry. The command runs under a peon, in the attempt's room and with its limits.
func (p *preparation) runSetup(ctx context.Context, entry string) error {
	r := p.runner
	r.mu.Lock()
	inner := *p
	r.mu.Unlock()
	inner.cancel, inner.staged = nil, true
	inner.useSetup(entry)
	err := os.Mkdir(inner.setupDir, 0o700)
	if owner := p.fileOwner(); err == nil && owner != nil {
		err = os.Chown(inner.setupDir, owner.UID, owner.GID)
	}
	if err != nil {
		return refusal{err}
	}
	id := "s" + rand.Text() + setupSuffix
	root, err := p.stage(ctx, id, p.setupFiles())
	if err != nil {
		r.discardStaged(id)
		return err
	}
	_ = root.Close()
	p.say("runs its set-up")
	inner.Launch = leaf.Launch{
		Attempt: id, Command: p.Setup, Env: p.Env, Image: p.Image, Resources: p.Resources, Timeout: p.Timeout, KillGrace: p.KillGrace,
	}
	phase, run := r.runInner(ctx, &inner)
	defer r.Remove(leaf.Remove{Attempt: id})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case phase != leaf.Ended || run.Reason == task.ReasonLost || run.Reason == task.ReasonDeadhand:
		return refusal{errors.New("could not run the set-up: " + run.Message)}
	case run.State == task.Success:
		return nil
	case r.diskIsFull():
		return fmt.Errorf("the set-up %s: %w", run.Message, syscall.ENOSPC)
	}
	for _, stream := range logStreams {
		_ = os.Rename(r.layout.File(id, stream), r.layout.File(p.Attempt, stream)) // It may have printed nothing.
	}
	return setupFailure{p.Attempt, run.Message}
}

func (r *Runner) diskIsFull() bool {
	var disk syscall.Statfs_t
	return syscall.Statfs(r.config.DataDir, &disk) == nil && diskFull(&disk, false)
}

// runInner runs an attempt that no core knows of, and returns once no process of it is left, or the runner has closed.
func (r *Runner) runInner(ctx context.Context, p *preparation) (leaf.Phase, task.Run) {
	r.mu.Lock()
	a := r.add(p.Launch)
	a.preparation, a.inner, r.files.kept[a.Attempt] = p, true, true
	r.enqueue(a)
	r.mu.Unlock()
	defer context.AfterFunc(ctx, func() { r.Stop(leaf.Stop{Attempt: p.Attempt, Reason: task.ReasonTerminated}) })()
	select {
	case <-a.over:
	case <-r.ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return a.phase, a.run
}

// stopIfSetup ends a set-up that an earlier master began. Its entry was never marked whole, so it starts again.
func stopIfSetup(a *attempt) {
	if strings.HasSuffix(a.Attempt, setupSuffix) {
		a.stop = &leaf.Stop{Attempt: a.Attempt, Reason: task.ReasonTerminated}
	}
}
