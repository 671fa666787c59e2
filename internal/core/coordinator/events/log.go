// Package events owns the latest changes of state of a coordinator's tasks, jobs and services, in order.
// Final states are stored with the turn that decides them, so a cursor outlives its leader. A reader
// costs nothing here but a cursor, which it keeps itself.
package events

import (
	"cmp"
	"fmt"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Topic is no task's id. Whoever watches the task of that id is woken when there are new events.
const Topic = "*"

const (
	headKey     = "events"
	epochsKey   = "epochs"
	batchPrefix = "events/"
	// The log keeps ten events for each task that the history does, within these bounds.
	leastKept, mostKept = 1000, 100_000
	maxEpochs           = 64
)

// head has the number of the newest event, and of the newest that a reader can no longer have.
type head struct {
	Last  uint64 `json:"last"`
	Floor uint64 `json:"floor"`
}

// epoch is one core's time as leader, which began after the event From. A cursor names the epoch that
// gave it, so that one from before a backup was restored is not taken for a place in what came since.
type epoch struct {
	Name string `json:"name"`
	From uint64 `json:"from"`
}

// Log is one coordinator's.
type Log struct {
	j *journal.Journal
	head
	epochs  []epoch
	entries []Entry
	// The last so many fresh entries are this turn's. Batches has the last number of each stored turn.
	fresh   int
	batches []uint64
	// storing is false until every replica can read the records. Unstored is the last event of that time.
	storing  bool
	unstored uint64
}

// Open loads the final states that were stored, and begins an epoch.
func Open(j *journal.Journal, boot tier.Boot) (*Log, error) {
	l := &Log{j: j}
	err := cmp.Or(journal.Load(boot, headKey, &l.head), journal.Load(boot, epochsKey, &l.epochs),
		journal.Each(boot, batchPrefix, func(_ string, stored *batch) {
			l.entries = append(l.entries, *stored...)
			l.batches = append(l.batches, l.entries[len(l.entries)-1].Number)
		}))
	l.epochs = append(l.epochs[max(len(l.epochs)-maxEpochs+1, 0):], epoch{boot.Seed, l.Last})
	return l, err
}

// Add appends an event. One with no Version gets its number for that.
func (l *Log) Add(e Entry) {
	l.Last++
	e.Number = l.Last
	l.entries, l.fresh = append(l.entries, e), l.fresh+1
}

// EndTurn stores this turn's final states, wakes the readers, and drops the oldest events.
func (l *Log) EndTurn(history tier.History) {
	fresh := l.entries[len(l.entries)-l.fresh:]
	if l.fresh = 0; !l.storing && l.j.MayWrite(journal.CapableFormat) {
		l.storing = true
		l.j.Put(epochsKey, l.epochs)
		l.saveHead()
	}
	if len(fresh) == 0 {
		return
	}
	l.j.TaskChanged(Topic)
	l.trim(min(max(10*history.Max, leastKept), mostKept) + len(fresh))
	if !l.storing {
		l.unstored = l.Last
		return
	}
	l.saveHead()
	var finals batch
	for _, e := range fresh {
		if e.State.Final() || e.Kind == task.ServiceEvent {
			finals = append(finals, e)
		}
	}
	if len(finals) > 0 {
		last := finals[len(finals)-1].Number
		l.batches = append(l.batches, last)
		l.j.Put(batchKey(last), finals)
	}
}

func (l *Log) saveHead() { l.j.Put(headKey, head{l.Last, max(l.Floor, l.unstored)}) }

func batchKey(last uint64) string { return fmt.Sprintf("%s%016x", batchPrefix, last) }

func (l *Log) trim(keep int) {
	if extra := len(l.entries) - keep; extra > 0 {
		l.Floor = max(l.Floor, l.entries[extra-1].Number)
		clear(l.entries[:extra])
		l.entries = l.entries[extra:]
	}
	for ; len(l.batches) > 0 && l.batches[0] <= l.Floor; l.batches = l.batches[1:] {
		l.j.Delete(batchKey(l.batches[0]))
	}
}
