package daemon

import (
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// serviceManager tells systemd how the daemon stands, as sd_notify(3) describes. With no socket it
// does nothing.
type serviceManager struct{ socket string }

func newServiceManager() serviceManager {
	const variable = "NOTIFY_SOCKET"
	socket := os.Getenv(variable)
	// Or a node master that a pool starts would speak for this daemon.
	os.Unsetenv(variable)
	return serviceManager{socket}
}

func (m serviceManager) ready(status string) { m.tell("READY=1\nSTATUS=" + status) }

func (m serviceManager) stopping() { m.tell("STOPPING=1") }

func (m serviceManager) reloading() {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // This clock always exists.
	m.tell(fmt.Sprintf("RELOADING=1\nMONOTONIC_USEC=%d", now.Nano()/1000))
}

// tell ignores errors: systemd has its own timeout for a message that never comes.
func (m serviceManager) tell(state string) {
	if m.socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", m.socket)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte(state))
}
