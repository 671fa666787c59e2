// Package peon is the supervisor of one attempt at a time: it owns the attempt's process tree, its
// output, its deadlines and its record on disk, and needs no master for any of them.
//
// A node runs a peon for every task, so a peon must be small and cheap to wake. It is one loop over
// raw descriptors on one goroutine, and does without net, fmt and encoding/json.
package peon

import (
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// Times are nanoseconds on proc.Now's clock.
const (
	never = math.MaxInt64
	// patience is how long a new peon waits for its master to connect.
	patience = int64(30 * time.Second)
	// roundEvery is the time between looks at the directory, and for orphans to reap.
	roundEvery = int64(time.Second)
)

type peon struct {
	layout protocol.Layout
	name   string
	setup  protocol.Setup

	control  control
	deadhand deadhand
	waiter   waiter
	cgroups  cgroups
	workdir  workdir
	journal  journal
	heap     heap
	devNull  int

	// launch and record are of the latest attempt, and attempt is its state while it is live.
	launch  protocol.Launch
	record  protocol.Record
	attempt attempt

	// leaveAt is when to exit, if no attempt is live by then.
	leaveAt   int64
	nextRound int64
	// briskUntil is in the future just after a brief task, when more of them are likely.
	briskUntil int64
}

// Run serves as the peon called name, until it has neither a master nor an attempt. The process must
// have been started as the runner starts it, and must do nothing else.
func Run(layout protocol.Layout, name string) error {
	p := &peon{layout: layout, name: name, control: control{fd: -1}, leaveAt: proc.Now() + patience}
	if err := p.prepare(); err != nil {
		return err
	}
	for now := proc.Now(); p.attempt.live || now < p.leaveAt; {
		p.wait(now)
		now = proc.Now()
		// Pings come first, so that a peon that was paused counts those that waited for it.
		p.deadhand.serve(&p.waiter, now)
		if p.attempt.live {
			p.supervise(now)
		}
		p.serveControl(now)
		if now >= p.nextRound {
			p.round(now)
		}
	}
	p.workdir.discard()
	p.cgroups.remove()
	return nil
}

func (p *peon) prepare() (err error) {
	if err := shedInheritance(); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return failed("become a subreaper", err)
	}
	if p.devNull, err = unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return failed("open /dev/null", err)
	}
	if err := p.waiter.open(); err != nil {
		return err
	}
	return p.journal.open(p.layout.Record(p.name))
}

// wait sleeps until a descriptor is ready or something is due.
func (p *peon) wait(now int64) {
	w := &p.waiter
	w.reset()
	p.control.watch(w)
	p.deadhand.watch(w)
	due := min(p.nextRound, p.leaveAt)
	if p.attempt.live {
		p.attempt.watch(w)
		due = min(p.nextRound, p.attempt.due(p.deadhand.deadline))
	}
	if now < p.briskUntil {
		w.waitBriefly(min(due, p.briskUntil) - now)
		return
	}
	p.cgroups.stepOut()
	p.heap.settle()
	w.wait(due)
}

func (p *peon) round(now int64) {
	p.nextRound = now + roundEvery
	if p.attempt.live {
		p.spareResultIfLow()
	}
	if p.journal.inPlace() {
		return
	}
	p.leaveAt = 0
	if p.attempt.live {
		p.end(now, protocol.ReasonLost, "the peon's directory was removed")
	}
}

// failed is an error that reads "what: why".
func failed(what string, err error) error { return errors.New(what + ": " + err.Error()) }
