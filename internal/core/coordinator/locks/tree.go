package locks

import (
	"cmp"
	"time"
)

// instant is a time that is quick to compare.
type instant struct{ seconds, nanos int64 }

func instantOf(t time.Time) instant { return instant{t.Unix(), int64(t.Nanosecond())} }

func (t instant) after(other instant) bool {
	return t.seconds > other.seconds || (t.seconds == other.seconds && t.nanos > other.nanos)
}

// claim is one lock of one claimant, with its interval read. While that holds or waits, it is also a
// node of a treap: a search tree by start and rank, which random weights keep balanced.
type claim[T any] struct {
	of         *Claimant[T]
	lock       int
	start, end instant

	left, right *claim[T]
	weight      uint64
	// These sum up the subtree, so that a search can pass over it: the latest end, the claimant that
	// ranks first, and whether all are of one party.
	lastEnd  instant
	first    *Claimant[T]
	oneParty bool
}

func (n *claim[T]) compare(other *claim[T]) int {
	switch {
	case n.start.after(other.start):
		return 1
	case other.start.after(n.start):
		return -1
	}
	return cmp.Or(n.of.rank.compare(other.of.rank), cmp.Compare(n.lock, other.lock))
}

// summed works out what the node says of its subtree.
func (n *claim[T]) summed() *claim[T] {
	n.lastEnd, n.first, n.oneParty = n.end, n.of, true
	for _, child := range [...]*claim[T]{n.left, n.right} {
		if child == nil {
			continue
		}
		if child.lastEnd.after(n.lastEnd) {
			n.lastEnd = child.lastEnd
		}
		if child.first != n.first && child.first.Before(n.first) {
			n.first = child.first
		}
		n.oneParty = n.oneParty && child.oneParty && child.of.sameParty(n.of)
	}
	return n
}

// with returns the tree with a node added.
func (n *claim[T]) with(added *claim[T]) *claim[T] {
	switch {
	case n == nil || added.weight > n.weight:
		added.left, added.right = n.split(added)
		return added.summed()
	case added.compare(n) < 0:
		n.left = n.left.with(added)
	default:
		n.right = n.right.with(added)
	}
	return n.summed()
}

func (n *claim[T]) split(at *claim[T]) (before, after *claim[T]) {
	switch {
	case n == nil:
		return nil, nil
	case n.compare(at) < 0:
		n.right, after = n.right.split(at)
		return n.summed(), after
	default:
		before, n.left = n.left.split(at)
		return before, n.summed()
	}
}

// without returns the tree less one of its nodes.
func (n *claim[T]) without(removed *claim[T]) *claim[T] {
	switch {
	case n == removed:
		rest := n.left.join(n.right)
		n.left, n.right, n.first = nil, nil, nil
		return rest
	case removed.compare(n) < 0:
		n.left = n.left.without(removed)
	default:
		n.right = n.right.without(removed)
	}
	return n.summed()
}

func (n *claim[T]) join(after *claim[T]) *claim[T] {
	switch {
	case n == nil || after == nil:
		return cmp.Or(n, after)
	case n.weight > after.weight:
		n.right = n.right.join(after)
		return n.summed()
	default:
		after.left = n.join(after.left)
		return after.summed()
	}
}

// search yields each claimant of another party with a claim that overlaps this one and a rank before
// the bound, which yield may tighten. The heaviest node comes first, so it is a fair draw among them.
func (n *claim[T]) search(cl *claim[T], bound *rank, yield func(*Claimant[T]) bool) bool {
	if n == nil || !n.lastEnd.after(cl.start) || n.first.rank.compare(*bound) >= 0 || (n.oneParty && n.of.sameParty(cl.of)) {
		return true
	}
	inReach := cl.end.after(n.start)
	if inReach && n.end.after(cl.start) && n.of.rank.compare(*bound) < 0 && !n.of.sameParty(cl.of) && !yield(n.of) {
		return false
	}
	return n.left.search(cl, bound, yield) && (!inReach || n.right.search(cl, bound, yield))
}

// claims is those that are held on one name, or those that wait for it.
type claims[T any] struct{ exclusive, shared *claim[T] }

func (s *claims[T]) treeOf(cl *claim[T]) **claim[T] {
	if cl.of.Locks[cl.lock].Shared {
		return &s.shared
	}
	return &s.exclusive
}

func (s *claims[T]) add(cl *claim[T]) {
	tree := s.treeOf(cl)
	*tree = (*tree).with(cl)
}

func (s *claims[T]) remove(cl *claim[T]) {
	tree := s.treeOf(cl)
	*tree = (*tree).without(cl)
}

func (s *claims[T]) empty() bool { return s.exclusive == nil && s.shared == nil }

// conflicts yields the claimants that rank before the bound and cannot hold the name beside this claim.
func (s *claims[T]) conflicts(cl *claim[T], bound *rank, yield func(*Claimant[T]) bool) {
	if s.exclusive.search(cl, bound, yield) && !cl.of.Locks[cl.lock].Shared {
		s.shared.search(cl, bound, yield)
	}
}

// anyConflict returns one of the conflicts, or nil.
func (s *claims[T]) anyConflict(cl *claim[T], bound rank) (found *Claimant[T]) {
	s.conflicts(cl, &bound, func(other *Claimant[T]) bool { found = other; return false })
	return found
}

// firstConflict returns the one of the conflicts that ranks first, or nil.
func (s *claims[T]) firstConflict(cl *claim[T], bound rank) (found *Claimant[T]) {
	s.conflicts(cl, &bound, func(other *Claimant[T]) bool { found, bound = other, other.rank; return true })
	return found
}

// scramble turns a count into a number that looks random, by the last steps of SplitMix64.
func scramble(n uint64) uint64 {
	n *= 0x9e3779b97f4a7c15
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}
