package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// leastHeap is the heap below which Go does not collect, at its usual pace.
	leastHeap = 4 << 20
	// mostHeadroom bounds the memory that a busy daemon trades for fewer collections.
	mostHeadroom = 32 << 20
	// A heap doubles between collections, as usual, up to largeHeap. A larger one grows by that much,
	// or by leastPercent if that is more.
	largeHeap    = 128 << 20
	usualPercent = 100
	leastPercent = 40
)

// paceCollector lets a small heap that fills fast grow further between collections. Go would collect
// it dozens of times a second, for a tenth of a busy daemon's CPU. It also keeps a long queue from
// taking twice its size. It does nothing if the operator has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		afterCollection(collection{at: time.Now(), percent: usualPercent})
	}
}

// collection is how things stood after one.
type collection struct {
	at              time.Time
	allocated, live uint64
	percent         int
}

func afterCollection(last collection) {
	// An object that holds a pointer is never batched with others, so the next collection frees it.
	runtime.AddCleanup(new(*byte), func(last collection) {
		samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
		metrics.Read(samples)
		this := collection{at: time.Now(), allocated: samples[0].Value.Uint64(), live: samples[1].Value.Uint64()}
		if this.percent = this.pace(last); this.percent != last.percent {
			debug.SetGCPercent(this.percent)
		}
		afterCollection(this)
	}, last)
}

// pace returns the GOGC for the next collection, which leaves room for a second's garbage at least.
func (c collection) pace(last collection) int {
	perSecond := float64(c.allocated-last.allocated) / max(c.at.Sub(last.at), time.Millisecond).Seconds()
	live := float64(max(c.live, leastHeap))
	headroom := max(min(perSecond, mostHeadroom), min(live, largeHeap))
	return max(leastPercent, int(100*headroom/live))
}
