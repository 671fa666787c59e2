// Package loop drives a core. A turn takes the waiting calls, steps the core, commits its records,
// and then carries out its effects. So batches come from load, and an idle daemon answers at once.
package loop

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tasktier/tasktier/internal/core/turn"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/tier"
)

var (
	// ErrNotLeader means that the call did not run.
	ErrNotLeader = errors.New("this replica does not lead")
	// ErrUnknown means that the call ran, and what it changed may or may not have been stored.
	ErrUnknown = errors.New("the change could not be confirmed as stored; it is safe to repeat with the same id")
	// ErrHalted is wrapped by the error of Run when the core gives a tier.Halt.
	ErrHalted = turn.ErrHalted
)

// Config is what a loop needs.
type Config[C tier.Core] struct {
	Store store.Store
	// Build makes a core, for each tenure.
	Build func(tier.Boot) (C, error)
	// Carry takes each effect but Changed, Warning and Halt, on the loop's goroutine. It must not block.
	Carry func(tier.Effect)
	// Led, if set, is given each core once its first turn is committed, before that turn's effects.
	// Deposed, if set, is called when that core is thrown away. Both run on the loop's goroutine.
	Led     func(C)
	Deposed func()
	// Timed, if set, is told how long each turn's calls and step took, and its commit (0 for none).
	Timed func(step, commit time.Duration)
	Log   *slog.Logger
}

// call is one caller's part in a turn.
type call[C any] struct {
	before, after func(C)
	// claimed is set by the first of the loop, to run it, and the caller, to give up.
	claimed atomic.Bool
	done    chan error
}

// Loop owns a core. Its methods may be called from any goroutine.
type Loop[C tier.Core] struct {
	config Config[C]
	ready  chan struct{}
	// heldOver has the calls that did not fit the last turn. Only the loop's goroutine uses it.
	heldOver []*call[C]
	Watchers

	mu      sync.Mutex
	open    bool
	calls   []*call[C]
	fault   error
	leading atomic.Bool
}

// New returns a loop that is yet to Run.
func New[C tier.Core](config Config[C]) *Loop[C] {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	return &Loop[C]{config: config, ready: make(chan struct{}, 1)}
}

// Leading reports whether there is a core that has committed.
func (l *Loop[C]) Leading() bool { return l.leading.Load() }

// Post runs f in a turn, unless this replica does not lead. It does not wait.
func (l *Loop[C]) Post(f func(C)) { _ = l.enqueue(&call[C]{before: f}) }

// Do runs f in a turn, and returns once that is committed.
func (l *Loop[C]) Do(ctx context.Context, f func(C)) error { return l.DoThen(ctx, f, nil) }

// Read runs f, which must change nothing and be quick, on the committed state.
func (l *Loop[C]) Read(ctx context.Context, f func(C)) error { return l.DoThen(ctx, nil, f) }

// DoThen runs before in a turn, and after, which must change nothing, once that turn is committed.
// Either may be nil. Neither runs once DoThen has returned.
func (l *Loop[C]) DoThen(ctx context.Context, before, after func(C)) error {
	c := &call[C]{before: before, after: after, done: make(chan error, 1)}
	if err := l.enqueue(c); err != nil {
		return err
	}
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		if c.claimed.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		return <-c.done
	}
}

func (l *Loop[C]) enqueue(c *call[C]) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.open {
		return l.notLeader()
	}
	l.calls = append(l.calls, c)
	select {
	case l.ready <- struct{}{}:
	default:
	}
	return nil
}

// notLeader says why, if a commit failed: on a leaf, that is most likely a full disk.
func (l *Loop[C]) notLeader() error {
	if l.fault != nil {
		return fmt.Errorf("%w: its last commit failed: %w", ErrNotLeader, l.fault)
	}
	return ErrNotLeader
}

func (l *Loop[C]) take(open bool) []*call[C] {
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.calls
	l.calls, l.open = nil, open
	return calls
}

