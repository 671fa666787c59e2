package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/cache"
	"github.com/tasktier/tasktier/internal/node/relay"
	"github.com/tasktier/tasktier/internal/node/sweep"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	// quietPreparation is how long an attempt may prepare before anyone is told. Most find all they need
	// in the cache, and a report would cost more than the work.
	quietPreparation = 100 * time.Millisecond
	// pinsSuffix is of the file that lists the keys of an attempt's cache entries, for the next master.
	pinsSuffix = "pins"
)

// step is one thing that an attempt needs before a peon can start it. It runs off the runner's lock, and
// returns soon after ctx ends, leaving no process. Its error makes the attempt start_failed, unless it is a
// refusal or a full disk. A master that is restarted begins again from the first step.
type step func(ctx context.Context, p *preparation) error

// stepsFor returns what must be done for a launch, in order. With nothing, it goes straight to a peon.
func (r *Runner) stepsFor(l *leaf.Launch) (steps []step) {
	if l.Image != "" && r.containers.host != nil {
		steps = append(steps, r.pullImage)
	}
	return append(steps, fileSteps(l)...)
}

// refusal is a step's error for which the task is not to blame. It goes elsewhere, at no cost.
type refusal struct{ error }

// preparation is what an attempt's steps share. They own its fields until the last has returned.
type preparation struct {
	leaf.Launch
	runner  *Runner
	attempt *attempt
	// env is added to the task's variables, as NAME=value.
	env []string
	// staged means that the attempt's directory has been made, for its peon to move into place.
	staged bool
	// setupDir is TASK_SETUP, if there is one. imageDigest is what Image stands for, if it is run in.
	setupDir, imageDigest string
	kept                  []*cache.Entry
	// container is nil for a task that runs on the host.
	container *containerPlan

	// The rest is under the runner's lock. cancel is nil once the steps have returned.
	cancel  context.CancelFunc
	message string
}

func (a *attempt) preparing() bool { return a.preparation != nil && a.preparation.cancel != nil }

// prepare runs an attempt's steps, if it has any, and then has it started.
func (r *Runner) prepare(a *attempt) {
	steps := r.stepsFor(&a.Launch)
	if len(steps) == 0 {
		r.prepared(a)
		return
	}
	ctx, cancel := context.WithCancel(r.ctx)
	p := &preparation{Launch: a.Launch, runner: r, attempt: a, cancel: cancel}
	a.preparation = p
	r.workers.Go(func() {
		defer cancel()
		defer time.AfterFunc(quietPreparation, p.show).Stop()
		var err error
		for i := 0; i < len(steps) && err == nil; i++ {
			if err = ctx.Err(); err == nil {
				err = steps[i](ctx, p)
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		p.cancel, a.pins = nil, append(a.pins, p.kept...)
		r.concludePreparation(a, err)
	})
}

// prepared takes an attempt that has all it needs.
func (r *Runner) prepared(a *attempt) {
	if !r.hold(a) {
		r.enqueue(a)
	}
}

func (r *Runner) concludePreparation(a *attempt, err error) {
	_, refused := errors.AsType[refusal](err)
	switch {
	case r.closed:
	case a.stop != nil:
		r.end(a, task.Run{State: task.Fail, Reason: a.stop.Reason, Message: a.stop.Message, FinishedAt: time.Now()})
	case refused || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		r.decline(a, leaf.Refused, task.ReasonInsufficientResources, clipMessage(err.Error()))
	case err != nil:
		r.end(a, task.Run{State: task.Fail, Reason: task.ReasonStartFailed, Message: clipMessage(err.Error()), FinishedAt: time.Now()})
	default:
		r.prepared(a)
	}
}

// clipMessage bounds text that holds a user's names or a server's words.
func clipMessage(text string) string { return strings.ToValidUTF8(text[:min(len(text), 1024)], "?") }

// say tells users what the attempt is doing, such as "fetches its files". Each change is reported up the tree.
func (p *preparation) say(format string, args ...any) {
	r, message := p.runner, clipMessage(fmt.Sprintf(format, args...))
	r.mu.Lock()
	defer r.mu.Unlock()
	if changed := message != p.message; changed {
		if p.message = message; p.attempt.phase == leaf.Preparing {
			p.observe()
		}
	}
}

func (p *preparation) show() {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	p.observe()
}

func (p *preparation) observe() {
	if a := p.attempt; a.preparing() {
		a.phase, a.run = leaf.Preparing, task.Run{Message: p.message}
		p.runner.observe(a)
	}
}

// keep takes over the pins of cache entries, and holds them until the attempt ends, through restarts of the master.
func (p *preparation) keep(entries ...*cache.Entry) error {
	p.kept = append(p.kept, entries...)
	var keys []string
	for _, e := range p.kept {
		keys = append(keys, e.Key)
	}
	return os.WriteFile(p.runner.layout.File(p.Attempt, pinsSuffix), []byte(strings.Join(keys, "\x00")), 0o600)
}

// repin pins what an earlier master kept for an attempt.
func (r *Runner) repin(id string) {
	keys, _ := os.ReadFile(r.layout.File(id, pinsSuffix)) // Without it the entries may go sooner, and no more.
	r.files.pins[id] = nil
	for key := range strings.SplitSeq(string(keys), "\x00") {
		if entry := r.cache.Pin(key); entry != nil {
			r.files.pins[id] = append(r.files.pins[id], entry)
		}
	}
}

// unpin lets go of the cache entries of an attempt that no longer runs.
func (r *Runner) unpin(id string, pins []*cache.Entry) {
	inherited, listed := r.files.pins[id]
	if pins = append(pins, inherited...); listed || len(pins) > 0 {
		delete(r.files.pins, id)
		_ = syscall.Unlink(r.layout.File(id, pinsSuffix))
	}
	for _, entry := range pins {
		entry.Release()
	}
}

// unprepare gives back what was got for an attempt that is over.
func (r *Runner) unprepare(a *attempt) {
	r.discardBundle(a.Attempt)
	r.unpin(a.Attempt, a.pins)
	if a.pins = nil; a.preparation != nil && a.preparation.staged {
		r.discardStaged(a.Attempt)
	}
}

// discardStaged removes a staged directory, if no peon has taken it. The name is free at once.
func (r *Runner) discardStaged(id string) { r.discard(r.layout.Staged(id)) }

// discard removes a directory of the runner's, which may be of any size.
func (r *Runner) discard(dir string) {
	aside := r.layout.Staged("~" + rand.Text())
	if os.Rename(dir, aside) == nil {
		r.workers.Go(func() { _ = sweep.Tree(r.ctx, aside) }) // The next master tries again.
	}
}

// openCache opens the cache, and clears away what an earlier master had staged.
func (r *Runner) openCache() (err error) {
	if r.cache, err = cache.Open(r.config.DataDir+"/cache", r.config.CacheLimit); err != nil {
		return err
	}
	if r.config.Way != nil {
		r.relay = relay.New(r.cache, r.config.Way)
	}
	staged, err := os.ReadDir(r.layout.Staging())
	for _, dir := range staged {
		r.files.stale = append(r.files.stale, dir.Name())
	}
	return err
}

func (r *Runner) discardStale() {
	for _, name := range r.files.stale {
		r.discardStaged(name)
	}
	r.files.stale = nil
	r.discardStaleBundles()
}

// LimitCache changes cache.limit.
func (r *Runner) LimitCache(bytes int64) { r.cache.SetLimit(bytes) }
