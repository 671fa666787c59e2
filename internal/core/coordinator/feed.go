package coordinator

import (
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// feed stands in the queue for the tasks of a stage that were never offered. Partitions that are
// pinned have a feed for each node, so that a full node holds up no other.
type feed struct {
	stage *stage
	pin   string
	// indices lists its tasks, unless it has all of a stage that has no partitions. None before
	// next is unborn, and left are.
	indices    []int
	next, left int
	since      time.Time
	waiter     *waiter
}

func (s *stage) pinOf(index int) string {
	if index < len(s.partitions) {
		return s.partitions[index].Node
	}
	return ""
}

func (s *stage) findFeed(pin string) (int, bool) {
	return slices.BinarySearchFunc(s.feeds, pin, func(f *feed, pin string) int { return strings.Compare(f.pin, pin) })
}

// feedOf returns the feed of a task, or with index -1 one that is in the queue. It may be nil.
func (s *stage) feedOf(index int) *feed {
	if index < 0 {
		if i := slices.IndexFunc(s.feeds, func(f *feed) bool { return f.waiter != nil }); i >= 0 {
			return s.feeds[i]
		}
	} else if i, found := s.findFeed(s.pinOf(index)); found {
		return s.feeds[i]
	}
	return nil
}

func (s *stage) fed() bool { return s.feedOf(-1) != nil }

// extendFeeds gives the tasks that no feed has yet to theirs.
func (s *stage) extendFeeds() {
	if s.Count > 0 && len(s.feeds) == 0 {
		s.feeds = []*feed{{stage: s, left: s.unborns()}}
	}
	for ; s.inFeeds < len(s.partitions); s.inFeeds++ {
		pin := s.pinOf(s.inFeeds)
		i, found := s.findFeed(pin)
		if !found {
			s.feeds = slices.Insert(s.feeds, i, &feed{stage: s, pin: pin})
		}
		if f := s.feeds[i]; s.unborn(s.inFeeds) {
			f.indices, f.left = append(f.indices, s.inFeeds), f.left+1
		}
	}
}

// behind is roughly how many of the feed's tasks go before this one.
func (f *feed) behind(index int) int {
	if f.indices != nil {
		index, _ = slices.BinarySearch(f.indices, index)
	}
	return max(index-f.next, 0)
}

// refeed puts a stage's feeds in the queue, or takes them out, by how many tasks it may start.
func (c *Core) refeed(s *stage) {
	s.extendFeeds()
	for _, f := range s.feeds {
		c.weigh(f)
	}
}

func (c *Core) weigh(f *feed) {
	s, weight := f.stage, f.left
	if s.Spec.MaxParallel > 0 {
		weight = min(weight, s.Spec.MaxParallel-s.active)
	}
	switch wanted := weight > 0 && s.released && s.Rest == nil && s.lockWaiting == 0; {
	case wanted && f.waiter != nil:
		c.stale = c.stale || weight > int(f.waiter.weight)
		c.reweigh(f.waiter, weight)
	case wanted:
		f.waiter, f.since = &waiter{feed: f}, c.j.Now
		c.enqueue(f.waiter, c.classOf(s.Template, &tier.Offer{Partition: &task.Partition{Node: f.pin}}, "", s.early()), weight)
	case f.waiter != nil:
		c.dequeue(f.waiter)
	}
}

// draw makes the next task of a feed that is in the queue.
func (c *Core) draw(f *feed) *entry {
	s := f.stage
	for ; ; f.next++ {
		index := f.next
		if f.indices != nil {
			index = f.indices[f.next]
		}
		if !s.unborn(index) {
			continue
		}
		e := c.materialise(s, index)
		f.next++
		f.waiter.ticket++
		if s.Spec.MaxParallel > 0 {
			c.refeed(s)
		} else {
			c.weigh(f)
		}
		return e
	}
}
