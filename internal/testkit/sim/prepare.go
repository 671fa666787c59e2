package sim

import (
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

// carryPreparation has an attempt with a set-up, which is a Command, prepare for that long before it starts. As
// on a real node, that is the master's own work, and does not outlive it. It reports whether it took the effect.
func (m *Machine) carryPreparation(effect tier.Effect) bool {
	switch e := effect.(type) {
	case leaf.Launch:
		if len(e.Setup) > 0 && e.Rank == nil {
			m.setUp(e)
			return true
		}
	case leaf.Adopt:
		delete(m.preparing, e.Attempt)
	case leaf.Stop:
		if m.preparing[e.Attempt] != nil {
			delete(m.preparing, e.Attempt)
			m.observe(e.Attempt, leaf.Ended, task.Run{State: task.Fail, Reason: e.Reason, Message: e.Message})
		}
	case leaf.Renew:
		for _, id := range e.Attempts {
			if l := m.preparing[id]; l != nil && l.Lease.After(m.node.Clock()) && e.Until.After(l.Lease) {
				l.Lease = e.Until
			}
		}
	}
	return false
}

func (m *Machine) setUp(launch leaf.Launch) {
	w := m.node.w
	if m.preparing == nil {
		m.preparing = map[string]*leaf.Launch{}
	}
	m.preparing[launch.Attempt] = &launch
	used := task.Resources{}
	for _, p := range m.Running() {
		used = used.Plus(p.Resources)
	}
	for _, other := range m.preparing {
		used = used.Plus(other.Resources)
	}
	if !m.Capacity.Covers(used) {
		w.Violate("%s runs and prepares %v, and has %v", m.node.Peer.Name, used, m.Capacity)
	}
	m.observe(launch.Attempt, leaf.Preparing, task.Run{Message: "runs its set-up"})
	length, _ := time.ParseDuration(launch.Setup[1])
	w.After(length, func() {
		if m.preparing[launch.Attempt] != &launch {
			return
		}
		if delete(m.preparing, launch.Attempt); m.Broken {
			m.observe(launch.Attempt, leaf.Refused, task.Run{Reason: task.ReasonInsufficientResources, Message: "its disk is full"})
		} else {
			m.launch(launch)
		}
	})
}
