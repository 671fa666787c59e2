package peon

import (
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/passing"
	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// hangUpGrace is the time between SIGHUP and SIGKILL for a guest's processes.
const hangUpGrace = 2 * time.Second

// enter answers an Enter on its connection, which it then owns.
func (p *peon) enter(m protocol.Enter, conn int) {
	a := &p.attempt
	p.heap.note(2 << 10)
	var err error
	switch {
	case !a.live || m.Attempt != p.record.Attempt || a.killAt != never || a.pid == 0:
		_ = passing.Send(conn, &protocol.News{What: protocol.Ending}) // its caller may have gone
	case m.Input != 0:
		if p.lendInput(conn) {
			return
		}
	case a.container.used:
		err = passing.Send(a.container.news, &m, conn)
	default:
		err = p.forkGuest(conn)
	}
	if err != nil {
		turnAway(conn, "cannot start a process: "+err.Error())
	}
	passing.Close(conn)
}

func turnAway(conn int, why string) {
	_ = passing.Send(conn, &protocol.News{What: protocol.Unavailable, Message: why}) // its caller may have gone
}

// forkGuest starts protocol.RoleEnter as a part of the task's tree, which ends with the task.
func (p *peon) forkGuest(conn int) error {
	if err := p.keepLaunch(); err != nil {
		return err
	}
	null := uintptr(p.devNull)
	sys := &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL, Credential: credential(&p.setup)}
	return p.inCgroups(sys, func() error {
		_, err := forkRole(protocol.RoleEnter, []uintptr{null, null, null, uintptr(conn), uintptr(p.attempt.launchFile)}, sys)
		return err
	})
}

// runBeside is protocol.RoleEnter. It has the task's user, cgroups and container by birth, and takes
// its directory and environment from the launch. All that its command starts ends with the command.
func runBeside() error {
	l, err := readLaunch()
	if err != nil {
		return err
	}
	keepDescriptorsFromChildren()
	var request protocol.Launch
	if _, err := passing.Receive(passing.From(protocol.NewsFD), &request); err != nil || len(request.Command) == 0 {
		return protocol.ErrDamaged
	}
	l.Command, l.Input, l.Env = request.Command, request.Input, protocol.Overlay(l.Env, request.Env)
	inner, outer, err := guestStreams(l.Input)
	if err == nil {
		err = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	if err != nil {
		turnAway(protocol.NewsFD, err.Error())
		return err
	}
	if request.Rows > 0 && request.Cols > 0 {
		// It fails only if there is no terminal.
		_ = unix.IoctlSetWinsize(outer[0], unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(request.Rows), Col: uint16(request.Cols)})
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	pid, ok := startCommand(l, inner, &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL})
	if !ok {
		return nil
	}
	tell(&protocol.News{What: protocol.Started}, outer...)
	passing.Close(outer...)
	for _, fd := range inner {
		passing.Close(int(fd))
	}
	end := sync.OnceFunc(func() { go hangUpOnAll() })
	go func() {
		_, _ = passing.Receive(passing.From(protocol.NewsFD), &protocol.News{}) // nothing more is sent
		end()
	}()
	reapAll(pid, end)
	return nil
}

// guestStreams returns a command's three descriptors, each of them once, and the master's ends.
func guestStreams(input int64) (inner []uintptr, outer []int, err error) {
	if input == protocol.TerminalInput {
		master, slave, err := openTerminal()
		inner = []uintptr{uintptr(slave)}
		for len(inner) < 3 && err == nil {
			slave, err = unix.FcntlInt(inner[0], unix.F_DUPFD_CLOEXEC, 0)
			inner = append(inner, uintptr(slave))
		}
		return inner, []int{master}, err
	}
	var in, out, errs [2]int
	for _, ends := range [...][]int{in[:], out[:], errs[:]} {
		if err := unix.Pipe2(ends, unix.O_CLOEXEC); err != nil {
			return nil, nil, failed("make a pipe", err)
		}
	}
	if outer = []int{out[0], errs[0]}; input == protocol.PipeInput {
		outer = append(outer, in[1])
	} else {
		passing.Close(in[1])
	}
	return []uintptr{uintptr(in[0]), uintptr(out[1]), uintptr(errs[1])}, outer, nil
}

// hangUpOnAll goes on until the process exits, which it does when no child is left.
func hangUpOnAll() {
	signals := []unix.Signal{unix.SIGHUP, unix.SIGCONT}
	for pause := hangUpGrace; ; pause, signals = time.Duration(lookEvery), []unix.Signal{unix.SIGKILL} {
		for _, member := range proc.Descendants(unix.Getpid()) {
			for _, sig := range signals {
				member.Signal(sig)
			}
		}
		time.Sleep(pause)
	}
}
