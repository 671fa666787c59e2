package coordinator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
)

// claim is one of a task's locks, with its interval read.
type claim struct {
	task.Lock
	start, end time.Time
}

// lockTable is who holds and who waits. A task takes its locks before it queues for room, and keeps
// them until its attempt has ended, which for a fenced attempt means that it is dead.
type lockTable struct {
	holders map[string][]*entry
	// exclusive counts the claims that are held on each name and are not shared.
	exclusive map[string]int
	// waiters is by priority, then age.
	waiters []*entry
	changed bool
}

func (e *entry) lockClaims() []claim {
	if p := e.touch(); p.claims == nil {
		for _, lock := range e.Spec.Locks {
			start, end, _ := lock.Span() // The spec was validated.
			p.claims = append(p.claims, claim{lock, start, end})
		}
	}
	return e.claims
}

func sameLockGroup(a, b *entry) bool {
	return a.Spec.LockGroup != "" && a.Spec.LockGroup == b.Spec.LockGroup && a.Owner == b.Owner
}

// conflicts reports whether a claim of e's cannot be held beside one of other's.
func (cl claim) conflicts(e, other *entry) bool {
	return e != other && !sameLockGroup(e, other) && slices.ContainsFunc(other.lockClaims(), func(o claim) bool {
		return o.Name == cl.Name && (!o.Shared || !cl.Shared) && o.start.Before(cl.end) && cl.start.Before(o.end)
	})
}

func compareWaiters(a, b *entry) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Serial, b.Serial), cmp.Compare(a.index, b.index))
}

func (c *Core) awaitLocks(e *entry) {
	i, _ := slices.BinarySearchFunc(c.locks.waiters, e, compareWaiters)
	c.locks.waiters, c.locks.changed = slices.Insert(c.locks.waiters, i, e), true
	c.setLockWaiting(e, true)
}

func (c *Core) stopAwaitingLocks(e *entry) {
	if !e.lockWaiting {
		return
	}
	if i, found := slices.BinarySearchFunc(c.locks.waiters, e, compareWaiters); found {
		c.locks.waiters, c.locks.changed = slices.Delete(c.locks.waiters, i, i+1), true
	}
	c.setLockWaiting(e, false)
}

// setLockWaiting also holds back the rest of a stage, whose tasks all want the same locks.
func (c *Core) setLockWaiting(e *entry, waiting bool) {
	if e.lockWaiting = waiting; e.stage == nil {
		return
	}
	if waiting {
		e.stage.lockWaiting++
	} else {
		e.stage.lockWaiting--
	}
	c.refeed(e.stage)
}

func (c *Core) hold(e *entry) {
	for _, cl := range e.lockClaims() {
		if held := c.locks.holders[cl.Name]; len(held) == 0 || held[len(held)-1] != e {
			c.locks.holders[cl.Name] = append(held, e)
		}
		c.locks.countExclusive(cl, 1)
	}
}

func (t *lockTable) countExclusive(cl claim, n int) {
	if cl.Shared {
		return
	}
	if t.exclusive[cl.Name] += n; t.exclusive[cl.Name] == 0 {
		delete(t.exclusive, cl.Name)
	}
}

func (c *Core) releaseLocks(e *entry) {
	if e.progress == nil || e.LockToken == 0 {
		return
	}
	e.LockToken, c.locks.changed = 0, true
	for _, cl := range e.lockClaims() {
		c.locks.countExclusive(cl, -1)
		if rest := slices.DeleteFunc(c.locks.holders[cl.Name], func(h *entry) bool { return h == e }); len(rest) > 0 {
			c.locks.holders[cl.Name] = rest
		} else {
			delete(c.locks.holders, cl.Name)
		}
	}
}

