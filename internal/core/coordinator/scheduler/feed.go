package scheduler

import (
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Feed stands in the queue for tasks that its owner has yet to make, so that millions of them are
// one place in line.
type Feed struct {
	Template *Template
	Owner    Owner
	// Pin is the node that its tasks are pinned to, if their partitions name one.
	Pin string

	since time.Time
	place *place
}

// Queued reports whether the feed is in the queue.
func (f *Feed) Queued() bool { return f.place != nil }

// SetWeight says how many of a feed's tasks may start now. With none, it leaves the queue.
func (s *Scheduler) SetWeight(f *Feed, weight int) {
	switch {
	case weight > 0 && f.Queued():
		s.stale = s.stale || weight > f.place.Weight()
		f.place.SetWeight(weight)
	case weight > 0:
		f.since = s.j.Now
		cl := s.classOf(f.Template, &tier.Offer{Partition: &task.Partition{Node: f.Pin}}, "", f.Owner.Traits().Spare)
		f.place = s.enqueue(waiter{feed: f}, cl, weight)
	case f.Queued():
		s.dequeue(f.place)
	}
}

// Draw has the owner make the next task of a feed that is in the queue.
func (f *Feed) Draw() *Task {
	f.place.Advance()
	return f.Owner.Next(f.Pin)
}

// ExplainFeed says why the task that is so many behind the first of a queued feed waits.
func (s *Scheduler) ExplainFeed(f *Feed, behind int) task.Run { return s.explainPlace(f.place, behind) }
