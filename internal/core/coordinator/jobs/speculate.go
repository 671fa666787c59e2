package jobs

import (
	"slices"
	"time"
)

const (
	// A straggler has run half as long again as the median of its stage's latest keptDurations
	// successes, and at least leastStraggle, below which a second start would gain nothing.
	keptDurations = 101
	leastStraggle = 250 * time.Millisecond
)

func (s *stage) noteDuration(d time.Duration) {
	if s.Spec.Speculate {
		s.durations = append(s.durations[max(len(s.durations)-keptDurations+1, 0):], d)
	}
}

func (s *stage) straggleAfter() time.Duration {
	sorted := slices.Sorted(slices.Values(s.durations))
	return max(sorted[len(sorted)/2]*3/2, leastStraggle)
}

// watchStragglers starts looking once a quarter of a stage has succeeded and none of it waits.
func (m *Manager) watchStragglers(s *stage) {
	if s.stragglers.Pending() || len(s.durations) == 0 || s.Rest != nil || s.running == 0 || s.Unmade() > 0 || 4*s.succeeded < s.Size()-s.Skipped {
		return
	}
	limit := s.straggleAfter()
	s.stragglers = m.j.At(m.j.Now.Add(limit/8), func() {
		for _, t := range s.activeTasks() {
			if s.waiting == 0 {
				m.scheduler.Speculate(t, limit)
			}
		}
		m.watchStragglers(s)
	})
}
