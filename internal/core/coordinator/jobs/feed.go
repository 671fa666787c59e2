package jobs

import (
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
)

// feed stands in the queue for the tasks of a stage that were never offered. Partitions that are
// pinned have a feed for each node, so that a full node holds up no other.
type feed struct {
	scheduler.Feed
	// indices lists its tasks, unless it has all of a stage that has no partitions. None before
	// next is unmade, and left are.
	indices    []int
	next, left int
}

func (s *stage) findFeed(pin string) (int, bool) {
	return slices.BinarySearchFunc(s.feeds, pin, func(f *feed, pin string) int { return strings.Compare(f.Pin, pin) })
}

// feedOf returns the feed of a task, or with index -1 one that is in the queue. It may be nil.
func (s *stage) feedOf(index int) *feed {
	if index < 0 {
		if i := slices.IndexFunc(s.feeds, func(f *feed) bool { return f.Queued() }); i >= 0 {
			return s.feeds[i]
		}
	} else if i, found := s.findFeed(s.PinOf(index)); found {
		return s.feeds[i]
	}
	return nil
}

func (s *stage) fed() bool { return s.feedOf(-1) != nil }

// extendFeeds gives the tasks that no feed has yet to theirs.
func (s *stage) extendFeeds() {
	if s.Plain > 0 && len(s.feeds) == 0 {
		s.feeds = []*feed{{Feed: scheduler.Feed{Template: s.Template, Owner: s}, left: s.Unmade()}}
	}
	for ; s.inFeeds < len(s.partitions); s.inFeeds++ {
		pin := s.PinOf(s.inFeeds)
		i, found := s.findFeed(pin)
		if !found {
			s.feeds = slices.Insert(s.feeds, i, &feed{Feed: scheduler.Feed{Template: s.Template, Owner: s, Pin: pin}})
		}
		if f := s.feeds[i]; s.IsUnmade(s.inFeeds) {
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
func (m *Manager) refeed(s *stage) {
	s.extendFeeds()
	for _, f := range s.feeds {
		m.weigh(s, f)
	}
}

func (m *Manager) weigh(s *stage, f *feed) {
	weight := f.left
	if s.Spec.MaxParallel > 0 {
		weight = min(weight, s.Spec.MaxParallel-s.active)
	}
	if !s.released || s.Rest != nil || s.lockWaiting > 0 {
		weight = 0
	}
	m.scheduler.SetWeight(&f.Feed, weight)
}

// Next implements scheduler.Owner.
func (s *stage) Next(pin string) *scheduler.Task {
	i, _ := s.findFeed(pin)
	m, f := s.manager, s.feeds[i]
	for ; ; f.next++ {
		index := f.next
		if f.indices != nil {
			index = f.indices[f.next]
		}
		if !s.IsUnmade(index) {
			continue
		}
		t := m.makeTask(s, index)
		if f.next++; s.Spec.MaxParallel > 0 {
			m.refeed(s)
		} else {
			m.weigh(s, f)
		}
		return t
	}
}
