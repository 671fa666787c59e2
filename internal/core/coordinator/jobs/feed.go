package jobs

import (
	"cmp"
	"math"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
)

// manyFeeds is how many feeds a stage may have for its max_parallel to take them in and out of the queue.
// Any more stay in it, and are paused.
const manyFeeds = 32

// feeding is a stage's feeds.
type feeding struct {
	// feeds is in the order in which their pins were first seen, and has the first inFeeds partitions.
	feeds     []*feed
	feedByPin map[string]*feed
	inFeeds   int
	// allowance is how many tasks each feed was last let start. Altered has those whose count has changed since.
	allowance int
	altered   []*feed
}

// feed stands in the queue for the tasks of a stage that were never offered. Partitions that are
// pinned have a feed for each node, so that a full node holds up no other.
type feed struct {
	scheduler.Feed
	// indices lists its tasks, unless it has all of a stage that has no pins. None before
	// next is unmade, and left are.
	indices    []int
	next, left int
	altered    bool
}

// feedOf returns the feed of a task, or with index -1 one that is in the queue. It may be nil.
func (s *stage) feedOf(index int) *feed {
	if index < 0 {
		if i := slices.IndexFunc(s.feeds, func(f *feed) bool { return f.Queued() }); i >= 0 {
			return s.feeds[i]
		}
		return nil
	}
	return s.feedByPin[s.PinOf(index)]
}

func (s *stage) fed() bool { return s.feedOf(-1) != nil || (s.gang != nil && s.gang.Queued()) }

func (s *stage) addFeed(pin string) *feed {
	if s.feedByPin == nil {
		s.feedByPin = map[string]*feed{}
	}
	f := &feed{Feed: scheduler.Feed{Template: s.Template, Owner: s, Pin: pin}}
	s.feeds, s.feedByPin[pin] = append(s.feeds, f), f
	return f
}

// extendFeeds gives the tasks that no feed has yet to theirs.
func (s *stage) extendFeeds() {
	if s.gang != nil {
		return
	}
	if len(s.Spec.AfterEach) > 0 {
		return // Each is given as it becomes ready.
	}
	if s.Plain > 0 && len(s.feeds) == 0 {
		s.countInFeed(s.addFeed(""), s.Unmade())
	}
	if size := s.partitions.Len(); s.inFeeds < size && !s.partitions.Pinned() {
		// Partitions that come later are packed from inputs, and so are not pinned either.
		if s.inFeeds = size; len(s.feeds) == 0 {
			s.addFeed("")
		}
		s.countInFeed(s.feeds[0], s.Unmade()-s.feeds[0].left)
	}
	for ; s.inFeeds < s.partitions.Len(); s.inFeeds++ {
		f := s.feedOf(s.inFeeds)
		if f == nil {
			f = s.addFeed(s.PinOf(s.inFeeds))
		}
		if s.IsUnmade(s.inFeeds) {
			f.indices = append(f.indices, s.inFeeds)
			s.countInFeed(f, 1)
		}
	}
}

// countInFeed adds to the tasks that a feed has left. The queue hears of it at the next refeed.
func (s *stage) countInFeed(f *feed, n int) {
	if f.left += n; !f.altered {
		f.altered, s.altered = true, append(s.altered, f)
	}
}

// behind is roughly how many of the feed's tasks go before this one.
func (f *feed) behind(index int) int {
	if f.indices != nil {
		index, _ = slices.BinarySearch(f.indices, index)
	}
	return max(index-f.next, 0)
}

func (s *stage) atMaxParallel() bool {
	return s.gang == nil && s.Spec.MaxParallel > 0 && s.active >= s.Spec.MaxParallel
}

// refeed puts a stage's feeds in the queue, or takes them out, by how many tasks it may start.
func (m *Manager) refeed(s *stage) {
	s.leaveGate()
	s.extendFeeds()
	allowance, pauses := cmp.Or(s.Spec.MaxParallel, math.MaxInt), s.Spec.MaxParallel > 0 && len(s.feeds) > manyFeeds
	switch {
	case !s.released || s.job.Held || s.Rest != nil || s.lockWaiting > 0 || !m.passGate(s):
		allowance = 0
	case s.gang != nil:
	case pauses:
		m.scheduler.Reconsider()
	case s.Spec.MaxParallel > 0:
		allowance -= s.active
	}
	if s.gang != nil {
		s.gang.Want(allowance > 0 && s.Unmade()+s.active == s.Size())
		return
	}
	feeds := s.altered
	if allowance != s.allowance {
		feeds = s.feeds
	}
	s.allowance, s.altered = allowance, nil
	for _, f := range feeds {
		if f.altered = false; pauses {
			f.Paused = s.atMaxParallel
		}
		m.scheduler.SetWeight(&f.Feed, min(f.left, allowance), f.left)
	}
}

// EachUnqueued passes on the tasks that stages have yet to make, and that no feed in the queue stands for.
func (m *Manager) EachUnqueued(visit func(scheduler.Waiters)) {
	for _, jb := range m.jobListing.From(0) {
		if jb.Outcome != nil {
			continue
		}
		for _, s := range jb.stages {
			n := s.Unmade() - s.visitUnpaired(visit)
			for _, f := range s.feeds {
				if f.Queued() {
					n -= f.left
				}
			}
			if idle, _ := s.idleRanks(); s.gang != nil && s.gang.Queued() {
				n = 0
			} else {
				n += idle
			}
			if t := s.Template; n > 0 && s.Rest == nil {
				visit(scheduler.Waiters{Template: t, Needs: t.Spec.Needs(), Count: n, Since: t.SubmittedAt, Why: s.whyUnqueued})
			}
		}
	}
}

// Next implements scheduler.Owner.
func (s *stage) Next(pin string) *scheduler.Task {
	m, f := s.manager, s.feedByPin[pin]
	for ; ; f.next++ {
		index := f.next
		if f.indices != nil {
			index = f.indices[f.next]
		}
		if !s.IsUnmade(index) {
			continue
		}
		t := m.makeTask(s, index)
		f.next++
		m.refeed(s)
		return t
	}
}
