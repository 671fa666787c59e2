// Package runner runs a node's attempts as processes, each under a peon. It owns the pool of peons,
// their adoption by a new master, the cleaning up after dead ones, ports, health checks, and the
// attempts' files.
//
// A peon holds one attempt from its launch until its Release, so the record in the peon's directory
// is the attempt's only record, and a task costs no file of its own.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tasktier/tasktier/internal/node/cache"
	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/relay"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

var errStopping = errors.New("the node master is stopping")

// Runner is the runner.Runner of tier.kind=node.
type Runner struct {
	config  Config
	log     *slog.Logger
	sink    runner.Sink
	layout  protocol.Layout
	boot    string
	account account
	setup   protocol.Setup
	cache   *cache.Cache
	relay   *relay.Relay

	containers containers

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// chores wakes the goroutine that removes files.
	chores chan struct{}
	// largeRemoval is held while a large directory is removed.
	largeRemoval sync.Mutex

	// mu guards what follows, and every attempt and peon. Observations are made under it, which keeps them in order.
	mu       sync.Mutex
	closed   bool
	attempts map[string]*attempt
	pool     pool
	adoption adoption
	files    files
	// condition is the last that was sent.
	condition leaf.Condition
}

// attempt is one that is waiting for a peon, is live, or has ended and is not yet released.
type attempt struct {
	leaf.Launch
	// claimed means that a core has named it, so that it may be observed. adopted means that one has
	// since the last Sweep, and stray that a Sweep has passed and none ever did.
	claimed, adopted, stray bool
	// inherited means that an earlier master launched it.
	inherited bool
	// ran means that a core or a peon has said that it started.
	ran bool
	// unrecorded means that it is lost, and that no record would tell the next master so.
	unrecorded bool
	relaunches int

	peon *peon
	// phase is 0 until there is something to observe.
	phase leaf.Phase
	run   task.Run
	// over is closed once it will write no more output.
	over chan struct{}

	stop *leaf.Stop
	// overdueAt, unless zero, is when a peon that works would have obeyed stop.
	overdueAt time.Time
	ports     []port
	// hold and rankPorts are what a rank reported when it was ready.
	hold      *tier.Hold
	rankPorts []port
	health    healthState
	// preparation is nil if it needed none. pins are the cache entries that it uses while it runs.
	preparation *preparation
	pins        []*cache.Entry
	// inner means that it runs another's set-up, and that no core will hear of it.
	inner bool
	// handover is set once its outputs are being stored, and logsOwed once its logs are in line for the archive.
	handover *handover
	logsOwed bool
}

// New adopts the peons that an earlier master left in the data directory, and starts none yet.
func New(config Config, sink runner.Sink) (*Runner, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	r := &Runner{
		config: config, log: config.Log, sink: sink, layout: protocol.LayoutOf(config.DataDir), boot: proc.BootID(),
		chores: make(chan struct{}, 1), attempts: map[string]*attempt{}, pool: pool{all: map[*peon]bool{}, served: map[string]int{}},
	}
	if r.account, err = findAccount(config.User); err != nil {
		return nil, err
	}
	if err := r.checkDeadhandHost(); err != nil {
		return nil, err
	}
	found, err := r.findPeons()
	if err != nil {
		return nil, err
	}
	if err := r.openFiles(); err != nil {
		return nil, fmt.Errorf("data.dir: %w", err)
	}
	if err := r.openContainers(); err != nil {
		return nil, fmt.Errorf("data.dir: %w", err)
	}
	r.setup = protocol.Setup{
		DeadhandNS: int64(config.DeadhandTimeout), LogLimit: config.LogLimit,
		UID: r.account.uid, GID: r.account.gid, Groups: r.account.groups, Cgroups: r.findCgroups(),
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.measure()
	r.resumeLogs()
	r.adoptPeons(found)
	r.workers.Go(r.doChores)
	r.workers.Go(r.watch)
	return r, nil
}

// Traits implements runner.Runner.
func (r *Runner) Traits() runner.Traits {
	return runner.Traits{Leases: true, Ports: true, Instant: true, NoImages: r.containers.refuses}
}

// Launch implements runner.Runner.
func (r *Runner) Launch(l leaf.Launch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.attempts[l.Attempt] != nil {
		return
	}
	a := r.add(l)
	a.claimed = true
	delete(r.files.doomed, l.Attempt)
	if r.condition.Fault != "" {
		r.decline(a, leaf.Faulted, task.ReasonNodeFault, r.condition.Fault)
	} else if err := r.pickPorts(a); err != nil {
		reason := task.ReasonInsufficientResources
		if len(a.Ports) > r.config.LastPort-r.config.FirstPort+1 {
			reason = task.ReasonUnsatisfiable
		}
		r.decline(a, leaf.Refused, reason, err.Error())
	} else {
		r.prepare(a)
	}
}

// Stop implements runner.Runner.
func (r *Runner) Stop(s leaf.Stop) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.attempts[s.Attempt]; a != nil && !r.closed {
		r.stop(a, s)
	}
}

