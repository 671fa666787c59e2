package devtree

import "syscall"

// detached keeps the terminal's Ctrl-C from a daemon, so that Stop chooses the order, and still
// ends the daemon if this process is killed.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
