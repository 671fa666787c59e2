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
	// Paused, if set, holds the feed back while it is true. It spares an owner of thousands of feeds
	// from taking them all out of the queue.
	Paused func() bool
	// Server, if set, starts the feed's tasks in place of the scheduler.
	Server Server

	since time.Time
	place *place
}

// Server is a feed's own way of starting its tasks. It is asked in its turn in each pass, while all that
// it needs is within its team's quota. It states no demand, and never fails by its route.
type Server interface {
	// Whole is what Serve would add to its team's holdings.
	Whole() task.Resources
	// Serve reports whether it did something, after which it may be asked again in the same pass.
	Serve() bool
	// Why says what it waits for.
	Why() task.Run
}

// Queued reports whether the feed is in the queue.
func (f *Feed) Queued() bool { return f.place != nil }

// SetWeight says how many of a feed's tasks may start now, and how many wait in all. With none that
// may start, it leaves the queue.
func (s *Scheduler) SetWeight(f *Feed, weight, total int) {
	switch {
	case weight > 0 && f.Queued():
		s.stale = s.stale || weight > f.place.Weight()
		f.place.SetWeight(weight, total)
	case weight > 0:
		var own *Feed
		if f.since = s.j.Now; f.Paused != nil || f.Server != nil {
			own = f
		}
		cl := s.classOf(f.Template, &tier.Offer{Partition: &task.Partition{Node: f.Pin}}, "", own, f.Owner.Traits().Spare)
		f.place = s.enqueue(waiter{feed: f}, cl, weight, total)
	case f.Queued():
		s.dequeue(f.place)
	}
}

// Reconsider asks for a pass, because a feed is no longer Paused, or its Server has something to do.
func (s *Scheduler) Reconsider() { s.stale = true }

// Draw has the owner make the next task of a feed that is in the queue.
func (f *Feed) Draw() *Task {
	f.place.Advance()
	return f.Owner.Next(f.Pin)
}

// ExplainFeed says why the task that is so many behind the first of a queued feed waits.
func (s *Scheduler) ExplainFeed(f *Feed, behind int) task.Run { return s.explainPlace(f.place, behind) }
