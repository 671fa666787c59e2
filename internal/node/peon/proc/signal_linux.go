package proc

import "golang.org/x/sys/unix"

// Signal sends sig to this very process, if it is still there.
func (id ID) Signal(sig unix.Signal) {
	// The descriptor pins whichever process has the pid, so the check that follows cannot go stale.
	fd, err := unix.PidfdOpen(id.PID, 0)
	if err == nil {
		defer unix.Close(fd)
	}
	if p, found := Find(id.PID); !found || p.ID != id {
		return
	}
	if err != nil || unix.PidfdSendSignal(fd, sig, nil, 0) == unix.ENOSYS {
		_ = unix.Kill(id.PID, sig)
	}
}

// Mark labels a process and all that it will ever start. The mark is kept as the soft limit on file
// locks, which Linux does not enforce. Unlike a session, a variable or a descriptor it survives
// setsid, env -i and daemonising. Choose it at random and large, so that no stranger has it.
func Mark(pid int, mark int64) error {
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(mark), Max: unix.RLIM_INFINITY}, nil)
}

// Marked finds the live processes that have mark, and whatever is below them.
func Marked(mark int64) (marked []ID) {
	seen := map[ID]bool{}
	for _, p := range All() {
		// Alive comes last: it proves that the limit was read from the process that All saw.
		if seen[p.ID] || Field(dir(p.PID)+"/limits", "Max file locks") != mark || !p.Alive() {
			continue
		}
		for _, member := range append(Descendants(p.PID), p) {
			if !seen[member.ID] && !member.Dead {
				seen[member.ID] = true
				marked = append(marked, member.ID)
			}
		}
	}
	return marked
}

// Now reads CLOCK_BOOTTIME, in nanoseconds. All processes of a machine share it, nobody can set
// it, and it runs on while the machine is suspended.
func Now() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every supported kernel has this clock
	return now.Nano()
}
