// Package locks owns who holds each lock and who waits for it. It knows claims, and nothing of what
// a task belongs to or where it runs.
//
// A waiter sleeps behind one claimant that is in its way, and is looked at again only when that one
// moves. So a change to one lock costs the waiters for others nothing.
package locks

import (
	"cmp"
	"math"
	"slices"

	"github.com/tasktier/tasktier/internal/core/minheap"
	"github.com/tasktier/tasktier/task"
)

// claimsPerGrant keeps a turn short when many waiters wake at once.
const claimsPerGrant = 4096

// Claimant is a task that has locks. T is the caller's own name for it.
type Claimant[T any] struct {
	Task T
	ID   string
	// Claimants of one User's Group share their locks.
	User, Group string
	// Waiters are served by Priority, then Serial, then Index, as those were when it began to wait or hold.
	Priority int
	Serial   uint64
	Index    int
	Locks    []task.Lock

	rank    rank
	claims  []claim[T]
	token   uint64
	waiting bool
	// A waiter is either awake, at this index of the table's heap, or among the sleepers of its blocker.
	index    int
	blocker  *Claimant[T]
	sleepers set[T]
}

type set[T any] map[*Claimant[T]]bool

// rank orders claimants.
type rank struct {
	priority int
	serial   uint64
	index    int
}

func (r rank) compare(other rank) int {
	switch {
	case r.priority != other.priority:
		return cmp.Compare(other.priority, r.priority)
	case r.serial != other.serial:
		return cmp.Compare(r.serial, other.serial)
	}
	return cmp.Compare(r.index, other.index)
}

// above returns the bound that only higher priorities rank before.
func above(priority int) rank { return rank{priority: priority, index: -1} }

// Before implements minheap.Item.
func (c *Claimant[T]) Before(other *Claimant[T]) bool { return c.rank.compare(other.rank) < 0 }

// SetIndex implements minheap.Item.
func (c *Claimant[T]) SetIndex(index int) { c.index = index }

// Waiting reports whether the claimant, which may be nil, waits for its locks.
func (c *Claimant[T]) Waiting() bool { return c != nil && c.waiting }

// sameParty reports whether two claimants never keep each other out.
func (c *Claimant[T]) sameParty(other *Claimant[T]) bool {
	return c == other || (c.Group != "" && c.Group == other.Group && c.User == other.User)
}

// name is the claims on one lock's name.
type name[T any] struct {
	held, wanted claims[T]
	groups       map[groupID]*group[T]
}

type groupID struct{ user, group string }

// group is one group's part in a name: how many claims it holds, and who of it waits.
type group[T any] struct {
	held    int
	waiters set[T]
}

// Table is who holds and who waits. The zero Table is empty.
type Table[T any] struct {
	names            map[string]*name[T]
	holders, waiters set[T]
	awake            minheap.Heap[*Claimant[T]]
	entered          uint64
}

// Changed reports whether Grant may have something to do.
func (t *Table[T]) Changed() bool { return len(t.awake) > 0 }

// Wait puts a claimant among the waiters.
func (t *Table[T]) Wait(c *Claimant[T]) {
	c.waiting = true
	t.enter(c)
	t.waiters[c] = true
	t.awake.Add(c)
}

// StopWaiting takes a claimant from among the waiters.
func (t *Table[T]) StopWaiting(c *Claimant[T]) {
	if !c.waiting {
		return
	}
	t.wake(c)
	t.awake.Remove(c.index)
	t.leave(c)
	delete(t.waiters, c)
	c.waiting = false
}

// Hold gives a claimant that does not wait all its locks, under a token.
func (t *Table[T]) Hold(c *Claimant[T], token uint64) {
	c.token = token
	t.enter(c)
	t.holders[c] = true
}

// Release takes back a holder's locks.
func (t *Table[T]) Release(c *Claimant[T]) {
	t.leave(c)
	delete(t.holders, c)
	c.token = 0
}

func (n *name[T]) side(c *Claimant[T]) *claims[T] {
	if c.waiting {
		return &n.wanted
	}
	return &n.held
}

// enter puts a claimant's claims under their names.
func (t *Table[T]) enter(c *Claimant[T]) {
	if t.names == nil {
		t.names, t.holders, t.waiters = map[string]*name[T]{}, set[T]{}, set[T]{}
	}
	c.rank, c.claims = rank{c.Priority, c.Serial, c.Index}, make([]claim[T], len(c.Locks))
	for i, lock := range c.Locks {
		n := t.names[lock.Name]
		if n == nil {
			n = &name[T]{}
			t.names[lock.Name] = n
		}
		t.entered++
		start, end, _ := lock.Span() // The spec was validated.
		c.claims[i] = claim[T]{of: c, lock: i, start: instantOf(start), end: instantOf(end), weight: scramble(t.entered)}
		if n.side(c).add(&c.claims[i]); c.Group != "" {
			t.enterGroup(n, c)
		}
	}
}

