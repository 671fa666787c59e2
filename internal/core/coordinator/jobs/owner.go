package jobs

import (
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/depend"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/task"
)

// A stage is the scheduler.Owner of its tasks, and their catalog.Series.

// Traits implements scheduler.Owner.
func (s *stage) Traits() scheduler.Traits {
	return scheduler.Traits{Job: s.job.ID, Stage: s.Spec.Name, Spare: s.early(), Gang: s.asGang(), Held: s.job.Held}
}

// Partition implements scheduler.Owner.
func (s *stage) Partition(index int) *task.Partition {
	return s.partitions.At(index)
}

// HoldsBack implements scheduler.Owner. Offered beside a task that they wait for, early tasks could
// take its room on the way down, be preempted for it, and do so again for ever.
func (s *stage) HoldsBack() bool { return s.job.queued+s.job.offered > 0 }

// CanMakeWay implements scheduler.Owner.
func (s *stage) CanMakeWay() bool {
	return slices.ContainsFunc(s.job.early, func(s *stage) bool { return s.early() && s.Rest == nil && s.active > s.waiting })
}

// Count implements scheduler.Owner.
func (s *stage) Count(phase scheduler.Phase, n int) {
	switch phase {
	case scheduler.Waiting:
		s.waiting += n
		s.job.inLine += n
	case scheduler.AwaitingLocks:
		// The rest of the stage is held back, since its tasks all want the same locks.
		s.lockWaiting += n
		s.manager.refeed(s)
	case scheduler.Queued:
		s.job.queued += n
	case scheduler.Offered:
		s.job.offered += n
	case scheduler.Running:
		s.running += n
		s.manager.unsettle(s)
	}
}

// Changed implements scheduler.Owner.
func (*stage) Changed(*scheduler.Task) {}

// Ended implements scheduler.Owner.
func (s *stage) Ended(t *scheduler.Task) {
	m, run := s.manager, t.Outcome
	s.active--
	s.reviewRank(t)
	delete(s.unended, t.Index)
	s.job.active = m.j.Now
	m.markOutcome(s, t.Index, run.State == task.Success)
	m.keepOutputs(s, t)
	switch {
	case run.State == task.Success:
		s.succeeded++
		s.noteDuration(t.RanFor)
		m.keepResult(s, t)
	case s.Enough:
		s.Dropped++
		m.saveStanding(s)
	default:
		s.failed++
		m.noteFailure(s, t)
	}
	m.gates.Ended(depend.Ref{ID: t.ID, Serial: t.Serial}, run.State)
	for _, follower := range s.pairedFollowers {
		m.pairEnded(follower, t.Index)
	}
	m.unsettle(s)
}

// Restored implements scheduler.Owner.
func (s *stage) Restored(t *scheduler.Task) {
	s.reviewRank(t)
	if s.tasks[t.Index] = t; !t.Final() {
		s.activate(t)
	} else if run := t.Outcome; run.State == task.Success && !run.StartedAt.IsZero() {
		s.noteDuration(run.FinishedAt.Sub(run.StartedAt))
	}
}

// Forget implements scheduler.Owner.
func (s *stage) Forget(t *scheduler.Task) {
	// A map never gives back its room, and a job may long outlive its tasks.
	if delete(s.tasks, t.Index); len(s.tasks) == 0 {
		s.tasks = map[int]*scheduler.Task{}
	}
}

// Name implements catalog.Series.
func (s *stage) Name() string { return s.job.ID + "." + s.Spec.Name }

// Common implements catalog.Series.
func (s *stage) Common() *scheduler.Template { return s.Template }

// Kept implements catalog.Series.
func (s *stage) Kept() map[int]*scheduler.Task { return s.tasks }

// Fate implements catalog.Series.
func (s *stage) Fate() *task.Run { return s.Rest }

// Make implements catalog.Series.
func (s *stage) Make(index int) *scheduler.Task {
	defer s.manager.refeed(s)
	return s.manager.makeTask(s, index)
}

// PinOf implements catalog.Series.
func (s *stage) PinOf(index int) string {
	return s.partitions.PinOf(index)
}
