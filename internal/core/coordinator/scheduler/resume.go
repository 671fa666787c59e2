package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Restore gives the tasks that were added their stored progress, and counts them wherever they
// were counted. Unadded returns a task that its owner stores no record of, or nil. Restore returns
// the tasks that are not final, oldest first, for Resume.
func (s *Scheduler) Restore(boot tier.Boot, unadded func(id string) *Task) (open []*Task, err error) {
	var orphan error
	err = journal.Each(boot, progressPrefix, func(id string, p *Progress) {
		t := s.tasks[id]
		if t == nil {
			t = unadded(id)
		}
		if t == nil {
			orphan = fmt.Errorf("the stored task %s has lost its spec", id)
			return
		}
		t.Progress, s.tasks[id] = p, t
	})
	if err := cmp.Or(err, orphan); err != nil {
		return nil, err
	}
	var ended []*Task
	for _, t := range s.byAge() {
		if t.Final() {
			ended = append(ended, t)
		} else {
			open = append(open, t)
			s.recount(t)
		}
	}
	slices.SortStableFunc(ended, func(a, b *Task) int { return a.Outcome.FinishedAt.Compare(b.Outcome.FinishedAt) })
	for _, t := range ended {
		s.finished.Add(t, history.EndOf(s.j, t.SubmittedAt, t.Outcome.FinishedAt), t.Spec.ID != "")
		t.Owner.Restored(t)
	}
	return open, nil
}

// byAge sorts copies of the keys: with a million tasks, following their pointers takes most of the time.
func (s *Scheduler) byAge() []*Task {
	type aged struct {
		serial uint64
		index  int
		task   *Task
	}
	list := make([]aged, 0, len(s.tasks))
	for _, t := range s.tasks {
		list = append(list, aged{t.Serial, t.Index, t})
	}
	slices.SortFunc(list, func(a, b aged) int { return cmp.Or(cmp.Compare(a.serial, b.serial), a.index-b.index) })
	tasks := make([]*Task, len(list))
	for i := range list {
		tasks[i] = list[i].task
	}
	return tasks
}

// recount enters an unfinished task in whatever counts or lists it.
func (s *Scheduler) recount(t *Task) {
	if t.Owner.Restored(t); t.Progress == nil {
		return
	}
	if t.LockToken > 0 {
		s.locks.Hold(t.claimant(), t.LockToken)
	}
	for _, a := range t.Live {
		s.track(t, a)
		s.resumeMeter(a)
	}
	// The time was set by another machine's clock, perhaps.
	if latest := s.j.Now.Add(lastBackoff); t.ReadyAt.After(latest) {
		t.ReadyAt = latest
	}
}

// Resume derives the orders that a task is still owed, and has it wait if it must. Its owner must be ready.
func (s *Scheduler) Resume(t *Task) {
	if t.Progress == nil {
		s.Wait(t)
		return
	}
	for _, a := range slices.Clone(t.Live) {
		child := s.childOf(a)
		if t.Final() || child.Resume(a.Run.State, a.Cancel, false, func() { child.Offer(s.workOf(t), a.sent()) }) {
			continue
		}
		a.Run = task.Run{
			State: task.Fail, Reason: task.ReasonLost, Message: "its coordinator was restored from a backup",
			Path: a.Run.Path, Node: a.Run.Node, StartedAt: a.Run.StartedAt, FinishedAt: s.j.Now,
		}
		s.takeEnd(a)
	}
	if t.IsHeld() {
		s.recallUnstarted(t)
	}
	s.reconcile(t)
}
