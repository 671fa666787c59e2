package queue

import "slices"

const (
	// A pass serves the first front lines that do not fit, so that room can be reserved for them.
	front = 16
	// Past freeMisses in one pass, a line that is not served is parked.
	freeMisses = 64
	// One pass wakes so many of each user's parked lines, and looks at so many of those shelved. So a user
	// with thousands of shapes that cannot run is served more slowly, and nobody else is.
	wakeParked, wakeShelved = 32, 256
)

// state is whether passes look at a line.
type state int8

const (
	// A parked line sleeps until the room changes, and a shelved one until the fleet does.
	parked state = iota
	shelved
	dropped
	awake state = -1
)

type sleeper[T Item, D any] struct {
	line *Line[T, D]
	// changes is how many there had been when it fell asleep.
	changes uint64
}

type sleepers[T Item, D any] struct {
	// Each has one item for parked lines and one for shelved.
	changes [2]uint64
	members [2][]*member[T, D]
	// due is whether some line fell asleep before the last change.
	due    [2]bool
	passes uint64
}

// Outcome is what came of serving a line.
type Outcome int

// The outcomes.
const (
	// Served means that a task has left the line.
	Served Outcome = iota
	// NoRoom means that it waits for room, and Barred that something else keeps it from any.
	NoRoom
	Barred
	// Unsuited means that no node would do, even when empty.
	Unsuited
)

// Server is what a pass asks.
type Server[T Item, D any] interface {
	// Fits may be true in error, never false. What does not fit must not come to fit during the pass.
	Fits(*Need) bool
	// Serve is given a line that has a head.
	Serve(*Line[T, D]) Outcome
	// Suits reports whether a shelved line is worth serving again.
	Suits(*Line[T, D]) bool
	// Spent reports whether the turn has done enough.
	Spent() bool
}

// RoomChanged has the parked lines woken.
func (q *Queue[T, D]) RoomChanged() { q.noteChange(parked) }

// FleetChanged has the shelved lines looked at again.
func (q *Queue[T, D]) FleetChanged() { q.noteChange(shelved) }

func (q *Queue[T, D]) noteChange(s state) {
	q.changes[s]++
	q.due[s] = len(q.members[s]) > 0
}

// Waking reports whether some lines are left for a later pass to wake.
func (q *Queue[T, D]) Waking() bool { return q.due[parked] || q.due[shelved] }

// Shelve puts a line to sleep until the fleet changes.
func (q *Queue[T, D]) Shelve(l *Line[T, D]) { q.putToSleep(l, shelved) }

func (q *Queue[T, D]) putToSleep(l *Line[T, D], s state) {
	if l.state != awake {
		return
	}
	m := l.lane.member
	if len(m.asleep[s]) > 2*m.lines {
		m.asleep[s] = slices.DeleteFunc(m.asleep[s], func(old sleeper[T, D]) bool { return old.line.state == dropped })
	}
	l.state, m.asleep[s] = s, append(m.asleep[s], sleeper[T, D]{l, q.changes[s]})
	if q.touch(l); !m.listed[s] {
		m.listed[s], q.members[s] = true, append(q.members[s], m)
	}
}

// wake takes from each user up to limit of the lines that fell asleep before the last change.
func (q *Queue[T, D]) wake(s state, limit int, worthwhile func(*Line[T, D]) bool) {
	if !q.due[s] {
		return
	}
	q.due[s] = false
	q.members[s] = slices.DeleteFunc(q.members[s], func(m *member[T, D]) bool {
		for left := limit; len(m.asleep[s]) > 0 && m.asleep[s][0].changes < q.changes[s]; left-- {
			if left == 0 {
				q.due[s] = true
				break
			}
			l := m.asleep[s][0].line
			switch m.asleep[s] = m.asleep[s][1:]; {
			case l.state == dropped:
			case l.Head() == nil || worthwhile(l):
				l.state = awake
				q.touch(l)
			default:
				m.asleep[s] = append(m.asleep[s], sleeper[T, D]{l, q.changes[s]})
			}
		}
		m.listed[s] = len(m.asleep[s]) > 0
		return !m.listed[s]
	})
}

// pass is the state of one.
type pass[T Item, D any] struct {
	*Queue[T, D]
	server Server[T, D]
	// front counts down the lines that may yet be served although they do not fit.
	front, misses int
}

// Serve makes one pass: it serves the first line, again and again, and leaves out each that is not
// Served. It reports whether it stopped because the turn was spent.
func (q *Queue[T, D]) Serve(server Server[T, D]) bool {
	q.passes++
	q.wake(shelved, wakeShelved, server.Suits)
	q.wake(parked, wakeParked, func(*Line[T, D]) bool { return true })
	q.sort()
	for _, cl := range q.unused {
		if len(cl.lines) == 0 && cl.offered == 0 && q.classes[cl.Key] == cl {
			delete(q.classes, cl.Key)
		}
	}
	q.unused = nil
	p := pass[T, D]{Queue: q, server: server, front: front}
	for enter, visit := p.enter, p.visit; !q.root.walk(enter, visit); {
		if q.sort(); server.Spent() {
			return true
		}
	}
	return false
}

func (p *pass[T, D]) enter(n *node[T, D]) bool {
	return n.awake && (p.front > 0 || n.least.Always || p.server.Fits(&n.least))
}

// visit returns false if the order has changed, so that the walk must start again.
func (p *pass[T, D]) visit(l *Line[T, D]) bool {
	if l.state != awake || l.Head() == nil {
		return true
	}
	cl, outcome := l.Class, NoRoom
	switch {
	case l.missedIn == p.passes:
	case cl.unfitIn == p.passes && l.Owed.IsZero():
		p.front--
	case p.front > 0 || cl.Need.Always || p.server.Fits(&cl.Need):
		if outcome = p.server.Serve(l); outcome == Served {
			p.noteServed(l)
			return false
		}
		if outcome == NoRoom && !cl.Need.Always && !p.server.Fits(&cl.Need) {
			cl.unfitIn = p.passes
			p.front--
		}
	}
	if l.missedIn, p.misses = p.passes, p.misses+1; outcome == Unsuited {
		p.Shelve(l)
	} else if p.misses > freeMisses {
		p.putToSleep(l, parked)
	}
	return p.misses <= freeMisses || !p.server.Spent()
}
