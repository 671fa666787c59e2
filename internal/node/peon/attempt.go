package peon

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/passing"
	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

const (
	// leaseMargin is how long before the end of its lease an attempt is killed, so that a peon that
	// is woken late is still in time.
	leaseMargin = int64(50 * time.Millisecond)
	// brief is the longest run that counts as brief.
	brief = int64(50 * time.Millisecond)
	// lookEvery is the time between looks at processes whose end no descriptor announces.
	lookEvery = int64(20 * time.Millisecond)
)

// attempt is the state of the attempt that a peon supervises.
type attempt struct {
	// live holds from the fork until no process is left.
	live bool
	// pid is the task's own process and its group, until it has been reaped; then it is 0. For a container
	// it only stands for that process, until its init says that it has ended.
	pid       int
	pidfd     int
	streams   [2]stream
	spare     spare
	cpuNS     int64
	input     input
	container container
	companion companion
	// launchFile, unless 0, holds the launch for the peon program's other roles.
	launchFile int
	// asked lists the processes that have had their SIGTERM.
	asked []proc.ID

	began int64
	// Each of these is never, or when to act. killAt is set once the attempt is ending.
	leaseAt, timeoutAt, killAt, lookAt, tellAt int64
}

// after adds a span that may be as long as a user likes.
func after(now, span int64) int64 { return now + min(span, never-1-now) }

func (a *attempt) watch(w *waiter) {
	w.add(a.pidfd, unix.POLLIN)
	w.add(a.streams[0].read, unix.POLLIN)
	w.add(a.streams[1].read, unix.POLLIN)
	a.input.watch(w)
	a.container.watch(w)
	a.companion.watch(w)
}

func (a *attempt) due(deadhandAt int64) int64 {
	if a.killAt == never {
		return min(a.leaseAt, a.lookAt, a.tellAt, a.timeoutAt, deadhandAt)
	}
	return min(a.leaseAt, a.lookAt, a.tellAt)
}

func (a *attempt) renew(now, leaseNS int64) {
	if now < a.leaseAt {
		a.leaseAt = max(a.leaseAt, leaseNS-leaseMargin)
	}
}

// supervise does whatever is ready or due for the live attempt.
func (p *peon) supervise(now int64) {
	a := &p.attempt
	if !p.reap() {
		p.finish(now)
		return
	}
	p.hearInit(now)
	p.followInput(now)
	p.enforce(now)
	for i := range a.streams {
		if s := &a.streams[i]; p.waiter.ready(s.read) {
			p.pump(s)
		}
	}
	if now >= a.tellAt {
		a.tellAt = never
		_ = p.journal.write(&p.record) // it only adds the pid to what is there
		p.control.send(&p.record)
	}
}

func (p *peon) enforce(now int64) {
	a := &p.attempt
	switch {
	case now >= a.leaseAt:
		p.blame(protocol.ReasonLost, "its lease ran out: the node was cut off from its tier, or its master was down")
		a.leaseAt, a.killAt, a.lookAt = never, now, now
	case a.killAt != never:
	case a.pid == 0 || a.companion.exited:
		p.end(now, "", "")
	case now >= a.timeoutAt:
		p.end(now, protocol.ReasonTimeout, "still running after its timeout of "+time.Duration(p.launch.TimeoutNS).String())
	case now >= p.deadhand.deadline:
		p.deadhand.tripped, p.leaveAt = true, 0
		p.end(now, protocol.ReasonDeadhand, "nothing pinged its peon for "+time.Duration(p.setup.DeadhandNS).String())
	}
	if now >= a.lookAt {
		p.look(now)
	}
}

// blame gives the attempt its reason, unless it has one or the task has ended by itself.
func (p *peon) blame(reason, message string) {
	if p.record.Reason == "" && p.attempt.pid != 0 {
		p.record.Reason, p.record.Message = reason, clip(message)
	}
}

// reap collects the processes that have ended, and reports whether any is left. As a subreaper the
// peon has a child for as long as any process of the task lives, so this needs no look at /proc.
func (p *peon) reap() bool {
	a, r := &p.attempt, &p.record
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, &usage)
		if pid <= 0 {
			return !is(err, unix.ECHILD)
		}
		if pid == a.companion.pid {
			a.companion.reaped(status)
			continue
		}
		if c := &a.container; c.used {
			// The memory of these two is the runtime's, and init tells of the task's.
			if pid == c.runtime {
				passing.Close(a.pidfd)
				c.runtime, a.pidfd = 0, -1
			} else {
				a.cpuNS += usage.Utime.Nano() + usage.Stime.Nano()
			}
			continue
		}
		a.cpuNS += usage.Utime.Nano() + usage.Stime.Nano()
		r.PeakRSSBytes = max(r.PeakRSSBytes, usage.Maxrss<<10)
		if pid != a.pid {
			continue
		}
		if r.ExitCode = int64(status.ExitStatus()); status.Signaled() {
			r.Signal = int64(status.Signal())
		}
		if a.pidfd >= 0 {
			_ = unix.Close(a.pidfd)
		}
		a.pid, a.pidfd = 0, -1
	}
}

// finish records the end of an attempt of which no process is left.
func (p *peon) finish(now int64) {
	a, r := &p.attempt, &p.record
	p.concludeContainer(now)
	p.concludeCompanion()
	r.Phase, r.FinishedNS, r.CPUTimeMS = protocol.Ended, time.Now().UnixNano(), a.cpuNS/int64(time.Millisecond)
	if p.cgroups.ranOutOfMemory() && r.Reason == "" && r.ExitCode != 0 {
		r.Reason = protocol.ReasonOutOfMemory
	}
	p.closeStreams()
	p.closeInput()
	p.removeInputs()
	p.takeSpareResult()
	if p.workdir.used() {
		r.Leftovers++
		r.KeptDir = 1
		p.readResult(protocol.ResultName)
		p.workdir.letGo()
	}
	r.Note = clip(r.Note)
	if p.heap.spent() {
		r.Spent = 1
	}
	_ = p.journal.write(r) // if this fails too, the master that is connected or comes next is still told
	p.control.send(r)

	a.live, p.briskUntil = false, 0
	if r.Reason == "" && now-a.began < brief {
		p.briskUntil = now + brief
	}
}

func (p *peon) addNote(note string) {
	if p.record.Note != "" {
		p.record.Note += "; "
	}
	p.record.Note += note
}