// grantLocks serves the waiters in order. One that must wait keeps those behind it from what it
// wants, so that a stream of shared holders cannot starve an exclusive one.
func (c *Core) grantLocks() {
	if !c.locks.changed {
		return
	}
	c.locks.changed = false
	// Of the waiters that want just the same, the first stands for all.
	type want struct {
		task.Lock
		owner, group string
	}
	ahead, wanted := map[string][]*entry{}, map[want]bool{}
	for _, e := range slices.Clone(c.locks.waiters) {
		if !c.behindAnother(e, ahead) && c.outranksHolders(e) {
			c.stopAwaitingLocks(e)
			e.LockToken, e.ReadyAt = c.j.Serial(), c.j.Now
			c.hold(e)
			c.save(e)
			c.wait(e)
			continue
		}
		for _, cl := range e.lockClaims() {
			if w := (want{cl.Lock, e.Owner, e.Spec.LockGroup}); !wanted[w] {
				ahead[cl.Name], wanted[w] = append(ahead[cl.Name], e), true
			}
		}
	}
}

// behindAnother reports whether an earlier waiter wants what e does. A task whose group holds the
// lock already goes past equals, or a group whose tasks need each other would deadlock.
func (c *Core) behindAnother(e *entry, ahead map[string][]*entry) bool {
	return slices.ContainsFunc(e.lockClaims(), func(cl claim) bool {
		joins := e.Spec.LockGroup != "" && slices.ContainsFunc(c.locks.holders[cl.Name], func(h *entry) bool { return sameLockGroup(e, h) })
		return slices.ContainsFunc(ahead[cl.Name], func(w *entry) bool {
			return (!joins || w.Priority > e.Priority) && cl.conflicts(e, w)
		})
	})
}

func (c *Core) rivals(e *entry) (rivals []*entry) {
	seen := map[*entry]bool{}
	for _, cl := range e.lockClaims() {
		if cl.Shared && c.locks.exclusive[cl.Name] == 0 {
			continue
		}
		for _, h := range c.locks.holders[cl.Name] {
			if cl.conflicts(e, h) && !seen[h] {
				rivals, seen[h] = append(rivals, h), true
			}
		}
	}
	return rivals
}

// outranksHolders revokes the locks in e's way, if it outranks every holder of them, and reports
// whether the way is now clear.
func (c *Core) outranksHolders(e *entry) bool {
	rivals := c.rivals(e)
	if slices.ContainsFunc(rivals, func(h *entry) bool { return h.Priority >= e.Priority }) {
		return false
	}
	free := true
	for _, h := range rivals {
		for _, a := range h.Live {
			c.order(a, task.ReasonLockRevoked, fmt.Sprintf("its lock was revoked by %s, at priority %d", e.id, e.Priority))
			free = false
		}
		if len(h.Live) == 0 {
			c.stopWaiting(h)
			c.releaseLocks(h)
			c.save(h)
			c.wait(h)
		}
	}
	return free
}

func (c *Core) explainLock(e *entry) string {
	for _, cl := range e.lockClaims() {
		for _, h := range c.locks.holders[cl.Name] {
			if cl.conflicts(e, h) {
				return fmt.Sprintf("waits for the lock %q, which %s holds at priority %d", cl.Name, h.id, h.Priority)
			}
		}
	}
	for _, w := range c.locks.waiters {
		if w == e {
			break
		}
		if i := slices.IndexFunc(e.lockClaims(), func(cl claim) bool { return cl.conflicts(e, w) }); i >= 0 {
			return fmt.Sprintf("waits for the lock %q behind %s", e.claims[i].Name, w.id)
		}
	}
	return "is about to take its locks"
}

// Locks returns the holders, by the lock's name, and the waiters in order.
func (c *Core) Locks() task.Locks {
	locks := task.Locks{Holders: []task.LockClaim{}, Waiters: []task.LockClaim{}}
	describe := func(e *entry, lock task.Lock) task.LockClaim {
		return task.LockClaim{Lock: lock, Task: e.id, Group: e.Spec.LockGroup, Priority: e.Priority, Token: e.LockToken}
	}
	for _, name := range slices.Sorted(maps.Keys(c.locks.holders)) {
		for _, h := range c.locks.holders[name] {
			for _, lock := range h.Spec.Locks {
				if lock.Name == name {
					locks.Holders = append(locks.Holders, describe(h, lock))
				}
			}
		}
	}
	for _, w := range c.locks.waiters {
		for _, lock := range w.Spec.Locks {
			locks.Waiters = append(locks.Waiters, describe(w, lock))
		}
	}
	return locks
}
