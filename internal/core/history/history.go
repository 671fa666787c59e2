// Package history owns how long finished things are kept, and the order in which things are listed.
// It does no I/O.
package history

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/tier"
)

// An id that a user gave is remembered for namedKeep, whatever the bounds, so that a client which
// repeats a submission does not run it twice. Of each user's, the latest maxSpared are.
const (
	namedKeep = 10 * time.Minute
	maxSpared = 50_000
)

// Item is something that finishes.
type Item interface {
	// Submitter is the user whose it is.
	Submitter() string
}

type ending[T any] struct {
	item  T
	at    time.Time
	named bool
}

// Queue holds finished items, oldest first.
type Queue[T Item] struct {
	kept []ending[T]
	// spared has, by user, those that are past the bounds, but named.
	spared map[string][]ending[T]
	// users has the keys of spared, in an order that is the same in every run.
	users []string
}

// Add notes that an item finished. Named means that a user chose its id.
func (q *Queue[T]) Add(item T, at time.Time, named bool) {
	q.kept = append(q.kept, ending[T]{item, at, named})
}

// Evict passes to drop each item that is past the bounds, and asks for a turn when the next will be.
func (q *Queue[T]) Evict(j *journal.Journal, bounds tier.History, drop func(T)) {
	for len(q.kept) > 0 && (len(q.kept) > bounds.Max || j.Wake.Await(q.kept[0].at.Add(bounds.Keep))) && !j.Yield() {
		if oldest := shift(&q.kept); oldest.named {
			q.spare(oldest)
		} else {
			drop(oldest.item)
		}
	}
	q.users = slices.DeleteFunc(q.users, func(user string) bool {
		own := q.spared[user]
		for len(own) > 0 && (len(own) > maxSpared || j.Wake.Await(own[0].at.Add(namedKeep))) && !j.Yield() {
			drop(shift(&own).item)
		}
		if q.spared[user] = own; len(own) == 0 {
			delete(q.spared, user)
		}
		return len(own) == 0
	})
}

func (q *Queue[T]) spare(e ending[T]) {
	user := e.item.Submitter()
	if q.spared == nil {
		q.spared = map[string][]ending[T]{}
	}
	if q.spared[user] == nil {
		q.users = append(q.users, user)
	}
	q.spared[user] = append(q.spared[user], e)
}

func shift[T any](list *[]T) T {
	var zero T
	first := (*list)[0]
	(*list)[0], *list = zero, (*list)[1:]
	return first
}

// EndOf returns when a stored item ended, by this daemon's clock as nearly as can be told. The time
// of its end is its node's, whose clock may be far off; that of its submission is ours.
func EndOf(j *journal.Journal, submitted, finished time.Time) time.Time {
	switch {
	case finished.After(j.Now):
		return j.Now
	case finished.Before(submitted):
		return submitted
	}
	return finished
}
