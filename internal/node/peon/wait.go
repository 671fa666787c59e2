package peon

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// waiter is the one place where a peon sleeps. Its waits may end early, for a signal.
type waiter struct {
	fds []unix.PollFd
	// timer runs on CLOCK_BOOTTIME, as a poll's own timeout does not, so a deadline that passes while
	// the machine is suspended is met as soon as it wakes.
	timer int
}

func (w *waiter) open() (err error) {
	if w.timer, err = unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC); err != nil {
		return failed("make a timer", err)
	}
	return nil
}

func (w *waiter) reset() { w.fds = w.fds[:0] }

// add watches fd in the next wait, unless it is negative.
func (w *waiter) add(fd int, events int16) {
	if fd >= 0 {
		w.fds = append(w.fds, unix.PollFd{Fd: int32(fd), Events: events})
	}
}

func (w *waiter) ready(fd int) bool {
	for _, polled := range w.fds {
		if int(polled.Fd) == fd {
			return polled.Revents != 0
		}
	}
	return false
}

func (w *waiter) wait(until int64) {
	// A time of zero would disarm the timer.
	_ = unix.TimerfdSettime(w.timer, unix.TFD_TIMER_ABSTIME, &unix.ItimerSpec{Value: unix.NsecToTimespec(max(until, 1))}, nil)
	w.add(w.timer, unix.POLLIN)
	_, _ = unix.Ppoll(w.fds, nil, nil)
}

// waitBriefly sleeps without telling Go's scheduler. Telling it wakes the runtime's monitor thread
// several times a wait, which costs more than the rest of a brief task's supervision. Not telling it
// keeps that thread ticking every 10 ms, so this is no way to wait for long.
func (w *waiter) waitBriefly(span int64) {
	timeout := unix.NsecToTimespec(max(span, 0))
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL,
		uintptr(unsafe.Pointer(&w.fds[0])), uintptr(len(w.fds)), uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
}

// wouldBlock reports whether a call on a non-blocking descriptor should just be tried again later.
func wouldBlock(err error) bool { return is(err, unix.EAGAIN) || is(err, unix.EINTR) }

// is compares the error of a system call, which is never wrapped.
func is(err error, errno unix.Errno) bool { return err == errno } //nolint:errorlint // see above
