// Package locks owns who holds each lock and who waits for it. It knows claims, and nothing of what
// a task belongs to or where it runs.
package locks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
)

// Claimant is a task that has locks. T is the caller's own name for it.
type Claimant[T any] struct {
	Task T
	ID   string
	// Claimants of one User's Group share their locks.
	User, Group string
	// Waiters are served by Priority, then Serial, then Index.
	Priority int
	Serial   uint64
	Index    int
	Locks    []task.Lock

	claims  []claim
	token   uint64
	waiting bool
}

// claim is one lock, with its interval read.
type claim struct {
	task.Lock
	start, end time.Time
}

// Table is who holds and who waits. The zero Table is empty.
type Table[T any] struct {
	holders map[string][]*Claimant[T]
	// exclusive counts the claims that are held on each name and are not shared.
	exclusive map[string]int
	waiters   []*Claimant[T]
	changed   bool
}

// Waiting reports whether the claimant, which may be nil, waits for its locks.
func (c *Claimant[T]) Waiting() bool { return c != nil && c.waiting }

func (c *Claimant[T]) read() []claim {
	if c.claims == nil {
		for _, lock := range c.Locks {
			start, end, _ := lock.Span() // The spec was validated.
			c.claims = append(c.claims, claim{lock, start, end})
		}
	}
	return c.claims
}

func (c *Claimant[T]) sharesGroup(other *Claimant[T]) bool {
	return c.Group != "" && c.Group == other.Group && c.User == other.User
}

// conflicts reports whether one of c's claims cannot be held beside any of other's.
func (c *Claimant[T]) conflicts(cl claim, other *Claimant[T]) bool {
	return c != other && !c.sharesGroup(other) && slices.ContainsFunc(other.read(), func(o claim) bool {
		return o.Name == cl.Name && (!o.Shared || !cl.Shared) && o.start.Before(cl.end) && cl.start.Before(o.end)
	})
}

func compare[T any](a, b *Claimant[T]) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Serial, b.Serial), cmp.Compare(a.Index, b.Index))
}

// Changed reports whether Grant may have something to do.
func (t *Table[T]) Changed() bool { return t.changed }

// Wait puts a claimant among the waiters.
func (t *Table[T]) Wait(c *Claimant[T]) {
	i, _ := slices.BinarySearchFunc(t.waiters, c, compare)
	t.waiters, t.changed, c.waiting = slices.Insert(t.waiters, i, c), true, true
}

// StopWaiting takes a claimant from among the waiters.
func (t *Table[T]) StopWaiting(c *Claimant[T]) {
	if i, found := slices.BinarySearchFunc(t.waiters, c, compare); found {
		t.waiters, t.changed, c.waiting = slices.Delete(t.waiters, i, i+1), true, false
	}
}

// Hold gives a claimant all its locks, under a token.
func (t *Table[T]) Hold(c *Claimant[T], token uint64) {
	if t.holders == nil {
		t.holders, t.exclusive = map[string][]*Claimant[T]{}, map[string]int{}
	}
	c.token = token
	for _, cl := range c.read() {
		if held := t.holders[cl.Name]; len(held) == 0 || held[len(held)-1] != c {
			t.holders[cl.Name] = append(held, c)
		}
		t.countExclusive(cl, 1)
	}
}

func (t *Table[T]) countExclusive(cl claim, n int) {
	if cl.Shared {
		return
	}
	if t.exclusive[cl.Name] += n; t.exclusive[cl.Name] == 0 {
		delete(t.exclusive, cl.Name)
	}
}

// Release takes back a holder's locks.
func (t *Table[T]) Release(c *Claimant[T]) {
	c.token, t.changed = 0, true
	for _, cl := range c.read() {
		t.countExclusive(cl, -1)
		if rest := slices.DeleteFunc(t.holders[cl.Name], func(h *Claimant[T]) bool { return h == c }); len(rest) > 0 {
			t.holders[cl.Name] = rest
		} else {
			delete(t.holders, cl.Name)
		}
	}
}

