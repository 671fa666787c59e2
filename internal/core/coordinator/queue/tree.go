package queue

import (
	"cmp"
	"strings"

	"github.com/tasktier/tasktier/task"
)

// The order is three levels of search trees: the teams at each priority, the users of each, and each
// user's lines. Every node knows the least that is needed below it, so a pass skips what cannot fit.

// Need is what a task asks of the room, or the least that any of a set of tasks does.
type Need struct {
	task.Resources
	Priority int
	// Preempts is whether it may evict. Always is whether it must be served even if there is no room.
	Preempts, Always bool
}

func (n *Need) lowerTo(other *Need) {
	n.MilliCPU, n.Memory, n.Priority = min(n.MilliCPU, other.MilliCPU), min(n.Memory, other.Memory), max(n.Priority, other.Priority)
	n.Preempts, n.Always = n.Preempts || other.Preempts, n.Always || other.Always
	ours, theirs := task.Resources{Named: n.Named}, task.Resources{Named: other.Named}
	switch {
	case len(n.Named) == 0 || theirs.Covers(ours):
	case ours.Covers(theirs):
		n.Named = other.Named
	default:
		n.Named = nil
	}
}

// sortKey orders the nodes of one tree. ID makes each its own.
type sortKey struct {
	band     int64
	standing float64
	Rank
	id uint64
}

func (a *sortKey) before(b *sortKey) bool {
	switch {
	case a.band != b.band:
		return a.band < b.band
	case a.standing != b.standing:
		return a.standing < b.standing
	}
	return cmp.Or(a.compare(b.Rank), cmp.Compare(a.id, b.id)) < 0
}

// Rank orders the tasks of one user and priority.
type Rank struct {
	Serial uint64
	Index  int
	Pin    string
}

func (r Rank) compare(other Rank) int {
	return cmp.Or(cmp.Compare(r.Serial, other.Serial), cmp.Compare(r.Index, other.Index), strings.Compare(r.Pin, other.Pin))
}

// node is one of a treap. It stands for a line, or for the tree of the next level.
type node[T Item, D any] struct {
	key         sortKey
	left, right *node[T, D]
	line        *Line[T, D]
	inner       *node[T, D]
	inserted    bool
	// awake is whether any line at or below the node is, and least what those need. Suited is whether
	// any is not shelved.
	awake, suited bool
	least         Need
}

// heapOrder spreads ids, which are in sequence, so that the tree is balanced.
func (n *node[T, D]) heapOrder() uint64 {
	h := n.key.id * 0x9e3779b97f4a7c15
	return (h ^ h>>32) * 0xbf58476d1ce4e5b9
}

func (n *node[T, D]) sum() *node[T, D] {
	if n.awake, n.suited = false, false; n.line != nil {
		n.awake, n.suited, n.least = n.line.state == awake, n.line.state != shelved, n.line.Class.Need
	}
	for _, part := range [...]*node[T, D]{n.inner, n.left, n.right} {
		if part == nil {
			continue
		}
		n.suited = n.suited || part.suited
		if part.awake && n.awake {
			n.least.lowerTo(&part.least)
		} else if part.awake {
			n.awake, n.least = true, part.least
		}
	}
	return n
}

func (n *node[T, D]) split(at *sortKey) (before, rest *node[T, D]) {
	switch {
	case n == nil:
		return nil, nil
	case n.key.before(at):
		n.right, rest = n.right.split(at)
		return n.sum(), rest
	}
	before, n.left = n.left.split(at)
	return before, n.sum()
}

func (n *node[T, D]) join(later *node[T, D]) *node[T, D] {
	switch {
	case n == nil || later == nil:
		return cmp.Or(n, later)
	case n.heapOrder() > later.heapOrder():
		n.right = n.right.join(later)
		return n.sum()
	}
	later.left = n.join(later.left)
	return later.sum()
}

func (n *node[T, D]) with(added *node[T, D]) *node[T, D] {
	switch {
	case n == nil || added.heapOrder() > n.heapOrder():
		added.left, added.right = n.split(&added.key)
		return added.sum()
	case added.key.before(&n.key):
		n.left = n.left.with(added)
	default:
		n.right = n.right.with(added)
	}
	return n.sum()
}

func (n *node[T, D]) without(removed *node[T, D]) *node[T, D] {
	switch {
	case n == removed:
		return n.left.join(n.right)
	case removed.key.before(&n.key):
		n.left = n.left.without(removed)
	default:
		n.right = n.right.without(removed)
	}
	return n.sum()
}

// move gives a node a new key in the tree at root, or takes it out if it is not to be kept.
func (n *node[T, D]) move(root **node[T, D], key sortKey, keep bool) {
	if n.inserted {
		*root = (*root).without(n)
	}
	if key.id = n.key.id; keep {
		n.key = key
		*root = (*root).with(n)
	}
	n.inserted = keep
}

// walk visits in order the lines of every subtree that is entered, until visit returns false.
func (n *node[T, D]) walk(enter func(*node[T, D]) bool, visit func(*Line[T, D]) bool) bool {
	if n == nil || !enter(n) {
		return true
	}
	return n.left.walk(enter, visit) && (n.line == nil || visit(n.line)) && n.inner.walk(enter, visit) && n.right.walk(enter, visit)
}
