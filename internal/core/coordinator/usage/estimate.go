package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/tier"
)

const (
	estimatePrefix = "usage-estimate/"
	// Past maxEstimates the oldest tenth stand as they are: their nodes have been gone the longest.
	maxEstimates = 10_000

	pulseKey   = "usage-pulse"
	pulseEvery = time.Hour
)

// estimates has, by id, the attempts that were given up on, and whose nodes may yet report them.
type estimates struct{ open map[string]*estimate }

type estimate struct {
	Attempt
	// Recorded is false for one that was not known to have started.
	Recorded bool `json:"recorded,omitempty"`
}

func (b *Book) loadEstimates(boot tier.Boot) error {
	b.open = map[string]*estimate{}
	return journal.Each(boot, estimatePrefix, func(id string, e *estimate) { b.open[id] = e })
}

// Expect notes an attempt whose true end may yet be reported, and whether it was given to Record.
func (b *Book) Expect(id string, a *Attempt, recorded bool) {
	b.open[id] = &estimate{*a, recorded}
	b.j.PutLater(estimatePrefix+id, b.open[id])
	if len(b.open) <= maxEstimates {
		return
	}
	byAge := slices.SortedFunc(maps.Keys(b.open), func(x, y string) int {
		return cmp.Or(b.open[x].Start.Compare(b.open[y].Start), cmp.Compare(x, y))
	})
	for _, old := range byAge[:maxEstimates/10] {
		b.stopExpecting(old)
	}
}

func (b *Book) stopExpecting(id string) {
	delete(b.open, id)
	b.j.Delete(estimatePrefix + id)
}

// Correct takes the last word on an attempt. If it was expected, measure is given the estimate to
// change, and reports whether the result is to be recorded in its place.
func (b *Book) Correct(id string, measure func(*Attempt) bool) {
	e := b.open[id]
	if e == nil {
		return
	}
	if b.jobs[e.Job] == nil {
		e.Job = "" // It has left the history.
	}
	if measured := e.Attempt; measure(&measured) {
		if e.Recorded {
			b.post(&e.Attempt, -1)
		}
		b.post(&measured, 1)
	}
	b.stopExpecting(id)
	// The report is acknowledged in this turn, and will not come again.
	b.j.Confirm()
}

// pulse stores the time while attempts run, which tells how old a backup is. It rides on the commits
// of their starts and ends, and has one of its own only after pulseEvery without any.
type pulse struct {
	running int
	beat    *timer.Timer
	// stored is the time that was loaded, and written the last that was stored since.
	stored, written time.Time
}

func (b *Book) loadPulse(boot tier.Boot) error {
	b.beat = b.j.NewTimer(func() {
		if b.running > 0 {
			b.storePulse()
		}
	})
	return journal.Load(boot, pulseKey, &b.stored)
}

func (b *Book) storePulse() {
	if b.j.Now.Sub(b.written) >= time.Second {
		b.written = b.j.Now
		b.j.PutLater(pulseKey, &b.written)
		b.beat.Set(b.j.Now.Add(pulseEvery))
	}
}

// LastAlive returns a time, up to an hour early, until which the attempts that were loaded ran.
func (b *Book) LastAlive() time.Time { return b.stored }
