// Package queue owns the order in which waiting tasks are served: by priority, then by the standing of
// their team, then by the turn of their user, then by age. Tasks that would get the same answer from a
// tier are a class, and one user's tasks of a class are a line. A pass looks only at the heads of lines
// that might fit, so its cost does not grow with what is queued. It knows nothing of what a task belongs to.
package queue

import (
	"iter"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/minheap"
)

// Key tells classes apart.
type Key struct {
	Route            string
	Priority         int
	MilliCPU, Memory int64
	// Rest spells out what is rare: named resources, and whatever narrows the choice of node.
	Rest string
	// Spare tasks take only room that nothing else wants.
	Spare bool
}

// band is less for what is served first.
func (k *Key) band() int64 {
	if k.Spare {
		return 1<<40 - int64(k.Priority)
	}
	return -int64(k.Priority)
}

// Item is what waits: one task, or something that stands for many.
type Item interface {
	// Rank must not change while the item waits.
	Rank() Rank
}

// Queue holds items of type T. D is what the caller keeps with each class. The zero Queue is empty.
type Queue[T Item, D any] struct {
	classes map[Key]*Class[T, D]
	// unused has the classes that may have nothing left, for the next pass to drop.
	unused []*Class[T, D]
	lines  int
	order[T, D]
	sleepers[T, D]
}

// Class is the items of one route, priority and shape.
type Class[T Item, D any] struct {
	Key  Key
	Data D
	// Need must be set before an item is added. Change it through SetNeed.
	Need Need

	lines          []*Line[T, D]
	count, offered int
	// unfitIn is the last pass in which it was found not to fit.
	unfitIn uint64
}

// Line is one user's items of a class.
type Line[T Item, D any] struct {
	Class *Class[T, D]
	// Owed and Ahead are the caller's.
	Owed  time.Time
	Ahead int

	lane   *lane[T, D]
	node   node[T, D]
	places minheap.Heap[*Place[T, D]]
	// count is the tasks that may start, and total all that wait. Tickets counts all that ever joined.
	count, total, tickets int
	// inClass is its index in the class's lines.
	inClass  int
	state    state
	dirty    bool
	missedIn uint64
}

// Place is one item's place in line.
type Place[T Item, D any] struct {
	Item T
	Line *Line[T, D]

	ticket               int
	index, weight, total int32
}

// Before implements minheap.Item.
func (p *Place[T, D]) Before(other *Place[T, D]) bool {
	return p.Item.Rank().compare(other.Item.Rank()) < 0
}

// SetIndex implements minheap.Item.
func (p *Place[T, D]) SetIndex(index int) { p.index = int32(index) }

// InLine reports whether the place has yet to be removed.
func (p *Place[T, D]) InLine() bool { return p.index >= 0 }

// Weight is how many of the place's tasks may start now.
func (p *Place[T, D]) Weight() int { return int(p.weight) }

// SetWeight says how many of the place's tasks may start now, and how many it stands for in all.
func (p *Place[T, D]) SetWeight(weight, total int) {
	p.Line.Class.count += weight - int(p.weight)
	p.Line.count += weight - int(p.weight)
	p.Line.total += total - int(p.total)
	p.weight, p.total = int32(weight), int32(total)
}

// Advance notes that the first of the place's tasks has been served.
func (p *Place[T, D]) Advance() { p.ticket++ }

// Ahead is roughly how many tasks of its line go before the one that is so many behind the place's first.
func (p *Place[T, D]) Ahead(behind int) int {
	return min(max(p.ticket-p.Line.Head().ticket, 0)+behind, p.Line.total-1)
}

// Head returns the first place in line, or nil.
func (l *Line[T, D]) Head() *Place[T, D] {
	if len(l.places) == 0 {
		return nil
	}
	return l.places[0]
}

// Places yields every place in line, in no order.
func (l *Line[T, D]) Places() iter.Seq[*Place[T, D]] { return slices.Values(l.places) }

// Count is how many of the line's tasks may start now.
func (l *Line[T, D]) Count() int { return l.count }

// Total is how many tasks wait in the line.
func (l *Line[T, D]) Total() int { return l.total }

// User returns whose line it is.
func (l *Line[T, D]) User() string { return l.lane.member.name }

// Siblings counts the lines of the line's user.
func (l *Line[T, D]) Siblings() int { return l.lane.member.lines }

// Lines returns the class's lines, of which some may have been emptied since the last pass.
func (cl *Class[T, D]) Lines() []*Line[T, D] { return cl.lines }

// Count is how many of the class's tasks may start now.
func (cl *Class[T, D]) Count() int { return cl.count }

// Offered counts the class's tasks that have left the queue and may come back.
func (cl *Class[T, D]) Offered() int { return cl.offered }

// CountOffered adds to a class's Offered. The class is kept while it has any.
func (q *Queue[T, D]) CountOffered(cl *Class[T, D], n int) {
	if cl.offered += n; cl.offered == 0 && len(cl.lines) == 0 {
		q.unused = append(q.unused, cl)
	}
}

// Class returns the class of a key, and whether it is new.
func (q *Queue[T, D]) Class(key Key) (*Class[T, D], bool) {
	if cl := q.classes[key]; cl != nil {
		return cl, false
	}
	if q.classes == nil {
		q.classes = map[Key]*Class[T, D]{}
	}
	q.classes[key] = &Class[T, D]{Key: key}
	return q.classes[key], true
}

// SetNeed changes what a class asks of the room.
func (q *Queue[T, D]) SetNeed(cl *Class[T, D], need Need) {
	cl.Need = need
	for _, l := range cl.lines {
		q.touch(l)
	}
}

// Add puts in a user's line an item that stands for so many tasks.
func (q *Queue[T, D]) Add(cl *Class[T, D], team, user string, item T, weight, total int) *Place[T, D] {
	l := q.lineOf(cl, team, user)
	p := &Place[T, D]{Item: item, Line: l, ticket: l.tickets}
	l.tickets += total
	l.places.Add(p)
	if p.SetWeight(weight, total); p.index == 0 {
		q.touch(l)
	}
	return p
}

// Remove takes a place out of line.
func (q *Queue[T, D]) Remove(p *Place[T, D]) {
	if p.index == 0 {
		q.touch(p.Line)
	}
	p.Line.places.Remove(int(p.index))
	p.SetWeight(0, 0)
}

// Len counts the lines.
func (q *Queue[T, D]) Len() int { return q.lines }

// Lines yields the lines in the order in which they are served, with or without those that are shelved.
// The queue must not change meanwhile.
func (q *Queue[T, D]) Lines(withShelved bool) iter.Seq[*Line[T, D]] {
	return func(yield func(*Line[T, D]) bool) {
		q.sort()
		q.root.walk(func(n *node[T, D]) bool { return withShelved || n.suited }, func(l *Line[T, D]) bool {
			return (!withShelved && l.state == shelved) || yield(l)
		})
	}
}
