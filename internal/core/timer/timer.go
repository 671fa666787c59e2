// Package timer owns a core's time: what it is in this turn, and when the core wants another.
package timer

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/minheap"
)

// maxFires keeps a turn short when many timers are due at once.
const maxFires = 4096

// Clock is one core's.
type Clock struct {
	// Now is the time of the current turn.
	Now time.Time

	pending minheap.Heap[*slot]
	sets    uint64
}

// Timer gives its core a turn at a time, and runs a function in that turn. It can be set again.
type Timer struct {
	clock *Clock
	fire  func()
	at    time.Time
	// order breaks ties by when the timers were set. Index is -1 while the timer is not set.
	order uint64
	index int
}

// slot is a Timer in the heap.
type slot Timer

func (s *slot) Before(other *slot) bool {
	return s.at.Before(other.at) || (s.at.Equal(other.at) && s.order < other.order)
}

func (s *slot) SetIndex(index int) { s.index = index }

// NewTimer returns a timer that is not set.
func (c *Clock) NewTimer(fire func()) *Timer { return &Timer{clock: c, fire: fire, index: -1} }

// At returns a timer that is set.
func (c *Clock) At(at time.Time, fire func()) *Timer {
	t := c.NewTimer(fire)
	t.Set(at)
	return t
}

// Fire runs the timers that were due when it was called.
func (c *Clock) Fire() {
	last := c.sets
	for n := 0; n < maxFires && len(c.pending) > 0 && c.pending[0].order <= last && !c.pending[0].at.After(c.Now); n++ {
		c.pending.Remove(0).fire()
	}
}

// Next returns when the first timer is due, or zero.
func (c *Clock) Next() time.Time {
	if len(c.pending) == 0 {
		return time.Time{}
	}
	return c.pending[0].at
}

// Pending reports whether the timer is set. A nil timer is not.
func (t *Timer) Pending() bool { return t != nil && t.index >= 0 }

// Stop cancels the timer, which may be nil.
func (t *Timer) Stop() {
	if t.Pending() {
		t.clock.pending.Remove(t.index)
	}
}

// Set has the timer go off at this time, in place of any other.
func (t *Timer) Set(at time.Time) {
	t.Stop()
	t.clock.sets++
	t.at, t.order = at, t.clock.sets
	t.clock.pending.Add((*slot)(t))
}

// SetBy has the timer go off no later than this.
func (t *Timer) SetBy(at time.Time) {
	if !t.Pending() || at.Before(t.at) {
		t.Set(at)
	}
}

// Await waits for a time without blocking: it returns true if that has come, and else calls SetBy.
func (t *Timer) Await(at time.Time) bool {
	if !t.clock.Now.Before(at) {
		return true
	}
	t.SetBy(at)
	return false
}