func (r *Runner) stop(a *attempt, s leaf.Stop) {
	if a.phase == leaf.Ended {
		a.hurry(s)
	}
	if a.phase == leaf.Ended || a.stop != nil {
		return
	}
	a.stop = &s
	if a.preparing() {
		a.preparation.cancel()
		return
	}
	if r.dequeue(a) || a.phase == leaf.Held {
		r.end(a, task.Run{State: task.Fail, Reason: s.Reason, Message: s.Message, FinishedAt: time.Now()})
		return
	}
	r.sendStop(a)
}

func (r *Runner) sendStop(a *attempt) {
	if a.peon != nil && a.stop != nil {
		a.overdueAt = time.Now().Add(a.KillGrace).Add(stopPatience)
		a.peon.send(&protocol.Stop{Attempt: a.Attempt, Reason: string(a.stop.Reason), Message: a.stop.Message})
	}
}

// Renew implements runner.Runner.
func (r *Runner) Renew(renew leaf.Renew) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range renew.Attempts {
		a := r.attempts[id]
		// An inherited attempt's lease is known only to its peon, which makes the same check.
		if a == nil || a.phase == leaf.Ended || (!a.inherited && time.Until(a.Lease) <= 0) {
			continue
		}
		if renew.Until.After(a.Lease) {
			a.Lease = renew.Until
			a.sendLease()
		}
	}
}

func (a *attempt) sendLease() {
	if a.peon != nil && !a.Lease.IsZero() {
		a.peon.send(&protocol.Renew{Attempt: a.Attempt, LeaseNS: onBootClock(a.Lease)})
	}
}

// onBootClock converts a deadline for a peon. It reads the clocks in the order that errs early.
func onBootClock(deadline time.Time) int64 {
	if deadline.IsZero() {
		return 0
	}
	return max(proc.Now()+int64(min(time.Until(deadline), 1<<62)), 1)
}

// Release implements runner.Runner.
func (r *Runner) Release(release leaf.Release) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.attempts[release.Attempt]; a != nil && a.phase == leaf.Ended {
		r.forget(a)
	}
}

// Close implements runner.Runner. Idle peons have exited when it returns.
func (r *Runner) Close() error {
	r.mu.Lock()
	r.closed = true
	for p := range r.pool.all {
		if p.attempt == nil && p.greeted {
			r.retire(p)
		} else {
			p.hangUp()
		}
	}
	for _, a := range r.attempts {
		a.freePorts()
	}
	r.mu.Unlock()
	r.cancel()
	r.workers.Wait()
	if images := r.containers.images; images != nil {
		images.Close()
	}
	return r.cache.Close()
}

func (r *Runner) add(l leaf.Launch) *attempt {
	a := &attempt{Launch: l, over: make(chan struct{})}
	r.attempts[l.Attempt] = a
	return a
}

func (r *Runner) observe(a *attempt) {
	if a.claimed && a.phase == leaf.Ended && !r.closed && !r.handOver(a) {
		return
	}
	if a.claimed && a.phase != 0 && !r.closed && (a.phase != leaf.Running || a.health != healthUnknown) {
		r.sink.Observe(leaf.Observation{Attempt: a.Attempt, Phase: a.phase, Run: a.run, Hold: a.hold})
	}
}

// end takes an attempt's final Run, and keeps it until Release.
func (r *Runner) end(a *attempt, run task.Run) {
	a.phase, a.run = leaf.Ended, run
	r.unprepare(a)
	a.freePorts()
	close(a.over)
	r.observe(a)
	if a.stray {
		r.forget(a)
	}
}

// decline answers for an attempt that never started. Nothing of it is kept, since it may be launched again.
func (r *Runner) decline(a *attempt, phase leaf.Phase, reason task.Reason, message string) {
	a.phase, a.run = phase, task.Run{Reason: reason, Message: message}
	r.unprepare(a)
	a.freePorts()
	close(a.over)
	r.observe(a)
	r.forget(a)
}

func (r *Runner) forget(a *attempt) {
	delete(r.attempts, a.Attempt)
	if p := a.peon; p != nil {
		a.peon, p.attempt = nil, nil
		r.free(p)
	}
	if a.unrecorded || r.files.doomed[a.Attempt] {
		r.wakeChores()
	}
}
