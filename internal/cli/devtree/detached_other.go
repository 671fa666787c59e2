//go:build !linux

package devtree

import "syscall"

// detached is only here so that tierctl builds: Start refuses to run anywhere but on Linux.
func detached() *syscall.SysProcAttr { return nil }