// Run drives a core for each tenure of the store. It returns nil when ctx ends.
func (l *Loop[C]) Run(ctx context.Context) error {
	for pause := time.Duration(0); ; {
		tenure, err := l.config.Store.Lead(ctx)
		led := false
		if err == nil {
			led, err = l.lead(ctx, tenure)
			if _, passing := errors.AsType[turn.CommitError](err); err != nil && !passing {
				return err
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		if led {
			pause = 0
		}
		if err != nil {
			l.noteFault(err)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause+20*time.Millisecond, time.Second)
		case <-ctx.Done():
			return nil
		}
	}
}

func (l *Loop[C]) noteFault(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && l.fault == nil {
		l.config.Log.Warn("cannot commit; taking no work until that is possible again", "error", err)
	}
	l.fault = err
}

// lead runs one core until its tenure ends, and reports whether it ever committed.
func (l *Loop[C]) lead(ctx context.Context, tenure store.Tenure) (led bool, err error) {
	records, err := tenure.Records()
	if err != nil {
		return false, turn.CommitError{Err: err}
	}
	core, err := l.config.Build(tier.Boot{Now: time.Now(), Records: records, Seed: strings.ToLower(rand.Text()[:10]), Format: tenure.Format()})
	if err != nil {
		return false, err
	}
	defer l.depose()
	slept := suspended()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		if suspended()-slept > 100*time.Millisecond {
			l.config.Log.Warn("this machine was suspended; starting afresh from the stored state, with no lease")
			return led, nil
		}
		wake, err := l.takeTurn(core, tenure)
		if err != nil {
			return led, err
		}
		if led = true; wake.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(wake))
		}
		select {
		case <-l.ready:
		case <-timer.C:
		case <-tenure.Ended():
			return true, nil
		case <-ctx.Done():
			return true, nil
		}
	}
}

func (l *Loop[C]) depose() {
	for _, c := range append(l.heldOver, l.take(false)...) {
		c.answer(ErrNotLeader)
	}
	l.heldOver = nil
	if l.leading.Swap(false) && l.config.Deposed != nil {
		l.config.Deposed()
	}
	l.signalAll()
}

func (c *call[C]) answer(err error) {
	if c.done != nil {
		c.done <- err
	}
}

// finish tells the caller how the commit of its turn went.
func (c *call[C]) finish(failure error) {
	switch {
	case failure == nil:
		c.answer(nil)
	case c.before == nil:
		c.answer(ErrNotLeader)
	default:
		c.answer(fmt.Errorf("%w: %w", ErrUnknown, failure))
	}
}

func (l *Loop[C]) takeTurn(core C, tenure store.Tenure) (time.Time, error) {
	var calls []turn.Call[C]
	waiting := slices.DeleteFunc(l.take(true), func(c *call[C]) bool { return !c.claimed.CompareAndSwap(false, true) })
	waiting = append(l.heldOver, waiting...)
	for _, c := range waiting {
		calls = append(calls, turn.Call[C]{Before: c.before, After: c.after, Done: c.finish})
	}
	began, commit := time.Now(), time.Duration(0)
	taken, wake, err := turn.Take(core, began, calls, &turn.Host{
		Format: tenure.Format,
		Commit: func(records []tier.Record) error {
			defer func(stepped time.Time) { commit = time.Since(stepped) }(time.Now())
			return tenure.Commit(records)
		},
		Committed: func() {
			if l.config.Timed != nil {
				l.config.Timed(time.Since(began)-commit, commit)
			}
			l.announce(core)
		},
		Carry: l.carry,
	})
	if l.heldOver = nil; taken < len(waiting) {
		l.heldOver, wake = slices.Clone(waiting[taken:]), began
	}
	return wake, err
}

// announce makes known a core that has committed for the first time.
func (l *Loop[C]) announce(core C) {
	if l.leading.Load() {
		return
	}
	l.noteFault(nil)
	if l.config.Led != nil {
		l.config.Led(core)
	}
	l.leading.Store(true)
}

func (l *Loop[C]) carry(effect tier.Effect) {
	switch e := effect.(type) {
	case tier.Changed:
		l.signal(e)
	case tier.Warning:
		l.config.Log.Warn(e.Message)
	default:
		l.config.Carry(effect)
	}
}
