package peon

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/passing"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// inputPatience is how long a task waits for somebody to take its input.
const inputPatience = int64(5 * time.Minute)

// input is the standard input of a task that asked for one. The master writes to it, but the peon
// holds it open until it is told that all was written: a task never takes a part for the whole.
// A descriptor of 0 is none.
type input struct {
	// read is the task's end until the fork, and write the other. A terminal is the first stream, and has neither.
	read, write int
	// lender is the connection of the master that was given it. lent stays set.
	lender int
	lent   bool
}

func shut(fds ...*int) {
	for _, fd := range fds {
		if *fd != 0 {
			_ = unix.Close(*fd)
			*fd = 0
		}
	}
}

// openInput comes after the streams have been opened.
func (p *peon) openInput() (err error) {
	a := &p.attempt
	var ends [2]int
	switch p.launch.Input {
	case protocol.PipeInput:
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return failed("make a pipe", err)
		}
		a.input.read, a.input.write = ends[0], ends[1]
		return handOver(ends[0], &p.setup)
	case protocol.TerminalInput:
		if ends[0], ends[1], err = openTerminal(); err != nil {
			return err
		}
		s := &a.streams[0]
		passing.Close(s.read, s.write)
		s.read, s.write = ends[0], ends[1]
		if err := unix.SetNonblock(s.read, true); err != nil {
			return err
		}
		return handOver(s.write, &p.setup)
	}
	return nil
}

// standardFiles returns the task's first three descriptors.
func (p *peon) standardFiles() (in, out, errs uintptr) {
	a := &p.attempt
	in, out, errs = uintptr(p.devNull), uintptr(a.streams[0].write), uintptr(a.streams[1].write)
	switch p.launch.Input {
	case protocol.PipeInput:
		in = uintptr(a.input.read)
	case protocol.TerminalInput:
		in, errs = out, out
	}
	return in, out, errs
}

// lendInput reports whether it has kept the connection.
func (p *peon) lendInput(conn int) bool {
	in := &p.attempt.input
	end := in.write
	if p.launch.Input == protocol.TerminalInput {
		end = p.attempt.streams[0].read
	}
	switch {
	case p.launch.Input == protocol.NoInput:
		turnAway(conn, "it was submitted without stdin")
	case in.lent:
		turnAway(conn, "its input has been taken by another caller")
	case passing.Send(conn, &protocol.News{What: protocol.Started}, end) == nil:
		in.lender, in.lent = conn, true
		return true
	}
	return false
}

func (in *input) watch(w *waiter) {
	if in.lender != 0 {
		w.add(in.lender, unix.POLLIN)
	}
}

// followInput acts on the word of the master that was lent the input.
func (p *peon) followInput(now int64) {
	in := &p.attempt.input
	if p.launch.Input != protocol.NoInput && !in.lent && now-p.attempt.began > inputPatience {
		p.end(now, protocol.ReasonTerminated, "nobody came to send its input within "+time.Duration(inputPatience).String())
	}
	if in.lender == 0 || !p.waiter.ready(in.lender) {
		return
	}
	n, _, err := unix.Recvfrom(in.lender, scratch[:1], unix.MSG_DONTWAIT)
	if wouldBlock(err) {
		return
	}
	if shut(&in.lender); n == 1 {
		shut(&in.write)
	} else {
		p.end(now, protocol.ReasonTerminated, "its input was cut off: its caller, or a daemon on the way, went away")
	}
}

// closeInput lets go of all that the attempt held for its input and its guests.
func (p *peon) closeInput() {
	a := &p.attempt
	shut(&a.input.read, &a.input.write, &a.input.lender, &a.launchFile)
}

// openTerminal makes a pseudo-terminal of the usual size.
func openTerminal() (master, slave int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	if master, err = unix.Open("/dev/ptmx", flags, 0); err != nil {
		return -1, -1, failed("open a terminal", err)
	}
	_ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80})
	_ = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0) // if it stays locked, the next call fails
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		_ = unix.Close(master)
		return -1, -1, failed("open a terminal", errno)
	}
	return master, int(peer), nil
}
