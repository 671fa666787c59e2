package scheduler

import (
	"cmp"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/usage"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// An attempt is charged for the time between its start and its end, both by its node's clock. While
// it runs, or if its node never says, this coordinator's clock stands in: hosts never compare clocks.

// Book returns the totals of what has ended.
func (s *Scheduler) Book() *usage.Book { return s.book }

// Usage returns what was held from one day and before another, by attempts that run too.
func (s *Scheduler) Usage(from, to time.Time) *usage.Snapshot {
	snapshot := s.book.Snapshot(from, to)
	for _, a := range s.attempts {
		if !a.Began.IsZero() {
			snapshot.Running = append(snapshot.Running, s.heldSoFar(a))
		}
	}
	return snapshot
}

func (s *Scheduler) startMeter(a *Attempt, at time.Time) {
	a.Began = at
	s.book.CountRunning(a.task.Owner.Traits().Job, a.Needs(), at, 1)
}

// resumeMeter follows a rebuild. The first format stored no Began.
func (s *Scheduler) resumeMeter(a *Attempt) {
	if a.Run.State != task.Running {
		return
	}
	s.startMeter(a, cmp.Or(a.Began, a.Run.StartedAt, s.j.Now))
	if s.j.Fresh && a.Silent.IsZero() {
		// The time since the backup was taken is nobody's use.
		a.Silent = cmp.Or(s.book.LastAlive(), a.Began)
	}
}

// noteReach stops or restarts the meter, after the attempt may have become unreachable or come back.
func (s *Scheduler) noteReach(a *Attempt) {
	if !s.Unreachable(a) {
		a.Silent = time.Time{}
	} else if a.Silent.IsZero() {
		a.Silent = s.j.Now
	}
}

// usageLabels spares decoding the task's partition unless usage is kept by labels.
func (s *Scheduler) usageLabels(t *Task) string {
	if len(s.settings.Usage.Labels) == 0 {
		return ""
	}
	labels := t.Spec.Labels
	if p := t.Partition(); p != nil {
		labels = partitions.Overlay(labels, p.Labels)
	}
	return s.book.Labels(labels)
}

func (s *Scheduler) heldSoFar(a *Attempt) usage.Attempt {
	t := a.task
	held := usage.Attempt{
		Account: usage.Account{
			Team: s.Team(t.Template).Name, Owner: t.User, Route: t.Route, Labels: s.usageLabels(t),
		},
		Job: t.Owner.Traits().Job, Needs: a.Needs(), Start: cmp.Or(a.Began, s.j.Now),
	}
	held.Length = max(cmp.Or(a.Silent, s.j.Now).Sub(held.Start), 0)
	return held
}

// measure puts what a node says of an attempt's end in place of an estimate, and reports whether it
// could. Nothing can have started before earliest, by this coordinator's clock.
func (s *Scheduler) measure(held *usage.Attempt, run task.Run, earliest time.Time) bool {
	length := run.FinishedAt.Sub(run.StartedAt)
	if run.StartedAt.IsZero() {
		run.StartedAt, length = s.j.Now, 0
	}
	// The end of a lost attempt is stamped by whoever gave it up, and a node's clock may have been set meanwhile.
	if run.Reason == task.ReasonLost || length < 0 || length > 2*s.j.Now.Sub(earliest)+time.Hour {
		return false
	}
	held.Length, held.Estimated = length, false
	held.CPUTime, held.PeakMemory = time.Duration(run.CPUTimeMS)*time.Millisecond, run.PeakRSSBytes
	// The node's clock chooses the day, as far as it can be right.
	held.Start = earliest.Add(min(max(run.StartedAt.Sub(earliest), 0), s.j.Now.Sub(earliest)-length))
	return true
}

// charge writes down an attempt that is being retired. One that was abandoned may still run.
func (s *Scheduler) charge(a *Attempt) {
	if !a.Began.IsZero() {
		s.book.CountRunning(a.task.Owner.Traits().Job, a.Needs(), a.Began, -1)
	}
	if !a.tried() && !a.abandoned {
		return
	}
	held := s.heldSoFar(a)
	held.Estimated = true
	if a.abandoned {
		s.book.Expect(a.Offer.ID, &held, a.tried())
	} else {
		s.measure(&held, a.Run, a.task.SubmittedAt)
	}
	if a.tried() {
		s.book.Record(&held)
	}
}

// chargeLate takes a report of an attempt that is no longer live.
func (s *Scheduler) chargeLate(r *tier.Report) {
	if r.State.Final() {
		s.book.Correct(r.ID, func(held *usage.Attempt) bool {
			// One that is lost stays an estimate, but counts even if it was never heard to start.
			return r.Reason == task.ReasonLost || (r.Node != "" && !r.Refused && s.measure(held, r.Run, held.Start.Add(-time.Hour)))
		})
	}
}
