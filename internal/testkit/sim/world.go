// Package sim drives the real cores with a seeded clock, network and store. It crashes, pauses and
// deposes them, and spoils their messages, while checkers hold them to the product's promises.
// One seed gives one trace.
package sim

import (
	"container/heap"
	"fmt"
	"hash"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"time"

	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/internal/core/coordinator/teams"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// World is a fleet, and the time in which it lives. Set its fields before adding daemons.
type World struct {
	Rand *rand.Rand
	// Now is the true time since the start, which no daemon's clock need agree with.
	Now time.Duration
	// Weather is how the network and the stores behave. It may be changed at any time.
	Weather Weather
	// LostAfter, ForgetAfter, Lease and History go into the settings of daemons that are added.
	LostAfter, ForgetAfter, Lease time.Duration
	History                       tier.History
	// Capabilities is what the daemons that are added know of. With none they are of an old release.
	Capabilities []tier.Capability
	// Teams goes into the settings of coordinators that are added.
	Teams teams.Settings
	// Behave says how long an attempt runs, and its exit code. By default its command says: see Command.
	Behave func(node *Daemon, launch leaf.Launch) (time.Duration, int)
	// Preparation is the longest that a rank takes to get ready.
	Preparation time.Duration
	// Stubborn is the chance that a process which is told to end lives on for all of its kill grace.
	Stubborn float64
	// Post, if set, takes each notice, and must tell the core how it went. Otherwise they are taken or lost at once.
	Post func(*Daemon, tier.Notify)
	// Tamper, if set, replaces each message as it is delivered. It is for showing that the checkers work.
	Tamper Tamper
	// Transcript, if set, is told the story.
	Transcript io.Writer
	// Large worlds keep no records and tell no story, so their daemons cannot be restarted.
	Large bool
	// Encode passes each message through its encoding, as a link does.
	Encode bool
	// Watchers are told of each process that starts or ends.
	Watchers []Watcher
	Tally    Tally

	Daemons    []*Daemon
	events     events
	scheduled  uint64
	trace      hash.Hash64
	gangs      *GangChecker
	refusals   refusals
	violations []string
}

// Tamper returns the message to deliver in place of m, whose parts it must not modify.
type Tamper func(from, to *Daemon, m tier.Message) *tier.Message

// Tally counts what has happened.
type Tally struct {
	Turns, Commits, Messages int
	// SentBytes is counted only if the world has Encode.
	CommittedBytes, SentBytes int
	// Offers counts those of coordinators, and Refusals those of every level that were made to an offer.
	Offers, Refusals int
	// Ran and Charged are a storm's core-seconds, by its machines and by its coordinators' usage.
	Ran, Charged float64
}

// New returns an empty world, in fair weather, with the daemons' default settings.
func New(seed uint64) *World {
	return &World{
		Rand: rand.New(rand.NewPCG(seed, 0)), Weather: Weather{Latency: 500 * time.Microsecond}, Behave: obeyCommand,
		LostAfter: time.Minute, ForgetAfter: time.Hour, Lease: time.Minute, History: tier.History{Keep: 24 * time.Hour, Max: 100_000},
		Capabilities: capability.Known(), trace: fnv.New64a(), refusals: newRefusals(),
	}
}

type event struct {
	at  time.Duration
	seq uint64
	run func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, k int) { e[i], e[k] = e[k], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, k int) bool {
	return e[i].at < e[k].at || (e[i].at == e[k].at && e[i].seq < e[k].seq)
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	(*e)[len(*e)-1], *e = event{}, (*e)[:len(*e)-1]
	return last
}

// After runs f once so much time has passed.
func (w *World) After(d time.Duration, f func()) {
	w.scheduled++
	heap.Push(&w.events, event{w.Now + max(d, 0), w.scheduled, f})
}

// Run lets time pass.
func (w *World) Run(d time.Duration) {
	end := w.Now + d
	for len(w.events) > 0 && w.events[0].at <= end {
		e := heap.Pop(&w.events).(event)
		w.Now = e.at
		e.run()
	}
	w.Now = end
}

// RunUntil lets time pass, in steps, until done or the limit. It reports whether it was done.
func (w *World) RunUntil(step, limit time.Duration, done func() bool) bool {
	for end := w.Now + limit; !done(); w.Run(step) {
		if w.Now >= end {
			return false
		}
	}
	return true
}

// Between returns a random duration.
func (w *World) Between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.Rand.Int64N(int64(most-least)+1))
}

// Chance is true with probability p.
func (w *World) Chance(p float64) bool { return p > 0 && w.Rand.Float64() < p }

// Tell adds a line to the story.
func (w *World) Tell(format string, args ...any) {
	if w.Large {
		return
	}
	line := fmt.Sprintf(format, args...)
	fmt.Fprintln(w.trace, w.Now, line)
	if w.Transcript != nil {
		fmt.Fprintln(w.Transcript, line)
	}
}

// Trace is a digest of all that has happened.
func (w *World) Trace() uint64 { return w.trace.Sum64() }

// Violate records a broken promise.
func (w *World) Violate(format string, args ...any) {
	w.violations = append(w.violations, fmt.Sprintf("at %v: ", w.Now)+fmt.Sprintf(format, args...))
	w.Tell("VIOLATION: "+format, args...)
}

// Violations returns the promises that have been broken.
func (w *World) Violations() []string { return w.violations }
