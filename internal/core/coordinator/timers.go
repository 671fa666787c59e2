package coordinator

import (
	"container/heap"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
)

// firesPerTurn keeps a turn short when many timers are due at once.
const firesPerTurn = 4096

type timer struct {
	at   time.Time
	seq  uint64
	fire func()
}

// timers are never cancelled: each checks, when it fires, that it is still wanted.
type timers struct {
	heap ordered[*timer]
	seq  uint64
}

func (t *timer) before(other *timer) bool {
	return t.at.Before(other.at) || (t.at.Equal(other.at) && t.seq < other.seq)
}

func (*timer) placed(int) {}

func (ts *timers) at(at time.Time, fire func()) {
	ts.seq++
	heap.Push(&ts.heap, &timer{at, ts.seq, fire})
}

// fire runs the timers that were due when it was called.
func (ts *timers) fire(j *journal.Journal) {
	last := ts.seq
	for n := 0; n < firesPerTurn && len(ts.heap) > 0 && ts.heap[0].seq <= last && !ts.heap[0].at.After(j.Now); n++ {
		ts.heap.pop().fire()
	}
}

func (ts *timers) arm(j *journal.Journal) {
	if len(ts.heap) > 0 {
		j.WakeAt(ts.heap[0].at)
	}
}
