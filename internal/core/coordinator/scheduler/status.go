package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Leading returns the live attempt that stands for the task, or nil: one that runs within reach,
// or else one that runs, or else the latest.
func (s *Scheduler) Leading(t *Task) *Attempt {
	var best *Attempt
	for _, a := range t.Attempts() {
		if best == nil || best.Run.State != task.Running || (a.Run.State == task.Running && s.Unreachable(best) && !s.Unreachable(a)) {
			best = a
		}
	}
	return best
}

// State returns the task's.
func (s *Scheduler) State(t *Task) task.State {
	if t.Final() {
		return t.Outcome.State
	}
	if a := s.Leading(t); (a != nil && a.Run.State != task.Pending) || (a == nil && t.lingers()) {
		return task.Running
	}
	return task.Pending
}

// Run returns the task's state as users see it, and its tier.
func (s *Scheduler) Run(t *Task) (task.Run, string) {
	if t.Final() {
		return *t.Outcome, t.Tier
	}
	a := s.Leading(t)
	if a == nil && t.lingers() {
		return t.lingering()
	}
	if a == nil {
		return s.whyWaiting(t), ""
	}
	run := a.Run
	run.Unreachable, run.Suspect = s.Unreachable(a), s.suspect(a)
	run.Healthy = run.Healthy && !run.Unreachable && !run.Suspect
	switch {
	case t.Cancel != nil:
		run.Message = "is being ended: " + t.Cancel.Message
	case run.State != task.Pending:
	case run.Unreachable || !s.childOf(a).Reachable():
		run.Reason, run.Message = task.ReasonTierUnreachable, "was offered to a part of the tier "+a.Tier+" that does not answer"
	case t.gang() != nil && run.Reason != task.ReasonPreparing:
		why := t.gang().Explain()
		run.Reason, run.Message = why.Reason, why.Message
	case run.Node != "":
		// It has its room, and its node says what it waits for.
	case a.Offer.Mode == tier.Reserve:
		run.Reason, run.Message = task.ReasonInsufficientResources, "was passed over for too long, so a node is being emptied for it"
	case a.Offer.Mode == tier.Preempt:
		run.Message = "waits for the tasks that it preempts to end"
	}
	return run, a.Tier
}

// suspect reports whether a tier doubts a service's instance, or is itself out of reach. Tiers are
// pinged so often that their silence dates from their last word.
func (s *Scheduler) suspect(a *Attempt) bool {
	child := s.childOf(a)
	return a.Run.Suspect || (!child.Reachable() && s.j.Now.Sub(child.End.Heard()) >= child.DoubtAfter() &&
		a.Run.State == task.Running && a.task.Owner.Traits().Service != "")
}

// QueueReason is the Reason of a queued task's Run, without the cost of its message.
func (s *Scheduler) QueueReason(t *Task) task.Reason { return s.reasonOf(t.place.Line) }

func (s *Scheduler) whyWaiting(t *Task) task.Run {
	run := task.Run{State: task.Pending, Reason: task.ReasonStarting}
	switch p := t.Progress; {
	case t.IsHeld():
		return WhyHeld(t.Owner.Traits().Job)
	case t.Queued():
		return s.explainPlace(t.place, 0)
	case t.AwaitsLocks():
		run.Reason, run.Message = task.ReasonLock, s.locks.Explain(t.locks)
	case p != nil && p.backoff.Pending():
		run.Reason, run.Message = task.ReasonBackoff, fmt.Sprintf("starts again in %v", p.ReadyAt.Sub(s.j.Now).Round(100*time.Millisecond))
		if len(p.Past) > 0 {
			last := p.Past[len(p.Past)-1]
			run.Message += fmt.Sprintf("; attempt %d ended: %s", last.Number, DescribeEnd(last.Run))
		}
	default:
		return t.Owner.WhyUnmade(t.Index)
	}
	return run
}

// DescribeEnd words how a run ended.
func DescribeEnd(run task.Run) string {
	switch {
	case run.State == task.Success:
		return "exited with 0"
	case run.Message != "":
		return run.Message
	}
	return string(run.Reason)
}

// Status returns the task as users see it.
func (s *Scheduler) Status(t *Task) task.Status {
	status := task.Status{
		ID: t.ID, Version: 1, Owner: t.User, Team: t.Team, Route: t.Route, Priority: t.Priority,
		SubmittedAt: t.SubmittedAt, Spec: partitions.Show(t.Spec, t.ID, t.Partition()),
	}
	status.Run, status.Tier = s.Run(t)
	if status.Node != "" {
		status.Placed = s.whyThere(t, &status)
	}
	traits := t.Owner.Traits()
	status.Job, status.Stage, status.Service = traits.Job, traits.Stage, traits.Service
	if t.Progress != nil {
		status.Version, status.Refusals, status.Attempts = t.Version, t.Refusals, s.AttemptsOf(t)
	}
	switch reason := status.Reason; {
	case reason == task.ReasonHeld || reason == task.ReasonQuota || reason == task.ReasonLock:
		// No tier is asked meanwhile, so what one said earlier would stand long after it was true.
		status.Refusals = nil
	case t.Queued() && len(status.Refusals) == 0 && reason != task.ReasonStarting:
		status.Refusals = s.explain(t.place.Line).refusals
	}
	return status
}

// AttemptsOf returns, by number, the attempts that a leaf tried to start.
func (s *Scheduler) AttemptsOf(t *Task) []task.Attempt {
	attempts := slices.Clone(t.Past)
	for _, a := range t.Live {
		if a.Run.Node != "" {
			attempts = append(attempts, a.shown())
			attempts[len(attempts)-1].Unreachable = s.Unreachable(a)
		}
	}
	slices.SortStableFunc(attempts, func(a, b task.Attempt) int { return a.Number - b.Number })
	return attempts
}

// Locate says where the output of a task's attempt is. Number 0 means the one that counts.
func (s *Scheduler) Locate(t *Task, number int) (tier.Location, error) {
	var attempts []task.Attempt
	if t.Progress != nil {
		attempts = s.AttemptsOf(t)
	}
	wanted := func(a task.Attempt) bool { return a.Number == number }
	if number == 0 && len(attempts) > 0 {
		run, _ := s.Run(t)
		wanted = func(a task.Attempt) bool {
			return a.Path == run.Path && a.StartedAt.Equal(run.StartedAt) && a.State == run.State
		}
		if !slices.ContainsFunc(attempts, wanted) {
			wanted = func(task.Attempt) bool { return true }
		}
	}
	for _, a := range slices.Backward(attempts) {
		if wanted(a) && a.Node != "" {
			return tier.Location{Attempt: a.ID, Tier: a.Tier, Path: a.Path, Final: number != 0 || t.Final()}, nil
		}
	}
	if number != 0 && (t.Final() || (t.Progress != nil && number <= t.Number)) {
		return tier.Location{}, fmt.Errorf("%w: the task %q has no attempt %d with output", task.ErrNotFound, t.ID, number)
	}
	return tier.Location{Final: t.Final()}, nil
}
