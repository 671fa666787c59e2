package peon

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/passing"
	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// serveAsInit is protocol.RoleInit. The kernel spares a namespace's first process every signal that it
// has no handler for, so the task's own must not be that one.
func serveAsInit() error {
	l, err := readLaunch()
	if err != nil {
		return err
	}
	keepDescriptorsFromChildren()
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // it only keeps the task from tracing its init
	for _, sig := range [...]unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGTERM} {
		restoreDefault(uintptr(sig))
	}
	self, err := unix.PidfdOpen(1, 0)
	if err != nil {
		return failed("open a pidfd", err)
	}
	files, pidfd := make([]uintptr, l.Container.Descriptors), -1
	for i := range files {
		files[i] = uintptr(protocol.TaskFD + i)
	}
	pid, ok := startCommand(l, files, &syscall.SysProcAttr{PidFD: &pidfd})
	if !ok {
		return nil
	}
	tell(&protocol.News{What: protocol.Started}, pidfd, self)
	for _, fd := range files {
		passing.Close(int(fd))
	}
	go admitGuests()
	reapAll(pid, func() {})
	return nil
}

// admitGuests starts a command for each Enter. Once the peon has gone it ends the container.
func admitGuests() {
	for {
		fds, err := passing.Receive(passing.From(protocol.NewsFD), &protocol.Enter{})
		if err != nil {
			unix.Exit(1)
		}
		for _, fd := range fds {
			// The guest's first three are init's /dev/null, and not the runtime's log.
			if _, err := forkRole(protocol.RoleEnter, []uintptr{0, 0, 0, uintptr(fd), protocol.LaunchFD}, &syscall.SysProcAttr{}); err != nil {
				turnAway(fd, "cannot start a process: "+err.Error())
			}
		}
		passing.Close(fds...)
	}
}

func keepDescriptorsFromChildren() {
	for _, fd := range proc.Numbers("/proc/self/fd") {
		if fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
}
