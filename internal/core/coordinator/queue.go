package coordinator

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// queue is every task that waits for room, in classes of those that would get the same answer from
// a tier. A turn looks at the head of each class, so its cost does not grow with what is queued.
type queue struct {
	classes map[classKey]*class
	// stale means that a pass over the classes may place something. Else the next is due at nextPass.
	stale    bool
	nextPass time.Time
	// reserved has the attempts for which a node is being emptied.
	reserved []*attempt
	// emptied counts the times that a feed has left the queue.
	emptied uint64
	// turn changes whenever an explanation may have.
	turn uint64
}

type classKey struct {
	route            string
	priority         int
	milliCPU, memory int64
	// rest spells out what is rare: named resources, and whatever narrows the choice of node.
	rest string
	// spare tasks take only room that nothing else wants.
	spare bool
}

// class is the waiting tasks of one route, priority and shape.
type class struct {
	key     classKey
	route   *route
	request placement.Request
	// picky classes need something that summaries tell little of.
	picky bool
	line  ordered[*waiter]
	// count is the tasks in line. tickets counts all that ever joined.
	count, tickets int
	// offered counts its attempts that have neither started nor been refused.
	offered int
	contention
	explained explanation
}

// waiter is one place in line: a task, or a feed that stands for many.
type waiter struct {
	class  *class
	entry  *entry
	feed   *feed
	ticket int
	index  int32
	weight int32
}

func (w *waiter) template() *template {
	if w.feed != nil {
		return w.feed.stage.Template
	}
	return w.entry.template
}

// before is by age. Within a stage, tasks that were offered once go before those that never were.
func (w *waiter) before(other *waiter) bool {
	if a, b := w.template().Serial, other.template().Serial; a != b {
		return a < b
	}
	if w.entry != nil && other.entry != nil {
		return w.entry.index < other.entry.index
	}
	return w.entry != nil || (other.entry == nil && w.feed.pin < other.feed.pin)
}

func (w *waiter) placed(index int) { w.index = int32(index) }

func (w *waiter) since() time.Time {
	if w.feed != nil {
		return w.feed.since
	}
	return w.entry.readySince()
}

func (w *waiter) stage() *stage {
	if w.feed != nil {
		return w.feed.stage
	}
	return w.entry.stage
}

// mayFail is false for what waits whatever its route says: an instance, a replacement, whose task
// may be running, and a task that only hopes for spare room.
func (w *waiter) mayFail() bool {
	return !w.class.key.spare && (w.entry == nil || (w.entry.Instance == nil && len(w.entry.live()) == 0))
}

func (cl *class) before(other *class) bool {
	switch {
	case cl.key.spare != other.key.spare:
		return other.key.spare
	case cl.key.priority != other.key.priority:
		return cl.key.priority > other.key.priority
	}
	return cl.line[0].before(other.line[0])
}

func (*class) placed(int) {}

// sortedClasses returns the classes that have tasks in line, in the order in which they are served.
func (q *queue) sortedClasses() []*class {
	classes := slices.DeleteFunc(slices.Collect(maps.Values(q.classes)), func(cl *class) bool { return len(cl.line) == 0 })
	slices.SortFunc(classes, func(a, b *class) int {
		if a.before(b) {
			return -1
		}
		return 1
	})
	return classes
}

// classOf returns the class of a template's tasks. Member is set for one that may have a place in
// its group already, and so may get another answer than the rest.
func (c *Core) classOf(t *template, offer *tier.Offer, member string, spare bool) *class {
	r := placement.NewRequest(&tier.Work{Spec: t.Spec, Priority: t.Priority}, offer)
	r.Key, r.Strategy, r.Labels = "", "", nil
	key := classKey{route: t.Route, priority: t.Priority, milliCPU: r.Needs.MilliCPU, memory: r.Needs.Memory, spare: spare}
	picky := r.Node != "" || len(r.Require) > 0 || r.Group != ""
	if picky || len(r.Needs.Named) > 0 || t.Spec.IsFenced() || len(t.Spec.Ports) > 0 {
		key.rest = fmt.Sprintf("%v %q %q %v %v", r.Needs.Named, r.Node, r.Require, t.Spec.IsFenced(), len(t.Spec.Ports))
	}
	if r.Group != "" {
		key.rest += fmt.Sprintf(" %q %q %q %d %q", t.Owner, r.Group, t.Spec.Placement.Apart, r.MaxPer, member)
	}
	cl := c.classes[key]
	if cl == nil {
		cl = &class{key: key, route: c.routes[t.Route], request: r, picky: picky, contention: contention{window: firstWindow}}
		c.classes[key] = cl
	}
	return cl
}

