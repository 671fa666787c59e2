package scheduler

import (
	"cmp"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// A held task waits, but takes no locks and no place in the queue.

// IsHeld reports whether the task, or what it belongs to, waits to be released.
func (t *Task) IsHeld() bool { return (t.Progress != nil && t.Held) || t.Owner.Traits().Held }

// CheckUpdate returns an error unless the caller may ask for this, and it can be stored.
func (s *Scheduler) CheckUpdate(caller tier.Caller, u *task.Update) (err error) {
	if u.Held != nil && *u.Held {
		err = s.j.Require(journal.CapableFormat, "held")
	}
	if u.Priority != nil {
		err = cmp.Or(err, reject.UnlessAllowed(caller, *u.Priority))
	}
	return err
}

// Revise makes a change that bears on how these tasks wait, such as to their priority or whether they
// are held. Each then takes its turn afresh, and the attempts that nodes have yet to start are asked back.
func (s *Scheduler) Revise(tasks []*Task, change func()) {
	var waiting []*Task
	for _, t := range tasks {
		if t.waiting {
			waiting = append(waiting, t)
			s.stopWaiting(t)
		}
	}
	change()
	for _, t := range tasks {
		s.recallUnstarted(t)
	}
	for _, t := range waiting {
		if len(t.Touch().Live) == 0 {
			s.releaseLocks(t)
			t.locks = nil // Its claim has its old priority.
		}
		if t.ReadyAt.Before(s.j.Now) {
			t.ReadyAt = s.j.Now
		}
		s.Save(t)
		s.Wait(t)
	}
}

// recallUnstarted may come too late: the attempt then runs.
func (s *Scheduler) recallUnstarted(t *Task) {
	for _, a := range t.Attempts() {
		if a.Run.State == task.Pending && a.Run.Node == "" && a.Cancel == nil {
			a.recalled = true
			s.childOf(a).Recall(a.Offer.ID)
		}
	}
}

// WhyHeld is the Run of a task that is held. Job is empty for one that is held by itself.
func WhyHeld(job string) task.Run {
	if job == "" {
		return task.Run{State: task.Pending, Reason: task.ReasonHeld, Message: "waits to be released"}
	}
	return task.Run{State: task.Pending, Reason: task.ReasonHeld, Message: "waits for the job " + job + " to be released"}
}
