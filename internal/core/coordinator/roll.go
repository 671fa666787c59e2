package coordinator

import (
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
)

const (
	// lingerFor is how long an instance serves on after discovery has stopped showing it, so that
	// clients which looked just before are answered.
	lingerFor = 2 * time.Second
	// provenAfter is how long an instance with no health check must run to count as working.
	provenAfter = 2 * time.Second
	// crampedAfter is how long a replacement waits for room before the old instance gives up its own.
	crampedAfter = 10 * time.Second
)

// tend brings a service one step nearer to its spec. A replacement starts beside the instance that
// it replaces, which goes once the new one is healthy; there is one such pair at a time.
func (c *Core) tend(s *service) {
	slots := make([][]*entry, s.Replicas)
	leaving := map[int]*entry{}
	for _, e := range slices.Clone(s.instances) {
		switch index := e.Instance.Index; {
		case e.leaving():
			leaving[index] = e
			c.retire(s, e)
		case index >= s.Replicas:
			c.retire(s, e)
		default:
			slots[index] = append(slots[index], e)
		}
	}
	busy := len(leaving) > 0
	for index, slot := range slots {
		switch old := leaving[index]; {
		case len(slot) > 1:
			c.judge(s, slot[0], slot[1], slots)
			busy = true
		case len(slot) == 1:
		case old == nil:
			c.launch(s, index, nil, "")
			busy = true
		case !old.Spec.IsFenced():
			c.launch(s, index, nil, c.lastPath(old))
		}
	}
	if !busy {
		c.replaceNext(s, slices.Concat(slots...))
	}
}

func (c *Core) lastPath(e *entry) string {
	if a := c.leading(e); a != nil {
		return a.Run.Path
	}
	return ""
}

// retire takes an instance out of discovery, and ends it a moment later.
func (c *Core) retire(s *service, e *entry) {
	if !e.leaving() {
		at := c.j.Now
		if c.healthy(e) && len(e.Spec.Ports) > 0 {
			at = at.Add(lingerFor)
		}
		e.touch().RetireAt = at
		c.save(e)
		if path := c.lastPath(e); e.Spec.IsFenced() && e.Instance.Index < s.Replicas && path != "" {
			if s.Vacated == nil {
				s.Vacated = map[int]string{}
			}
			s.Vacated[e.Instance.Index] = path
			c.saveService(s)
		}
	}
	if e.Cancel == nil && c.reached(s, e.RetireAt) {
		c.cancel(e, task.ReasonTerminated, "its service no longer needs it")
	}
}

// proven reports whether an instance has shown that it works.
func (c *Core) proven(s *service, e *entry) bool {
	return c.healthy(e) && (e.Instance.Health != nil || c.reached(s, c.leading(e).since.Add(provenAfter)))
}

// broken returns how an instance that has not proved itself has failed by its own fault, or "".
func broken(e *entry) string {
	if e.progress == nil || len(e.Past) == 0 {
		return ""
	}
	if last := e.Past[len(e.Past)-1]; last.State == task.Success || isOwnFailure(last.Reason) {
		return describeEnd(last.Run)
	}
	return ""
}

func (c *Core) haltRoll(s *service, e *entry, why string) {
	if s.Halted == "" {
		s.Halted = fmt.Sprintf("the roll to revision %d has stopped, because %s failed: %s", s.Revision, e.id, why)
		c.saveService(s)
	}
}

// judge decides between an instance and its replacement.
func (c *Core) judge(s *service, old, next *entry, slots [][]*entry) {
	changed := next.Instance.Revision != old.Instance.Revision
	switch why := broken(next); {
	case changed && next.Instance.Revision != s.Revision:
		c.retire(s, next)
	case !changed && !c.draining(old):
		c.retire(s, next)
	case c.proven(s, next):
		c.retire(s, old)
	case changed && why != "":
		c.haltRoll(s, next, why)
		c.retire(s, next)
	case changed && !c.draining(old) && c.cramped(s, old, next, slots):
		c.retire(s, old)
	}
}

// cramped reports whether a replacement can only have the room of the instance that it replaces,
// and the other instances can serve meanwhile.
func (c *Core) cramped(s *service, old, next *entry, slots [][]*entry) bool {
	if next.waiter == nil && len(next.live()) == 0 || c.state(next) != task.Pending || !c.reached(s, next.SubmittedAt.Add(crampedAfter)) {
		return false
	}
	if run, _ := c.run(next); run.Reason != task.ReasonInsufficientResources || !old.Spec.Needs().Covers(next.Spec.Needs()) {
		c.reached(s, c.j.Now.Add(time.Second))
		return false
	}
	return len(slots) > 1 && !slices.ContainsFunc(slots, func(slot []*entry) bool { return len(slot) == 0 || (slot[0] != old && !c.healthy(slot[0])) })
}

func (c *Core) draining(e *entry) bool {
	a := c.leading(e)
	return a != nil && a.Draining
}

// standsBy reports whether an instance waits for a lock that another of its service holds. It cannot
// prove itself until that one has gone.
func (c *Core) standsBy(e *entry) bool {
	return e.progress != nil && e.lockWaiting &&
		slices.ContainsFunc(c.rivals(e), func(h *entry) bool { return h.Instance != nil && h.Instance.Service == e.Instance.Service })
}

// mayRoll reports whether the roll may take its next step. An instance of the new revision that has
// none beside it and keeps failing halts the roll, and gives its place back to the revision that served.
func (c *Core) mayRoll(s *service, instances []*entry) bool {
	may := true
	for _, e := range instances {
		if e.Instance.Revision != s.Revision || c.proven(s, e) {
			continue
		}
		why := broken(e)
		if why != "" && e.Number > 1 {
			if c.haltRoll(s, e, why); s.Fallback != nil {
				c.retire(s, e)
			}
		}
		may = may && why == "" && c.standsBy(e)
	}
	return may && s.Halted == ""
}

// replaceNext starts on the next instance that is outdated, or on a node that is being drained.
func (c *Core) replaceNext(s *service, instances []*entry) {
	outdated := func(e *entry) bool { return e.Instance.Revision != s.Revision }
	next := slices.IndexFunc(instances, outdated)
	switch {
	case (next < 0 && s.Fallback == nil) || !c.mayRoll(s, instances):
	case next >= 0:
		// Those that do not serve anyway go first.
		if idle := slices.IndexFunc(instances, func(e *entry) bool { return outdated(e) && !c.healthy(e) }); idle >= 0 {
			next = idle
		} else {
			s.Fallback = instances[next].template
			c.saveService(s)
		}
		c.replace(s, instances[next], nil, c.lastPath(instances[next]))
		return
	default:
		s.Fallback = nil
		c.saveService(s)
	}
	if next = slices.IndexFunc(instances, c.draining); next < 0 || slices.ContainsFunc(instances, (*entry).leaving) {
		return
	}
	unwell := func(e *entry) bool { return !c.draining(e) && !c.healthy(e) && !c.standsBy(e) }
	if e := instances[next]; !e.Spec.IsFenced() || !slices.ContainsFunc(instances, unwell) {
		c.replace(s, e, e.template, "")
	}
}

// replace starts the new instance first, unless two copies must never run.
func (c *Core) replace(s *service, old *entry, like *template, prefer string) {
	if old.Spec.IsFenced() {
		c.retire(s, old)
	} else {
		c.launch(s, old.Instance.Index, like, prefer)
	}
}