func (c *Core) enqueueTask(e *entry) {
	offer, member := tier.Offer{Partition: e.partition()}, ""
	if e.progress != nil {
		offer.Memory = e.Memory
	}
	if e.Instance != nil || len(e.live()) > 0 {
		member = e.member()
	}
	e.waiter = &waiter{entry: e}
	c.enqueue(e.waiter, c.classOf(e.template, &offer, member, e.stage != nil && e.stage.early()), 1)
}

func (c *Core) enqueue(w *waiter, cl *class, weight int) {
	w.class, w.ticket = cl, cl.tickets
	cl.tickets += weight
	heap.Push(&cl.line, w)
	c.reweigh(w, weight)
	c.countQueued(w, 1)
	c.armDeadline(w)
	c.stale = true
}

func (c *Core) reweigh(w *waiter, weight int) {
	w.class.count += weight - int(w.weight)
	w.weight = int32(weight)
}

func (c *Core) countQueued(w *waiter, n int) {
	if s := w.stage(); s != nil && !w.class.key.spare {
		s.job.queued += n
	}
	if w.feed != nil {
		w.class.route.pending += n
	}
}

func (c *Core) dequeue(w *waiter) {
	heap.Remove(&w.class.line, int(w.index))
	c.reweigh(w, 0)
	c.countQueued(w, -1)
	if w.feed != nil {
		w.feed.waiter = nil
		c.emptied++
	} else {
		w.entry.waiter = nil
	}
	c.stale = true
}

// next takes the task at a place in line out of the queue.
func (c *Core) next(w *waiter) *entry {
	if w.feed != nil {
		return c.draw(w.feed)
	}
	c.stopWaiting(w.entry)
	return w.entry
}

// armDeadline has a task failed once it has waited for its route's max_wait. A stage's tasks wait
// their turn as long as it keeps coming: their time counts from when the last of them was offered.
func (c *Core) armDeadline(w *waiter) {
	route := w.class.route
	if route.MaxWait <= 0 || !w.mayFail() {
		return
	}
	c.timers.at(w.since().Add(time.Duration(route.MaxWait)), func() {
		for range firesPerTurn {
			if w.index < 0 || route.MaxWait <= 0 {
				return
			}
			if c.j.Now.Sub(w.since()) < time.Duration(route.MaxWait) {
				break
			}
			why := c.explain(w.class)
			c.giveUp(w, task.ReasonInsufficientResources, fmt.Sprintf("waited for %v; %s", route.MaxWait, why.message), why.refusals)
		}
		if w.index >= 0 {
			c.armDeadline(w)
		}
	})
}

// giveUp fails the task at a place in line.
func (c *Core) giveUp(w *waiter, reason task.Reason, message string, refusals []task.Refusal) {
	e := c.next(w)
	if len(e.touch().Refusals) == 0 {
		e.Refusals = refusals
	}
	c.finish(e, task.Run{State: task.Fail, Reason: reason, Message: message}, "")
}

// Queue returns what waits for room, in the order in which it is served.
func (c *Core) Queue() []task.Waiting {
	list := []task.Waiting{}
	for _, cl := range c.sortedClasses() {
		why := c.explain(cl)
		list = append(list, task.Waiting{
			Route: cl.key.route, Priority: cl.key.priority, Resources: cl.request.Needs, Count: cl.count,
			Reason: why.reason, Message: why.message, Since: cmp.Or(cl.line[0].since(), c.j.Now),
		})
	}
	return list
}
