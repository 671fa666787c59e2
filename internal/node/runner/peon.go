package runner

import (
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/roster"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// How long a peon has to do its part before it is taken for frozen.
const (
	stopPatience  = 20 * time.Second
	leasePatience = time.Second
	exitPatience  = 5 * time.Second
)

// peon is the master's end of one peon.
type peon struct {
	// name is its directory's, and the mark of its processes in hexadecimal.
	name  string
	entry roster.Entry
	// damage says which of its files cannot be read.
	damage error
	// child is nil for a peon that an earlier master started.
	child   *os.Process
	attempt *attempt

	conn *net.UnixConn
	raw  syscall.RawConn
	// inbox belongs to the goroutine that serves the peon.
	inbox []byte
	// sending guards outbox, and flushing, which means that a goroutine waits to write it.
	sending  sync.Mutex
	outbox   []byte
	flushing bool

	// greeted: it has sent its first record. spent: it gets no further attempt. retired: it has been
	// told to exit. buried: it and its processes are gone, and only its directory is left.
	greeted, spent, retired, buried bool
	// unsettled means that it is an earlier master's, and that what it holds is not yet known.
	unsettled           bool
	idleSince, pingedAt time.Time
}

func (p *peon) connect(conn *net.UnixConn) {
	p.conn = conn
	p.raw, _ = conn.SyscallConn() // it fails only for a nil connection
}

func (p *peon) hangUp() {
	if p.conn != nil {
		_ = p.conn.Close()
	}
}

// send never blocks. It reports no error, because a peon that has gone is noticed by its reader.
func (p *peon) send(m protocol.Message) {
	if !p.greeted {
		return
	}
	p.sending.Lock()
	defer p.sending.Unlock()
	if p.outbox = protocol.Append(p.outbox, m); p.flushing {
		return
	}
	_ = p.raw.Control(func(fd uintptr) { p.writeSome(fd) })
	if p.flushing = len(p.outbox) > 0; p.flushing {
		go p.flush()
	}
}

// flush writes what the socket had no room for.
func (p *peon) flush() {
	_ = p.raw.Write(func(fd uintptr) (done bool) {
		p.sending.Lock()
		defer p.sending.Unlock()
		for len(p.outbox) > 0 {
			if !p.writeSome(fd) {
				return false
			}
		}
		p.outbox, p.flushing = nil, false
		return true
	})
}

// writeSome reports false if the socket is full.
func (p *peon) writeSome(fd uintptr) bool {
	n, err := syscall.SendmsgN(int(fd), p.outbox, nil, nil, syscall.MSG_NOSIGNAL)
	if errors.Is(err, syscall.EAGAIN) {
		return false
	}
	if err != nil && !errors.Is(err, syscall.EINTR) {
		n = len(p.outbox)
	}
	p.outbox = p.outbox[:copy(p.outbox, p.outbox[max(n, 0):])]
	return true
}

// receive waits for the peon's next record.
func (p *peon) receive() (record protocol.Record, err error) {
	for {
		frame, rest, err := protocol.Next(p.inbox)
		if err != nil {
			return record, err
		}
		if frame != nil {
			known := frame.Kind() == protocol.KindRecord
			if known {
				err = frame.Decode(&record)
			}
			if p.inbox = p.inbox[:copy(p.inbox, rest)]; known {
				return record, err
			}
			continue
		}
		p.inbox = slices.Grow(p.inbox, 512)
		n, err := p.conn.Read(p.inbox[len(p.inbox):cap(p.inbox)])
		if err != nil {
			return record, err
		}
		p.inbox = p.inbox[:len(p.inbox)+n]
	}
}

// serve takes a peon's news until it has gone, or the runner closes.
func (r *Runner) serve(p *peon) {
	for {
		record, err := p.receive()
		if errors.Is(err, net.ErrClosed) {
			p.reapLater()
			return
		}
		if err != nil {
			r.bury(p)
			return
		}
		r.mu.Lock()
		r.hear(p, &record)
		r.mu.Unlock()
	}
}

// reapLater keeps a peon that outlives the runner from becoming a zombie, should the process live on.
func (p *peon) reapLater() {
	if p.child != nil {
		go func() { _, _ = p.child.Wait() }()
	}
}

// hear takes a record, from a peon or from its file.
func (r *Runner) hear(p *peon, record *protocol.Record) {
	a := p.attempt
	if a == nil || a.phase == leaf.Ended {
		return
	}
	if a.Attempt != record.Attempt {
		r.retire(p) // it has thawed, and does not run what its file named; burying it settles the rest
		return
	}
	switch record.Phase {
	case protocol.Running:
		a.ran, a.phase = true, leaf.Running
		a.run = task.Run{
			State: task.Running, PID: int(record.PID), StartedAt: unixTime(record.StartedNS),
			DeadhandURL: p.entry.DeadhandURL, Healthy: a.run.Healthy, Message: a.checkMessage(),
			TaskDir: r.layout.Task(a.Attempt), ImageDigest: record.ImageDigest,
		}
		r.showRunning(a)
	case protocol.Ended:
		p.spent = p.spent || record.Spent != 0 || record.Reason == protocol.ReasonDeadhand || record.Reason == protocol.ReasonLost
		if record.Leftovers > 0 {
			r.files.kept[a.Attempt] = true
		}
		run := finalRun(record, a.Resources.Memory)
		if record.KeptDir != 0 {
			run.TaskDir = r.layout.Task(a.Attempt)
		}
		r.end(a, run)
	case protocol.Expired:
		r.decline(a, leaf.NeverStarted, "", "")
	case protocol.Faulted:
		p.spent = true
		r.log.Error("cannot start an attempt", "attempt", a.Attempt, "error", record.Message)
		r.decline(a, leaf.Faulted, task.ReasonNodeFault, record.Message)
	}
}

// showRunning observes a running attempt, as soon as a core has said what its ports are called.
func (r *Runner) showRunning(a *attempt) {
	if a.claimed {
		a.run.Addresses = r.addresses(a)
		r.startChecks(a)
		r.observe(a)
	}
}
