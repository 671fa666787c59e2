package harness

import (
	"syscall"
	"testing"
)

// Port reserves a TCP port on 127.0.0.1 until the test ends.
//
// It binds a socket that never listens. Linux then gives the port to nobody who asks for a free one,
// yet lets a server that names it, with SO_REUSEADDR as Go's have, listen there. So the port is
// safe even while its daemon is down.
func Port(t testing.TB) int {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { syscall.Close(socket) })
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	// Only now, or the port that was picked might be one that another such socket holds.
	if err := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		t.Fatal(err)
	}
	address, err := syscall.Getsockname(socket)
	if err != nil {
		t.Fatal(err)
	}
	return address.(*syscall.SockaddrInet4).Port
}
