package daemon

import (
	"testing"
	"time"
)

func TestASmallBusyHeapGrowsFurtherAndALargeOneLess(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		live, garbage uint64
		since         time.Duration
		want          int
	}{
		"idle":              {2 * mib, 2 * mib, time.Minute, 100},
		"steady":            {8 * mib, 16 * mib, time.Second, 200},
		"busy":              {8 * mib, 8 * mib, 10 * time.Millisecond, 400},
		"busy and tiny":     {1 * mib, 3 * mib, 0, 800},
		"large":             {256 * mib, 256 * mib, time.Minute, 50},
		"busy and enormous": {900 * mib, 900 * mib, time.Second, 40},
	} {
		last := collection{allocated: 5 * mib}
		this := collection{at: last.at.Add(c.since), allocated: last.allocated + c.garbage, live: c.live}
		if got := this.pace(last); got != c.want {
			t.Errorf("%s: GOGC is %d, not %d", name, got, c.want)
		}
	}
}
