package jobs

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/task"
)

// conditional reports whether the stage is there to run after a failure, too or only.
func (s *stage) conditional() bool {
	return s.Spec.When == task.WhenFailure || s.Spec.When == task.WhenAlways
}

// awaits reports whether one of its after stages still holds the stage back.
func (s *stage) awaits(before *stage) bool {
	if s.conditional() {
		return !before.over
	}
	return !before.succeeds()
}

// markOver notes that a stage has ended, and so has all that comes before it. A stage can fail while
// the one that doomed it still runs, and nothing must clean up then.
func (m *Manager) markOver(s *stage) {
	underWay := func(before *stage) bool { return !before.over }
	if s.over || s.Outcome == nil || slices.ContainsFunc(s.after, underWay) || slices.ContainsFunc(s.pairedWith, underWay) {
		return
	}
	s.over = true
	for _, follower := range slices.Concat(s.followers, s.pairedFollowers) {
		m.unsettle(follower)
		m.markOver(follower)
	}
}

// skipIfUnneeded skips a stage whose wait is over, if its when says so, or if it only follows such stages.
func (m *Manager) skipIfUnneeded(s *stage) bool {
	switch {
	case s.Spec.When == task.WhenFailure && !slices.ContainsFunc(s.after, (*stage).doomed):
		m.skip(s, "no stage that it follows failed")
	case !s.conditional() && len(s.after) > 0 && !slices.ContainsFunc(s.after, func(before *stage) bool { return !before.Unneeded }):
		m.skip(s, "every stage that it follows was skipped")
	}
	return s.Unneeded
}

func (m *Manager) skip(s *stage, why string) {
	s.Enough, s.Unneeded = true, !s.begun()
	m.halt(s, task.ReasonTerminated, "was not needed: "+why)
}

// handlers returns a test for the stages that deal with a failure: the conditional ones, and those that
// follow nothing else.
func handlers() func(*stage) bool {
	return remembered(func(s *stage, handles func(*stage) bool) bool {
		before := s.before()
		return s.conditional() || (len(before) > 0 && !slices.ContainsFunc(before, func(b *stage) bool { return !handles(b) }))
	})
}

// stopFor ends a job because of a stage whose on_failure is stop. It spares the handlers.
func (m *Manager) stopFor(cause *stage) {
	handles := handlers()
	m.stopJob(cause.job, fmt.Sprintf("stopped because %s failed", cause.failures[0].Task), func(s *stage) bool { return s != cause && handles(s) })
}

// runsAgain returns a test for the stages of a failed job that a retry runs whole, though they may have
// succeeded: a conditional one that follows a stage which did not, and all that follows such a one.
func runsAgain() func(*stage) bool {
	return remembered(func(s *stage, again func(*stage) bool) bool {
		return (s.conditional() && slices.ContainsFunc(s.after, (*stage).doomed)) || slices.ContainsFunc(s.before(), again)
	})
}

// before returns the stages that this one follows in any way.
func (s *stage) before() []*stage { return slices.Concat(s.after, s.pairedWith) }

// remembered works out once for each stage a test that asks the same of other stages.
func remembered(test func(s *stage, self func(*stage) bool) bool) (self func(*stage) bool) {
	known := map[*stage]bool{}
	return func(s *stage) bool {
		if _, seen := known[s]; !seen {
			known[s] = test(s, self)
		}
		return known[s]
	}
}
