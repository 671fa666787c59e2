package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

// namedKeep is how long a daemon remembers a task that its user named, whatever its history's bounds.
const namedKeep = 10 * time.Minute

// upheaval is what an operator does to a storm's tree: it moves tier masters, and wipes or restores them.
// It spares the tiers that coordinators address, whose loss only a person can settle, and n0, to which
// tasks are pinned.
type upheaval struct {
	// movable has the masters that may get a new parent, and forgetful those that may lose their records.
	movable, forgetful []*Daemon
	parents            map[*Daemon][]*Daemon
}

// vary sets what only some storms have: a short history, a max_wait, and processes that use their kill grace.
func (s *Storm) vary(waiting ...*routes.Route) {
	if s.Chance(0.3) {
		s.History.Max, s.History.Keep = s.Rand.IntN(4), s.Between(0, 20*time.Second)
	}
	for _, r := range waiting {
		if s.Chance(0.3) {
			r.MaxWait = task.Duration(s.Between(time.Second, 20*time.Second))
		}
	}
	s.Stubborn = pick(s.World, []float64{0, 0, 0.5})
}

// planUpheaval schedules up to three changes to the tree.
func (s *Storm) planUpheaval(top *Daemon, zones []*Daemon) {
	s.parents = map[*Daemon][]*Daemon{zones[1]: {top, zones[0]}}
	s.movable = append(slices.Clone(s.nodes[1:len(s.nodes)-1]), zones[1])
	for range 1 + s.Rand.IntN(3) {
		d, at, down := pick(s.World, s.movable), s.Between(time.Second, stormLength), s.Between(0, 3*time.Second)
		if d.Machine != nil {
			s.parents[d] = zones
		}
		switch kind := s.Rand.IntN(4); {
		case kind < 2:
			s.After(at, func() { d.Reparent(s.otherParent(d), down) })
			continue
		case kind == 2:
			s.After(at, func() { d.Wipe(down) })
		default:
			d = zones[1]
			s.After(at, func() {
				restore := d.Snapshot()
				s.After(s.Between(0, 10*time.Second), func() { restore(down) })
			})
		}
		s.forgetful = append(s.forgetful, d)
	}
}

func (s *Storm) otherParent(d *Daemon) *Daemon {
	return s.parents[d][1-slices.Index(s.parents[d], d.Parent)]
}

// endStrays does what an operator must after an upheaval: an instance whose parent is no longer its node's
// gets no order to end. A fenced one must end by itself.
func (s *Storm) endStrays() {
	if s.movable == nil {
		return
	}
	for _, node := range s.nodes {
		for _, p := range node.Machine.Running() {
			isOf := func(sub *submission) bool { return strings.HasPrefix(p.Task(), sub.id+".") }
			if p.Lease.IsZero() && slices.ContainsFunc(s.services, isOf) {
				Do(node, func(c Tasks) { _ = c.Terminate(Admin, p.Attempt, task.ReasonTerminated) }, nil) // It may have ended.
			}
		}
	}
}