func (t *Table[T]) enterGroup(n *name[T], c *Claimant[T]) {
	id := groupID{c.User, c.Group}
	if n.groups == nil {
		n.groups = map[groupID]*group[T]{}
	}
	if n.groups[id] == nil {
		n.groups[id] = &group[T]{waiters: set[T]{}}
	}
	g := n.groups[id]
	if c.waiting {
		g.waiters[c] = true
	} else if g.held++; g.held == 1 {
		// They may now go past their equals.
		for w := range g.waiters {
			t.wake(w)
		}
	}
}

// leave undoes enter, and wakes those that slept behind the claimant.
func (t *Table[T]) leave(c *Claimant[T]) {
	id := groupID{c.User, c.Group}
	for i := range c.claims {
		n := t.names[c.Locks[i].Name]
		if g := n.groups[id]; g != nil {
			if delete(g.waiters, c); !c.waiting {
				g.held--
			}
			if g.held+len(g.waiters) == 0 {
				delete(n.groups, id)
			}
		}
		if n.side(c).remove(&c.claims[i]); n.held.empty() && n.wanted.empty() {
			delete(t.names, c.Locks[i].Name)
		}
	}
	for w := range c.sleepers {
		t.wake(w)
	}
	c.claims, c.sleepers = nil, nil
}

func (t *Table[T]) wake(w *Claimant[T]) {
	if w.blocker != nil {
		delete(w.blocker.sleepers, w)
		w.blocker = nil
		t.awake.Add(w)
	}
}

func (t *Table[T]) sleep(w, blocker *Claimant[T]) {
	t.awake.Remove(w.index)
	if w.blocker = blocker; blocker.sleepers == nil {
		blocker.sleepers = set[T]{}
	}
	blocker.sleepers[w] = true
}

// Grant serves the waiters in order. One that must wait keeps those behind it from what it wants, so
// that a stream of shared holders cannot starve an exclusive one. It may leave some for the next call.
//
// Take is given each waiter whose way is clear, and must call StopWaiting and Hold. Revoke is given each
// holder in the way of a waiter that outranks them all, and reports whether it has been released.
func (t *Table[T]) Grant(take func(T), revoke func(holder, waiter T) bool) {
	for left := claimsPerGrant; left > 0 && len(t.awake) > 0; {
		c := t.awake[0]
		left -= len(c.Locks)
		blocker := t.obstacle(c)
		if blocker == nil {
			rivals := t.Rivals(c)
			left -= len(rivals)
			if rivals = slices.DeleteFunc(rivals, func(h *Claimant[T]) bool { return revoke(h.Task, c.Task) }); len(rivals) > 0 {
				t.entered++
				blocker = rivals[scramble(t.entered)%uint64(len(rivals))]
			}
		}
		if blocker == nil {
			take(c.Task)
		} else {
			t.sleep(c, blocker)
		}
	}
}

// obstacle returns an earlier waiter that wants what c does, or a holder of it that c does not outrank.
func (t *Table[T]) obstacle(c *Claimant[T]) *Claimant[T] {
	for i, lock := range c.Locks {
		n, cl := t.names[lock.Name], &c.claims[i]
		if found := n.wanted.anyConflict(cl, n.yieldsTo(c)); found != nil {
			return found
		}
		if found := n.held.anyConflict(cl, above(c.rank.priority-1)); found != nil {
			return found
		}
	}
	return nil
}

// yieldsTo returns the bound on the waiters that go before c. A task whose group holds the lock
// already goes past equals, or a group whose tasks need each other would deadlock.
func (n *name[T]) yieldsTo(c *Claimant[T]) rank {
	if g := n.groups[groupID{c.User, c.Group}]; g != nil && g.held > 0 {
		return above(c.rank.priority)
	}
	return c.rank
}

// Rivals returns the holders that are in a waiter's way.
func (t *Table[T]) Rivals(c *Claimant[T]) (rivals []*Claimant[T]) {
	seen, everyone := set[T]{}, above(math.MinInt)
	for i := range c.claims {
		t.names[c.Locks[i].Name].held.conflicts(&c.claims[i], &everyone, func(h *Claimant[T]) bool {
			if !seen[h] {
				rivals, seen[h] = append(rivals, h), true
			}
			return true
		})
	}
	return rivals
}
