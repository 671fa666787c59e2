package peon

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// companion is a process that serves the task, beside it and outside its container. Each has one end of a
// socket as its descriptor 3. If the companion exits, the task is ended, and that code is the task's.
// One that dies by a signal has no say.
type companion struct {
	// pid and pidfd are 0 unless it lives.
	pid, pidfd int
	exited     bool
	code       int64
}

func (c *companion) watch(w *waiter) {
	if c.pidfd > 0 {
		w.add(c.pidfd, unix.POLLIN)
	}
}

// forkCompanion returns the task's end of the socket. Once that is closed, the companion goes by itself.
func (p *peon) forkCompanion(stderr uintptr) (int, error) {
	l, c := &p.launch, &p.attempt.companion
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(ends[0])
	c.pid, err = syscall.ForkExec(l.Companion[0], l.Companion, &syscall.ProcAttr{
		Dir: "/", Env: l.CompanionEnv, Files: []uintptr{uintptr(p.devNull), stderr, stderr, uintptr(ends[0])},
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL, PidFD: &c.pidfd},
	})
	if err != nil {
		_ = unix.Close(ends[1])
		*c = companion{}
		return 0, err
	}
	return ends[1], nil
}

// reaped takes the companion's end.
func (c *companion) reaped(status unix.WaitStatus) {
	if c.pidfd > 0 {
		_ = unix.Close(c.pidfd)
	}
	*c = companion{exited: status.Exited(), code: int64(status.ExitStatus())}
}

// dismiss ends the companion of a task that could not be started.
func (c *companion) dismiss() {
	if c.pid != 0 {
		_ = unix.Kill(c.pid, unix.SIGKILL)
		_, _ = unix.Wait4(c.pid, nil, 0, nil) // At worst it is reaped with the next task.
		c.reaped(unix.WaitStatus(unix.SIGKILL))
	}
}

// concludeCompanion gives an attempt that has no other reason its companion's exit code, if it has one.
func (p *peon) concludeCompanion() {
	if c, r := &p.attempt.companion, &p.record; c.exited && r.Reason == "" {
		r.ExitCode, r.Signal = c.code, 0
		p.addNote("its PMI server ended it, for MPI_Abort or for the error on its stderr")
	}
}
