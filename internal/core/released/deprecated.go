package released

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Relative is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Relative(e *ledger.Attempt[L], path string) string {
	return l.inner.Relative(e, path)
}

// Lease is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Lease() (until time.Time, limited bool) { return l.inner.Lease() }

// Inbox is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Inbox() ledger.Inbox[L] { return l.inner.TakeInbox() }

// Entry is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Entry(id string) *ledger.Attempt[L] { return l.inner.Attempt(id) }

// Entries is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Entries(serial uint64) func(func(uint64, *ledger.Attempt[L]) bool) {
	return l.inner.Attempts(serial)
}

// Save is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Save(e *ledger.Attempt[L]) { l.inner.Save(e) }

// Update is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Update(e *ledger.Attempt[L], run task.Run, draining bool) {
	l.inner.Update(e, run, draining)
}

// Refuse is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Refuse(e *ledger.Attempt[L], reason task.Reason, message string) {
	l.inner.Refuse(e, reason, message)
}

// Drop is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Drop(e *ledger.Attempt[L]) { l.inner.Drop(e) }

// Finish is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Finish(e *ledger.Attempt[L], run task.Run) { l.inner.Finish(e, run) }

// Order is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Order(e *ledger.Attempt[L], reason task.Reason, message string) bool {
	return l.inner.OrderEnd(e, reason, message)
}

// Settled is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Settled() bool { return l.inner.Settled() }

// Step is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Step(s tier.Summary, childrenWantLease bool, evicted func(*ledger.Attempt[L])) {
	l.inner.Step(s, childrenWantLease, evicted)
}

// Stocked is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Stocked(stocked bool) { l.inner.SetStocked(stocked) }

// IsOwner is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) IsOwner(id string) bool { return l.inner.HasUplink(id) }

// Receive is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Receive(from string, m *tier.Message) bool { return l.inner.Receive(from, m) }

// Orders is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Orders() tier.Standing { return l.inner.Orders() }

// Demand is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) Demand() []tier.Demand { return l.inner.Demand() }

// JoinGroup is part of the core's own workings.
//
// Deprecated: the core calls it when that is due.
func (l *Ledger[L]) JoinGroup(e *ledger.Attempt[L]) bool { return l.inner.JoinGroup(e) }
