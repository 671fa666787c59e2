package peon

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/passing"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

const inboxBytes = 4 << 10

// control is the connection to the master, if there is one. It never blocks, so a master that is
// frozen cannot delay a deadline.
type control struct {
	fd            int
	inbox, outbox []byte
	// passed has the descriptors that came with the inbox, for each Enter in turn.
	passed []int
}

func (c *control) watch(w *waiter) {
	w.add(protocol.ControlFD, unix.POLLIN)
	if len(c.outbox) > 0 {
		w.add(c.fd, unix.POLLIN|unix.POLLOUT)
	} else {
		w.add(c.fd, unix.POLLIN)
	}
}

func (c *control) send(r *protocol.Record) {
	if c.fd >= 0 {
		c.outbox = protocol.Append(c.outbox, r)
		c.flush()
	}
}

func (c *control) flush() {
	if len(c.outbox) == 0 {
		return
	}
	n, err := unix.SendmsgN(c.fd, c.outbox, nil, nil, unix.MSG_NOSIGNAL)
	if err != nil && !wouldBlock(err) {
		n = len(c.outbox) // the master has gone, as the next read will find
	}
	c.outbox = c.outbox[:copy(c.outbox, c.outbox[max(n, 0):])]
}

// fill reads what has come, and reports whether the master is still there.
func (c *control) fill() bool {
	if len(c.inbox) == cap(c.inbox) {
		c.inbox = slices.Grow(c.inbox, max(inboxBytes, len(c.inbox)))
	}
	n, controlBytes, _, _, err := unix.Recvmsg(c.fd, c.inbox[len(c.inbox):cap(c.inbox)], scratch[:unix.CmsgSpace(4)], unix.MSG_CMSG_CLOEXEC)
	if err == nil && controlBytes > 0 {
		c.passed = append(c.passed, passing.Descriptors(scratch[:controlBytes])...)
	}
	c.inbox = c.inbox[:len(c.inbox)+max(n, 0)]
	return n > 0 || wouldBlock(err)
}

func (c *control) hangUp() {
	if c.fd >= 0 {
		_ = unix.Close(c.fd)
	}
	passing.Close(c.passed...)
	*c = control{fd: -1}
}

func (p *peon) serveControl(now int64) {
	c := &p.control
	if p.waiter.ready(c.fd) {
		c.flush()
		if !c.fill() || p.obeyInbox(now) != nil {
			c.hangUp()
			p.leaveAt = 0
		}
	}
	if !p.waiter.ready(protocol.ControlFD) {
		return
	}
	if fd, err := accept(protocol.ControlFD); err == nil {
		// Whatever the last master sent and is still unread goes with its connection. So the record
		// that greets the new one is the whole truth: no launch can turn up after it.
		c.hangUp()
		c.fd, p.leaveAt = fd, never
		c.send(&p.record)
	}
}

func accept(listener int) (int, error) {
	fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), 0, 0, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0, 0)
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

func (p *peon) obeyInbox(now int64) error {
	c := &p.control
	for unread := c.inbox; ; {
		frame, rest, err := protocol.Next(unread)
		if frame == nil {
			if len(unread) == 0 && cap(c.inbox) > inboxBytes {
				c.inbox = nil
			} else if len(unread) < len(c.inbox) {
				c.inbox = c.inbox[:copy(c.inbox, unread)]
			}
			return err
		}
		if err := p.obey(frame, now); err != nil {
			return err
		}
		unread = rest
	}
}

func (p *peon) obey(frame protocol.Frame, now int64) error {
	p.heap.note(2 * len(frame))
	switch frame.Kind() {
	case protocol.KindSetup:
		if err := frame.Decode(&p.setup); err != nil {
			return err
		}
		p.cgroups.configure(p.setup.Cgroups, p.name)
	case protocol.KindLaunch:
		if p.attempt.live || p.setup.LogLimit <= 0 || frame.Decode(&p.launch) != nil || len(p.launch.Command) == 0 {
			return protocol.ErrDamaged
		}
		p.heap.note(2*len(frame) + 256)
		if p.leaveAt == never { // else the master will see this peon go, and use another
			p.start(now)
		}
		if len(frame) > inboxBytes {
			p.shedLaunch()
		}
	case protocol.KindStop:
		var stop protocol.Stop
		if err := frame.Decode(&stop); err != nil {
			return err
		}
		if p.attempt.live && stop.Attempt == p.record.Attempt {
			p.end(now, stop.Reason, stop.Message)
		}
	case protocol.KindEnter:
		var enter protocol.Enter
		if err := frame.Decode(&enter); err != nil || len(p.control.passed) == 0 {
			return err
		}
		p.enter(enter, p.control.passed[0])
		p.control.passed = p.control.passed[1:]
	case protocol.KindRenew:
		var renew protocol.Renew
		if err := frame.Decode(&renew); err != nil {
			return err
		}
		if p.attempt.live && renew.Attempt == p.record.Attempt {
			p.attempt.renew(now, renew.LeaseNS)
		}
	}
	return nil
}
