package daemon

import (
	"fmt"
	"slices"
	"testing"
)

func TestOnlyUnchangedPagesOfTheProgramAreShed(t *testing.T) {
	mapping := func(head string, copied, swapped int) string {
		return fmt.Sprintf("%s\nRss:  64 kB\nAnonymous:  %d kB\nAnonHugePages:  0 kB\nSwap:  %d kB\nSwapPss:  0 kB\n", head, copied, swapped)
	}
	smaps := mapping("1000-2000 r-xp 0 fe:00 1   /opt/my bin/tiermaster", 0, 0) +
		mapping("2000-3000 r--p 0 fe:00 1   /opt/my bin/tiermaster", 4, 0) +
		mapping("3000-4000 r--p 0 fe:00 1   /opt/my bin/tiermaster", 0, 4) +
		mapping("4000-5000 rw-p 0 fe:00 1   /opt/my bin/tiermaster", 0, 0) +
		mapping("5000-6000 r--p 0 fe:00 2   /lib/other", 0, 0) +
		mapping("6000-7000 r--p 0 00:00 0 ", 0, 0)
	if got := unchangedSpans(smaps, "/opt/my bin/tiermaster"); !slices.Equal(got, []span{{0x1000, 0x2000}}) {
		t.Fatalf("got %x", got)
	}
}
