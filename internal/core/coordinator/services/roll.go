package services

import (
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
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
func (c *Controller) tend(s *service) {
	slots := make([][]*instance, s.Replicas)
	leaving := map[int]*instance{}
	for _, in := range slices.Clone(s.instances) {
		switch index := in.Instance.Index; {
		case in.leaving():
			leaving[index] = in
			c.retire(s, in)
		case index >= s.Replicas:
			c.retire(s, in)
		default:
			slots[index] = append(slots[index], in)
		}
	}
	busy := len(leaving) > 0
	s.deferred = 0
	for index, slot := range slots {
		switch old := leaving[index]; {
		case len(slot) > 1:
			c.judge(s, slot[0], slot[1], slots)
			busy = true
		case len(slot) == 1:
		case c.j.Full():
			c.markChanged(s)
			return
		case s.waiting > 0 && c.scheduler.Congested(s.Template):
			s.deferred++
			s.timer.SetBy(c.j.Now.Add(time.Second))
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

func (c *Controller) lastPath(in *instance) string {
	if a := c.scheduler.Leading(&in.Task); a != nil {
		return a.Run.Path
	}
	return ""
}

// retire takes an instance out of discovery, and ends it a moment later.
func (c *Controller) retire(s *service, in *instance) {
	if !in.leaving() {
		at := c.j.Now
		if c.healthy(in) && len(in.Spec.Ports) > 0 {
			at = at.Add(lingerFor)
		}
		in.Touch().RetireAt = at
		c.scheduler.Save(&in.Task)
		if path := c.lastPath(in); in.Spec.IsFenced() && in.Instance.Index < s.Replicas && path != "" {
			if s.Vacated == nil {
				s.Vacated = map[int]string{}
			}
			s.Vacated[in.Instance.Index] = path
			c.saveService(s)
		}
	}
	if in.Cancel == nil && s.timer.Await(in.RetireAt) {
		c.scheduler.Cancel(&in.Task, task.ReasonTerminated, "its service no longer needs it")
	}
}

// proven reports whether an instance has shown that it works.
func (c *Controller) proven(s *service, in *instance) bool {
	return c.healthy(in) && (in.Instance.Health != nil || s.timer.Await(c.scheduler.Leading(&in.Task).Since().Add(provenAfter)))
}

// broken returns how an instance that has not proved itself has failed by its own fault, or "".
func broken(in *instance) string {
	if in.Progress == nil || len(in.Past) == 0 {
		return ""
	}
	if last := in.Past[len(in.Past)-1]; last.State == task.Success || scheduler.IsOwnFailure(last.Reason) {
		return scheduler.DescribeEnd(last.Run)
	}
	return ""
}

func (c *Controller) haltRoll(s *service, in *instance, why string) {
	if s.Halted == "" {
		s.Halted = fmt.Sprintf(haltedFormat+" %s", s.Revision, in.ID, why)
		c.saveService(s)
	}
}

// judge decides between an instance and its replacement.
func (c *Controller) judge(s *service, old, next *instance, slots [][]*instance) {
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
func (c *Controller) cramped(s *service, old, next *instance, slots [][]*instance) bool {
	if !next.Queued() && len(next.Attempts()) == 0 || c.scheduler.State(&next.Task) != task.Pending || !s.timer.Await(next.SubmittedAt.Add(crampedAfter)) {
		return false
	}
	if run, _ := c.scheduler.Run(&next.Task); (run.Reason != task.ReasonInsufficientResources && run.Reason != task.ReasonQuota) || !old.Spec.Needs().Covers(next.Spec.Needs()) {
		s.timer.Await(c.j.Now.Add(time.Second))
		return false
	}
	return len(slots) > 1 && !slices.ContainsFunc(slots, func(slot []*instance) bool { return len(slot) == 0 || (slot[0] != old && !c.healthy(slot[0])) })
}

func (c *Controller) draining(in *instance) bool {
	a := c.scheduler.Leading(&in.Task)
	return a != nil && a.Draining
}

// standsBy reports whether an instance waits for a lock that another of its service holds. It cannot
// prove itself until that one has gone.
func (c *Controller) standsBy(in *instance) bool {
	return c.scheduler.WaitsForHolder(&in.Task, func(h *scheduler.Task) bool { return h.Owner.Traits().Service == in.Instance.Service })
}

// mayRoll reports whether the roll may take its next step. An instance of the new revision that has
// none beside it and keeps failing halts the roll, and gives its place back to the revision that served.
func (c *Controller) mayRoll(s *service, instances []*instance) bool {
	may := true
	for _, in := range instances {
		if in.Instance.Revision != s.Revision || c.proven(s, in) {
			continue
		}
		why := broken(in)
		if why != "" && in.Number > 1 {
			if c.haltRoll(s, in, why); s.Fallback != nil {
				c.retire(s, in)
			}
		}
		may = may && why == "" && c.standsBy(in)
	}
	return may && s.Halted == ""
}

// replaceNext starts on the next instance that is outdated, or on a node that is being drained.
func (c *Controller) replaceNext(s *service, instances []*instance) {
	outdated := func(in *instance) bool { return in.Instance.Revision != s.Revision }
	next := slices.IndexFunc(instances, outdated)
	switch {
	case (next < 0 && s.Fallback == nil) || !c.mayRoll(s, instances):
	case next >= 0:
		// Those that do not serve anyway go first.
		if idle := slices.IndexFunc(instances, func(in *instance) bool { return outdated(in) && !c.healthy(in) }); idle >= 0 {
			next = idle
		} else {
			s.Fallback = instances[next].record
			c.saveService(s)
		}
		c.replace(s, instances[next], nil, c.lastPath(instances[next]))
		return
	default:
		s.Fallback = nil
		c.saveService(s)
	}
	if next = slices.IndexFunc(instances, c.draining); next < 0 || slices.ContainsFunc(instances, (*instance).leaving) {
		return
	}
	unwell := func(in *instance) bool { return !c.draining(in) && !c.healthy(in) && !c.standsBy(in) }
	if in := instances[next]; !in.Spec.IsFenced() || !slices.ContainsFunc(instances, unwell) {
		c.replace(s, in, in.record, "")
	}
}

// replace starts the new instance first, unless two copies must never run.
func (c *Controller) replace(s *service, old *instance, like *Record, prefer string) {
	if old.Spec.IsFenced() {
		c.retire(s, old)
	} else {
		c.launch(s, old.Instance.Index, like, prefer)
	}
}
