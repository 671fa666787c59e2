package loop

import (
	"time"

	"golang.org/x/sys/unix"
)

// suspended returns how long this machine has slept since it booted. Go's clock stands still
// meanwhile, so a core would think that it still held a lease that is long over.
func suspended() time.Duration {
	var boot, awake unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &boot) != nil || unix.ClockGettime(unix.CLOCK_MONOTONIC, &awake) != nil {
		return 0
	}
	// A pause between the two readings makes this negative, never large.
	return max(time.Duration(boot.Nano()-awake.Nano()), 0)
}
