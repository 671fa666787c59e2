package locks

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/task"
)

// maxListed bounds the holders' claims in a listing, and the waiters', as does half of budget.Page.
const maxListed = 10_000

// Explain says what a waiter waits for.
func (t *Table[T]) Explain(c *Claimant[T]) string {
	for i, lock := range c.Locks {
		if h := t.names[lock.Name].held.firstConflict(&c.claims[i], above(math.MinInt)); h != nil {
			return fmt.Sprintf("waits for the lock %.1000q, which %s holds at priority %d", lock.Name, h.ID, h.rank.priority)
		}
	}
	for i, lock := range c.Locks {
		n := t.names[lock.Name]
		if w := n.wanted.firstConflict(&c.claims[i], n.yieldsTo(c)); w != nil {
			return fmt.Sprintf("waits for the lock %.1000q behind %s", lock.Name, w.ID)
		}
	}
	return "is about to take its locks"
}

// listing is one of the two lists of a task.Locks.
type listing struct {
	claims        []task.LockClaim
	bytes, unseen int
}

func (l *listing) full() bool { return len(l.claims) >= maxListed || l.bytes >= budget.Page/2 }

func addClaims[T any](l *listing, c *Claimant[T], id string) {
	for i, lock := range c.Locks {
		if l.full() {
			l.unseen += len(c.Locks) - i
			return
		}
		l.claims = append(l.claims, task.LockClaim{Lock: lock, Task: id, Group: c.Group, Priority: c.rank.priority, Token: c.token})
		l.bytes += budget.Size(&l.claims[len(l.claims)-1])
	}
}

func (s set[T]) sorted() []*Claimant[T] {
	return slices.SortedFunc(maps.Keys(s), func(a, b *Claimant[T]) int { return a.rank.compare(b.rank) })
}

// List returns the holders, by the lock's name, and the waiters in order. Behind gives the number and
// the ids of the tasks that are yet to ask for the same locks as a waiter, and will have its Serial.
func (t *Table[T]) List(behind func(T) (int, iter.Seq[string])) task.Locks {
	holders, waiters := listing{claims: []task.LockClaim{}}, listing{claims: []task.LockClaim{}}
	for _, h := range t.holders.sorted() {
		addClaims(&holders, h, h.ID)
	}
	slices.SortStableFunc(holders.claims, func(a, b task.LockClaim) int { return strings.Compare(a.Name, b.Name) })
	all := t.waiters.sorted()
	for i, w := range all {
		if addClaims(&waiters, w, w.ID); i+1 < len(all) && all[i+1].Serial == w.Serial {
			continue
		}
		left, ids := behind(w.Task)
		if left > 0 && !waiters.full() {
			for id := range ids {
				addClaims(&waiters, w, id)
				if left--; left == 0 || waiters.full() {
					break
				}
			}
		}
		waiters.unseen += left * len(w.Locks)
	}
	return task.Locks{Holders: holders.claims, Waiters: waiters.claims, MoreHolders: holders.unseen, MoreWaiters: waiters.unseen}
}
