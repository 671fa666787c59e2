package daemon

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// shedStartPages unmaps the pages of the program that starting has touched. Most belong to
// libraries that this daemon will never call again, and they would be the larger part of a node
// master's memory. They stay in the page cache, and those that are needed come back at their next use.
// Where it cannot be done, nothing is lost but that memory.
func shedStartPages() {
	program, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return
	}
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, span := range unchangedSpans(string(smaps), program) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, span.start, span.end-span.start, unix.MADV_DONTNEED)
	}
}

type span struct{ start, end uintptr }

// unchangedSpans returns the mappings of a file that cannot be written and never were. One that a
// loader has relocated, or a debugger has patched, would lose that change.
func unchangedSpans(smaps, file string) (spans []span) {
	var last span
	readOnly := false
	for line := range strings.Lines(smaps) {
		var s span
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &s.start, &s.end, &mode); err == nil {
			last, readOnly = s, !strings.Contains(mode, "w") && strings.HasSuffix(line, " "+file+"\n")
		} else if copied, found := strings.CutPrefix(line, "Anonymous:"); found {
			readOnly = readOnly && strings.TrimSpace(copied) == "0 kB"
		} else if swapped, found := strings.CutPrefix(line, "Swap:"); found && readOnly && strings.TrimSpace(swapped) == "0 kB" {
			spans = append(spans, last)
		}
	}
	return spans
}
