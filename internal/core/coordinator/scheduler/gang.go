package scheduler

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Gang decides for tasks that have one fate: its ranks. The scheduler keeps a rank's attempts, of which
// it has one at most, and ends one that is cancelled. It never queues, retries or concludes a rank.
type Gang interface {
	// Review follows whatever may have changed a rank's attempt, or cancelled it.
	Review(*Task)
	// AttemptEnded is told how an attempt ended, unless its rank was cancelled.
	AttemptEnded(t *Task, run task.Run, refused bool)
	// Begun reports whether the ranks' attempts have been told to start.
	Begun() bool
	// Lingers reports whether a rank that has no attempt counts as running.
	Lingers(*Task) bool
	// Explain says what ranks wait for that have been offered.
	Explain() task.Run
}

func (t *Task) gang() Gang { return t.Owner.Traits().Gang }

func (t *Task) lingers() bool {
	g := t.gang()
	return g != nil && t.Progress != nil && g.Lingers(t)
}

// lingering is Run for a rank that lingers.
func (t *Task) lingering() (task.Run, string) {
	last := t.Past[len(t.Past)-1]
	return task.Run{
		State: task.Running, Path: last.Path, Node: last.Node, StartedAt: last.StartedAt,
		Message: "has ended, and waits for the rest of its gang: " + DescribeEnd(last.Run),
	}, last.Tier
}

// RouteOf returns a template's route, which must not be changed.
func (s *Scheduler) RouteOf(t *Template) *routes.Route { return &s.routes[t.Route].Route }

// TiersOf returns the tiers of a template's route, and whether all have had their time to answer.
func (s *Scheduler) TiersOf(t *Template) (names []string, complete bool) {
	names = s.tiersOf(s.routes[t.Route])
	return names, !slices.ContainsFunc(names, s.expected)
}

// Link returns the link to a tier, or nil if it has never answered.
func (s *Scheduler) Link(name string) *downlink.Child { return s.child(name) }

// MayAnswer reports whether a tier is out of reach, and has not been so for its lost_after.
func (s *Scheduler) MayAnswer(name string) bool {
	if child := s.child(name); child != nil {
		return !child.Reachable() && !child.Silent
	}
	return !s.nextPass.Await(s.born.Add(s.lostAfter(name)))
}

// WorkOf returns what would go down the tree with a task's attempt.
func (s *Scheduler) WorkOf(t *Task) *tier.Work { return s.workOf(t) }

// TakeAnswers returns the answers to surveys that have come since it was last called.
func (s *Scheduler) TakeAnswers() []*tier.Answer {
	answers := s.answers
	s.answers = nil
	return answers
}

// notePassedOver remembers, for the rest of a pass, a line that has found no room.
func (s *Scheduler) notePassedOver(l *line) {
	if l.Class.Key.Spare {
		return
	}
	if s.roomless == nil {
		s.roomless = map[string]time.Time{}
	}
	since := l.Head().Item.since()
	for _, name := range s.tiersOf(l.Class.Data.route) {
		if oldest := s.roomless[name]; oldest.IsZero() || since.Before(oldest) {
			s.roomless[name] = since
		}
	}
}

// OldestPassedOver returns, during a pass, since when tasks that came before in it have waited for a
// tier's room. It is zero if none has.
func (s *Scheduler) OldestPassedOver(name string) time.Time { return s.roomless[name] }

// OfferRank makes a rank's attempt, from an offer that has its Seat, Mode and Number.
func (s *Scheduler) OfferRank(t *Task, at string, offer tier.Offer) {
	t.Touch().Number, t.Refusals = offer.Number-1, nil
	s.offer(t, at, s.child(at), offer)
	s.reconcile(t)
}

// StartRanks sends a roster to the tier that holds this one of its ranks, and so all.
func (s *Scheduler) StartRanks(a *Attempt, roster *tier.Roster) { s.childOf(a).Start(roster) }

// EndRank has a rank's attempt ended, for its gang's sake.
func (s *Scheduler) EndRank(t *Task, message string) {
	s.OrderEnd(t.Live[0], task.ReasonGangFailed, message)
	s.reconcile(t)
}

// AbandonRank gives up on a rank's attempt that is out of reach.
func (s *Scheduler) AbandonRank(t *Task, message string) {
	a, reason := t.Live[0], task.ReasonLost
	if !t.gang().Begun() {
		// It cannot have started, so it is no part of the task's past.
		a.Run, reason = task.Run{}, task.ReasonNodeFault
	}
	s.abandon(a, reason, message)
	t.gang().AttemptEnded(t, a.Run, false)
	s.reconcile(t)
}

// ClearRank follows the end of a generation that another is to follow.
func (s *Scheduler) ClearRank(t *Task) {
	t.ReadyAt = s.j.Now
	s.Save(t)
	s.reconcile(t)
}

// FinishRank gives a rank that has no attempt its final state.
func (s *Scheduler) FinishRank(t *Task, run task.Run, at string) {
	if run.Node == "" {
		at = ""
	}
	s.finish(t, run, at)
}

// takeRankEnd takes a final report of a rank's attempt, and reports whether that was all there is to do.
// An attempt that was only ever held leaves no trace, unless it failed by itself.
func (s *Scheduler) takeRankEnd(a *Attempt, run task.Run, refused bool) bool {
	t, g := a.task, a.task.gang()
	if g == nil || t.Cancel != nil {
		return false
	}
	if refused || (!g.Begun() && !IsOwnFailure(run.Reason)) {
		a.Run = task.Run{}
	}
	if run.Reason == task.ReasonPreempted {
		s.j.Count(tier.Event{Kind: tier.Preempted, Route: t.Route})
	}
	s.remove(a)
	g.AttemptEnded(t, run, refused)
	s.Save(t)
	s.reconcile(t)
	return true
}
