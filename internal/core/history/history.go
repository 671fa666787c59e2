// Package history owns how long finished things are kept, and the order in which things are listed.
// It does no I/O.
package history

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/tier"
)

// namedKeep is how long an id that a user gave is remembered, whatever the bounds, so that a client
// which repeats a submission does not run it twice.
const namedKeep = 10 * time.Minute

type ending[T any] struct {
	item  T
	at    time.Time
	named bool
}

// Queue holds finished items, oldest first.
type Queue[T any] struct {
	kept []ending[T]
	// spared are past the bounds, but named.
	spared []ending[T]
}

// Add notes that an item finished. Named means that a user chose its id.
func (q *Queue[T]) Add(item T, at time.Time, named bool) {
	q.kept = append(q.kept, ending[T]{item, at, named})
}

// Evict passes to drop each item that is past the bounds, and asks for a turn when the next will be.
func (q *Queue[T]) Evict(j *journal.Journal, bounds tier.History, drop func(T)) {
	for len(q.kept) > 0 && (len(q.kept) > bounds.Max || j.Wake.Await(q.kept[0].at.Add(bounds.Keep))) {
		if oldest := shift(&q.kept); oldest.named {
			q.spared = append(q.spared, oldest)
		} else {
			drop(oldest.item)
		}
	}
	for len(q.spared) > 0 && j.Wake.Await(q.spared[0].at.Add(namedKeep)) {
		drop(shift(&q.spared).item)
	}
}

func shift[T any](list *[]T) T {
	var zero T
	first := (*list)[0]
	(*list)[0], *list = zero, (*list)[1:]
	return first
}