// Grant serves the waiters in order. One that must wait keeps those behind it from what it wants, so
// that a stream of shared holders cannot starve an exclusive one.
//
// Take is given each waiter whose way is clear, and must call StopWaiting and Hold. Revoke is given each
// holder in the way of a waiter that outranks them all, and reports whether it has been released.
func (t *Table[T]) Grant(take func(T), revoke func(holder, waiter T) bool) {
	if !t.changed {
		return
	}
	t.changed = false
	// Of the waiters that want just the same, the first stands for all.
	type want struct {
		task.Lock
		user, group string
	}
	ahead, wanted := map[string][]*Claimant[T]{}, map[want]bool{}
	for _, c := range slices.Clone(t.waiters) {
		if !t.behindAnother(c, ahead) && t.clearWay(c, revoke) {
			take(c.Task)
			continue
		}
		for _, cl := range c.read() {
			if w := (want{cl.Lock, c.User, c.Group}); !wanted[w] {
				ahead[cl.Name], wanted[w] = append(ahead[cl.Name], c), true
			}
		}
	}
}

// behindAnother reports whether an earlier waiter wants what c does. A task whose group holds the
// lock already goes past equals, or a group whose tasks need each other would deadlock.
func (t *Table[T]) behindAnother(c *Claimant[T], ahead map[string][]*Claimant[T]) bool {
	return slices.ContainsFunc(c.read(), func(cl claim) bool {
		joins := c.Group != "" && slices.ContainsFunc(t.holders[cl.Name], c.sharesGroup)
		return slices.ContainsFunc(ahead[cl.Name], func(w *Claimant[T]) bool {
			return (!joins || w.Priority > c.Priority) && c.conflicts(cl, w)
		})
	})
}

// Rivals returns the holders that are in a claimant's way.
func (t *Table[T]) Rivals(c *Claimant[T]) (rivals []*Claimant[T]) {
	seen := map[*Claimant[T]]bool{}
	for _, cl := range c.read() {
		if cl.Shared && t.exclusive[cl.Name] == 0 {
			continue
		}
		for _, h := range t.holders[cl.Name] {
			if c.conflicts(cl, h) && !seen[h] {
				rivals, seen[h] = append(rivals, h), true
			}
		}
	}
	return rivals
}

// clearWay revokes the locks in c's way, if it outranks every holder of them, and reports whether
// the way is now clear.
func (t *Table[T]) clearWay(c *Claimant[T], revoke func(holder, waiter T) bool) bool {
	rivals := t.Rivals(c)
	if slices.ContainsFunc(rivals, func(h *Claimant[T]) bool { return h.Priority >= c.Priority }) {
		return false
	}
	free := true
	for _, h := range rivals {
		free = revoke(h.Task, c.Task) && free
	}
	return free
}

// Explain says what a waiter waits for.
func (t *Table[T]) Explain(c *Claimant[T]) string {
	for _, cl := range c.read() {
		for _, h := range t.holders[cl.Name] {
			if c.conflicts(cl, h) {
				return fmt.Sprintf("waits for the lock %q, which %s holds at priority %d", cl.Name, h.ID, h.Priority)
			}
		}
	}
	for _, w := range t.waiters {
		if w == c {
			break
		}
		if i := slices.IndexFunc(c.read(), func(cl claim) bool { return c.conflicts(cl, w) }); i >= 0 {
			return fmt.Sprintf("waits for the lock %q behind %s", c.claims[i].Name, w.ID)
		}
	}
	return "is about to take its locks"
}

// List returns the holders, by the lock's name, and the waiters in order.
func (t *Table[T]) List() task.Locks {
	locks := task.Locks{Holders: []task.LockClaim{}, Waiters: []task.LockClaim{}}
	describe := func(c *Claimant[T], lock task.Lock) task.LockClaim {
		return task.LockClaim{Lock: lock, Task: c.ID, Group: c.Group, Priority: c.Priority, Token: c.token}
	}
	for _, name := range slices.Sorted(maps.Keys(t.holders)) {
		for _, h := range t.holders[name] {
			for _, lock := range h.Locks {
				if lock.Name == name {
					locks.Holders = append(locks.Holders, describe(h, lock))
				}
			}
		}
	}
	for _, w := range t.waiters {
		for _, lock := range w.Locks {
			locks.Waiters = append(locks.Waiters, describe(w, lock))
		}
	}
	return locks
}
