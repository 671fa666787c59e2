// Package descriptors owns the division of a daemon's limit on open files, so that its store can
// always open one.
//
// The kernel hands out the lowest number that is free. So a socket that gets one of the highest is
// closed at once, and those numbers stay free for files with nothing to count.
package descriptors

import (
	"fmt"
	"net"
	"syscall"
)

// maxReserve is several times what the largest store has open.
const maxReserve = 512

// Limit returns the limit in force, which an operator may raise while the daemon runs.
func Limit() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a bad argument.
	return int(min(limit.Cur, 1<<20))
}

// Sockets returns how many descriptors are not in the reserve.
func Sockets() int {
	limit := Limit()
	return limit - min(limit/4, maxReserve)
}

// InReserve reports whether a connection has a descriptor of the reserve, and so must be closed.
func InReserve(conn net.Conn) (in bool) {
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { in = int(fd) >= Sockets() })
		}
	}
	return in
}

// Within returns a net.Dialer's Control that refuses to dial once a percentage of Sockets is open.
func Within(percent int) func(network, address string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) {
			if int(fd) >= Sockets()*percent/100 {
				err = fmt.Errorf("this daemon is close to its limit of %d open files", Limit())
			}
		})
		return err
	}
}
