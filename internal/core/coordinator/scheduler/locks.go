package scheduler

import (
	"fmt"
	"iter"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/locks"
	"github.com/tasktier/tasktier/task"
)

// A task takes its locks before it queues for room, and keeps them until its attempt has ended, which
// for a fenced attempt means that it is dead.

func (t *Task) claimant() *locks.Claimant[*Task] {
	if p := t.Touch(); p.locks == nil {
		p.locks = &locks.Claimant[*Task]{
			Task: t, ID: t.ID, User: t.User, Group: t.Spec.LockGroup, Priority: t.Priority, Serial: t.Serial, Index: t.Index, Locks: t.Spec.Locks,
		}
	}
	return t.locks
}

// AwaitsLocks reports whether the task waits for its locks.
func (t *Task) AwaitsLocks() bool { return t.Progress != nil && t.locks.Waiting() }

func (s *Scheduler) awaitLocks(t *Task) {
	s.locks.Wait(t.claimant())
	t.Owner.Count(AwaitingLocks, 1)
}

func (s *Scheduler) stopAwaitingLocks(t *Task) {
	if t.AwaitsLocks() {
		s.locks.StopWaiting(t.locks)
		t.Owner.Count(AwaitingLocks, -1)
	}
}

func (s *Scheduler) takeLocks(t *Task) {
	s.stopAwaitingLocks(t)
	t.LockToken, t.ReadyAt = s.j.Serial(), s.j.Now
	s.locks.Hold(t.locks, t.LockToken)
	s.Save(t)
	s.Wait(t)
}

func (s *Scheduler) releaseLocks(t *Task) {
	if t.Progress != nil && t.LockToken != 0 {
		t.LockToken = 0
		s.locks.Release(t.locks)
	}
}

// revokeLocks takes a holder's locks for a task that outranks it, and reports whether they are free.
func (s *Scheduler) revokeLocks(holder, by *Task) bool {
	for _, a := range holder.Live {
		s.OrderEnd(a, task.ReasonLockRevoked, fmt.Sprintf("its lock was revoked by %s, at priority %d", by.ID, by.Priority))
	}
	if len(holder.Live) > 0 {
		return false
	}
	s.stopWaiting(holder)
	s.releaseLocks(holder)
	s.Save(holder)
	s.Wait(holder)
	return true
}

// WaitsForHolder reports whether a task waits for a lock whose holder matches.
func (s *Scheduler) WaitsForHolder(t *Task, matches func(*Task) bool) bool {
	return t.AwaitsLocks() && slices.ContainsFunc(s.locks.Rivals(t.locks), func(h *locks.Claimant[*Task]) bool { return matches(h.Task) })
}

// Locks returns the holders, by the lock's name, and the waiters in order.
func (s *Scheduler) Locks() task.Locks { return s.locks.List(unmadeBehind) }

// numbered is an owner whose tasks are only an index until they are made.
type numbered interface {
	Size() int
	Unmade() int
	IsUnmade(index int) bool
	TaskID(index int) string
}

// unmadeBehind returns the tasks that the owner of a waiter holds back until that one has its locks.
func unmadeBehind(waiter *Task) (int, iter.Seq[string]) {
	owner, is := waiter.Owner.(numbered)
	if !is {
		return 0, nil
	}
	return owner.Unmade(), func(yield func(string) bool) {
		for index := range owner.Size() {
			if owner.IsUnmade(index) && !yield(owner.TaskID(index)) {
				return
			}
		}
	}
}
