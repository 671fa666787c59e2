package peon

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// shedInheritance lets go of whatever the daemon was started with and would reach tasks through exec:
// open descriptors, and signals that a shell or nohup had it ignore.
func shedInheritance() error {
	for _, fd := range [...]int{protocol.ControlFD, protocol.DeadhandFD} {
		if listening, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listening != 1 {
			return failed("a peon is started by a node master, which hands it two sockets", unix.EBADF)
		}
		unix.CloseOnExec(fd)
		if err := unix.SetNonblock(fd, true); err != nil {
			return failed("set up a socket", err)
		}
	}
	for _, fd := range proc.Numbers("/proc/self/fd") {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	const ignore, lastSignal = 1, 64
	for sig := uintptr(1); sig <= lastSignal; sig++ {
		var action signalAction
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, 0, uintptr(unsafe.Pointer(&action)), maskBytes, 0, 0)
		if action.handler == ignore {
			restoreDefault(sig)
		}
	}
	return nil
}

const maskBytes = 8

// signalAction is the kernel's struct sigaction.
type signalAction struct {
	handler uintptr
	_       [3]uint64
}

// restoreDefault does what os/signal would, which is too heavy to import.
func restoreDefault(sig uintptr) {
	var standard signalAction
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&standard)), 0, maskBytes, 0, 0)
}
