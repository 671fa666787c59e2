// Package queue owns the order in which waiting tasks are served. They wait in classes, of those that
// would get the same answer from a tier, and a pass looks only at the head of each class, so its cost
// does not grow with what is queued. It knows nothing of what a task belongs to.
package queue

import (
	"iter"
	"maps"
	"slices"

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

// Item is what waits: one task, or something that stands for many.
type Item[T any] interface {
	// Before orders the items of one priority. It must not change while they wait.
	Before(T) bool
}

// Queue holds items of type T. D is what the caller keeps with each class. The zero Queue is empty.
type Queue[T Item[T], D any] struct {
	classes map[Key]*Class[T, D]
	// emptied counts the times that a class has lost its last item.
	emptied uint64
}

// Class is the items of one route, priority and shape.
type Class[T Item[T], D any] struct {
	Key  Key
	Data D
	// Offered counts its tasks that have left the line and may come back. The class is kept while any has.
	Offered int

	line minheap.Heap[*Place[T, D]]
	// count is the tasks in line. Tickets counts all that ever joined.
	count, tickets int
}

// Place is one item's place in line.
type Place[T Item[T], D any] struct {
	Item  T
	Class *Class[T, D]

	ticket        int
	index, weight int32
}

// Before implements minheap.Item.
func (p *Place[T, D]) Before(other *Place[T, D]) bool { return p.Item.Before(other.Item) }

// SetIndex implements minheap.Item.
func (p *Place[T, D]) SetIndex(index int) { p.index = int32(index) }

// InLine reports whether the place has yet to be removed.
func (p *Place[T, D]) InLine() bool { return p.index >= 0 }

// Weight is how many tasks the place stands for.
func (p *Place[T, D]) Weight() int { return int(p.weight) }

// SetWeight changes how many tasks the place stands for.
func (p *Place[T, D]) SetWeight(weight int) {
	p.Class.count += weight - int(p.weight)
	p.weight = int32(weight)
}

// Advance notes that the first of the place's tasks has been served.
func (p *Place[T, D]) Advance() { p.ticket++ }

// Ahead is roughly how many tasks of its class go before the one that is so many behind the place's first.
func (p *Place[T, D]) Ahead(behind int) int {
	return min(max(p.ticket-p.Class.Head().ticket, 0)+behind, p.Class.count-1)
}

// Head returns the first place in line, or nil.
func (cl *Class[T, D]) Head() *Place[T, D] {
	if len(cl.line) == 0 {
		return nil
	}
	return cl.line[0]
}

// Places yields every place in line, in no order.
func (cl *Class[T, D]) Places() iter.Seq[*Place[T, D]] { return slices.Values(cl.line) }

// Count is how many tasks are in line.
func (cl *Class[T, D]) Count() int { return cl.count }

// Before reports whether the class is served before another. Neither may be empty.
func (cl *Class[T, D]) Before(other *Class[T, D]) bool {
	switch {
	case cl.Key.Spare != other.Key.Spare:
		return other.Key.Spare
	case cl.Key.Priority != other.Key.Priority:
		return cl.Key.Priority > other.Key.Priority
	}
	return cl.line[0].Before(other.line[0])
}

// SetIndex implements minheap.Item.
func (*Class[T, D]) SetIndex(int) {}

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

// Add puts in line an item that stands for so many tasks.
func (q *Queue[T, D]) Add(cl *Class[T, D], item T, weight int) *Place[T, D] {
	p := &Place[T, D]{Item: item, Class: cl, ticket: cl.tickets}
	cl.tickets += weight
	cl.line.Add(p)
	p.SetWeight(weight)
	return p
}

// Remove takes a place out of line.
func (q *Queue[T, D]) Remove(p *Place[T, D]) {
	p.Class.line.Remove(int(p.index))
	if p.SetWeight(0); len(p.Class.line) == 0 {
		q.emptied++
	}
}

// Classes yields every class, in no order. Some may be empty.
func (q *Queue[T, D]) Classes() iter.Seq[*Class[T, D]] { return maps.Values(q.classes) }

// Sorted returns the classes that have tasks in line, in the order in which they are served.
func (q *Queue[T, D]) Sorted() []*Class[T, D] {
	classes := slices.DeleteFunc(slices.Collect(q.Classes()), (*Class[T, D]).empty)
	slices.SortFunc(classes, func(a, b *Class[T, D]) int {
		if a.Before(b) {
			return -1
		}
		return 1
	})
	return classes
}

func (cl *Class[T, D]) empty() bool { return len(cl.line) == 0 }

// Serve makes one pass: it gives serve the first class, again and again, and leaves out each for which
// serve has returned false. It reports whether it stopped because serve returned true limit times.
func (q *Queue[T, D]) Serve(limit int, serve func(*Class[T, D]) bool) bool {
	maps.DeleteFunc(q.classes, func(_ Key, cl *Class[T, D]) bool { return cl.empty() && cl.Offered == 0 })
	turns := minheap.Heap[*Class[T, D]](slices.DeleteFunc(slices.Collect(q.Classes()), (*Class[T, D]).empty))
	turns.Init()
	for len(turns) > 0 && limit > 0 {
		emptied, cl := q.emptied, turns[0]
		served := serve(cl)
		if served {
			limit--
		}
		if cl.empty() {
			emptied++
		}
		if !served || cl.empty() {
			turns[0], turns = turns[len(turns)-1], turns[:len(turns)-1]
		}
		if q.emptied != emptied {
			// Serving one class may empty another, as when a stage reaches its max_parallel.
			turns = slices.DeleteFunc(turns, (*Class[T, D]).empty)
			turns.Init()
		} else if len(turns) > 0 {
			turns.Fix(0)
		}
	}
	return len(turns) > 0
}
