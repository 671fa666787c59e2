package managed

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	// callTimeout bounds a call to the manager, and copyTimeout one that copies output.
	callTimeout = 2 * time.Minute
	copyTimeout = 10 * time.Minute
	// maxCalls is how many attempts may be calling the manager at once, and again copying output.
	maxCalls = 8
)

// Policy is how a leaf uses a cluster manager, whichever that is.
type Policy struct {
	// Limit replaces the cluster's own capacity, in each amount that is not zero.
	Limit                         task.Resources
	QueueTimeout, Poll, LostAfter time.Duration
}

// Config holds a leaf's settings.
type Config struct {
	Policy
	// Kind is tier.kind, for messages.
	Kind string
	// DataDir is data.dir, which the caller has locked. The runner's files are in its "units".
	DataDir string
	// LogLimit is node.log_limit, in bytes.
	LogLimit int64
	Log      *slog.Logger
}

// Runner is a runner.Runner over a Manager. Each attempt has a goroutine, which alone acts on its
// unit; one more lists the units, one measures the cluster, and one tidies up.
type Runner struct {
	config  Config
	manager Manager
	sink    runner.Sink
	files   files

	ctx           context.Context
	cancel        context.CancelFunc
	workers       sync.WaitGroup
	calls, copies chan struct{}
	relist, chore signal

	// mu guards what follows, and each attempt's view. The sink is called under it, which keeps news in order.
	mu       sync.Mutex
	attempts map[string]*attempt
	// listErr and nodesErr are those of the last such calls.
	listErr, nodesErr error
	nodes             []task.Resources
	condition         *leaf.Condition
	chores            chores
}

// signal wakes one goroutine, and never blocks.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New returns a runner over the manager that connect makes for this data directory's owner. A
// manager that does not answer is no error: the leaf takes no work until it does.
func New(c Config, connect func(owner string) (Manager, error), sink runner.Sink) (*Runner, error) {
	files, owner, err := openFiles(c.DataDir)
	if err != nil {
		return nil, err
	}
	manager, err := connect(owner)
	if err != nil {
		return nil, err
	}
	r := &Runner{
		config: c, manager: manager, sink: sink, files: files,
		calls: make(chan struct{}, maxCalls), copies: make(chan struct{}, maxCalls),
		relist: newSignal(), chore: newSignal(), attempts: map[string]*attempt{},
		chores: chores{doomed: map[string]bool{}, released: map[string]bool{}, missing: map[string]time.Time{}},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if watcher, is := manager.(Watcher); is {
		r.workers.Go(func() { watcher.Watch(r.ctx, r.relist.raise) })
	}
	r.measure(5 * time.Second)
	r.workers.Go(r.keepMeasuring)
	r.workers.Go(r.keepListing)
	r.workers.Go(r.keepTidying)
	return r, nil
}

// Traits implements runner.Runner.
func (*Runner) Traits() runner.Traits { return runner.Traits{} }

// Launch implements runner.Runner.
func (r *Runner) Launch(l leaf.Launch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attempts[l.Attempt] == nil {
		r.add(&attempt{Launch: l})
	}
}

// Adopt implements runner.Runner.
func (r *Runner) Adopt(adopt leaf.Adopt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.attempts[adopt.Attempt]
	if a == nil {
		a = &attempt{Launch: adopt.Launch, inherited: true, ran: adopt.Started}
		r.add(a)
	} else if a.told.Phase != 0 {
		r.sink.Observe(a.told)
	}
	a.adopted = true
}

func (r *Runner) add(a *attempt) {
	if r.ctx.Err() != nil {
		return
	}
	a.wake, a.over = newSignal(), make(chan struct{})
	a.view.unit.Name = a.Attempt
	r.attempts[a.Attempt] = a
	delete(r.chores.doomed, a.Attempt)
	delete(r.chores.released, a.Attempt)
	if r.chores.keep != nil {
		r.chores.keep[a.Attempt] = true
	}
	busy, idle := r.chores.busy == a.Attempt, r.chores.idle
	r.workers.Go(func() {
		if busy {
			<-idle
		}
		r.tend(a)
	})
}

// Stop implements runner.Runner.
func (r *Runner) Stop(stop leaf.Stop) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.attempts[stop.Attempt]; a != nil && a.view.stop == nil {
		a.view.stop = &stop
		a.wake.raise()
	}
}

// Renew does nothing, since no attempt here has a lease.
func (*Runner) Renew(leaf.Renew) {}

// Release implements runner.Runner.
func (r *Runner) Release(release leaf.Release) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.release(release.Attempt)
}

func (r *Runner) release(id string) {
	if a := r.attempts[id]; a != nil {
		a.view.released = true
		a.wake.raise()
	}
}

// Remove implements runner.Runner.
func (r *Runner) Remove(remove leaf.Remove) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.release(remove.Attempt)
	r.chores.doomed[remove.Attempt] = true
	r.chore.raise()
}

// Sweep implements runner.Runner.
func (r *Runner) Sweep(sweep leaf.Sweep) {
	r.mu.Lock()
	defer r.mu.Unlock()
	keep := map[string]bool{}
	maps.Copy(keep, sweep.Keep)
	for id, a := range r.attempts {
		if a.adopted {
			keep[id] = true
		} else {
			r.release(id)
		}
		a.adopted = false
	}
	r.chores.keep = keep
	r.chores.swept = true
	r.relist.raise()
}

// Usage measures nothing: the managers have their own ways.
func (*Runner) Usage(context.Context) map[string]runner.Usage { return nil }

// Close implements runner.Runner.
func (r *Runner) Close() error {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.workers.Wait()
	return nil
}

// call runs f once a slot is free.
func (r *Runner) call(slots chan struct{}, timeout time.Duration, f func(context.Context) error) error {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	return f(ctx)
}

// pause waits for d or for wake, which may be nil. It returns false once the runner is closed.
func (r *Runner) pause(d time.Duration, wake signal) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-r.ctx.Done():
	}
	return r.ctx.Err() == nil
}
