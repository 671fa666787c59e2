// Package released owns the methods that leaf.Core and branch.Core have from their ledger. They embed
// its Ledger, and not the ledger itself, so that what the ledger gains is not exported with them.
// Nothing is added here.
package released

import (
	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Ledger is the released face of a ledger.Ledger.
type Ledger[L any] struct{ inner *ledger.Ledger[L] }

// Wrap returns the face of a ledger.
func Wrap[L any](inner *ledger.Ledger[L]) *Ledger[L] { return &Ledger[L]{inner} }

// Submit takes tasks from a direct caller, all or none. It returns their ids, and how many are new.
func (l *Ledger[L]) Submit(caller tier.Caller, specs []*task.Spec) (ids []string, created int, err error) {
	return l.inner.Submit(caller, specs)
}

// Terminate orders a task ended, with the reason terminated or preempted.
func (l *Ledger[L]) Terminate(caller tier.Caller, id string, reason task.Reason) error {
	return l.inner.Terminate(caller, id, reason)
}

// Status returns a direct caller's task by its id, or anyone's attempt by the attempt's.
func (l *Ledger[L]) Status(id string) (task.Status, error) { return l.inner.Status(id) }

// List returns a page of tasks.
func (l *Ledger[L]) List(f task.Filter) (task.Page, error) { return l.inner.List(f) }

// Locate says where a task's output is.
func (l *Ledger[L]) Locate(id string, number int) (tier.Location, error) {
	return l.inner.Locate(id, number)
}

// Tree describes this tier.
func (l *Ledger[L]) Tree() tier.Tree { return l.inner.Tree() }

// Notified takes the outcome of a tier.Notify.
func (l *Ledger[L]) Notified(key string, delivered bool) { l.inner.Notified(key, delivered) }

// Rows visits the attempts, for SQL and metrics.
func (l *Ledger[L]) Rows(from row.Cursor, wants row.Wants, visit row.Visit) row.Cursor {
	return l.inner.Rows(from, wants, visit)
}

// Connected takes a connection from above.
func (l *Ledger[L]) Connected(peer tier.Peer) error { return l.inner.Connected(peer) }

// Disconnected notes that a peer above cannot be reached.
func (l *Ledger[L]) Disconnected(id string) { l.inner.Disconnected(id) }

// Drain stops or resumes placement at and below this tier.
func (l *Ledger[L]) Drain(drain tier.Drain) { l.inner.Drain(drain) }

// State returns whether the tier takes work, as far as its orders go, and if not, why.
func (l *Ledger[L]) State() (tier.State, string) { return l.inner.State() }
