package leaf

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// holdings sums the launched attempts as they come and go, so that a turn does not walk them.
type holdings struct {
	// leaving is the part of used whose attempts were told to end.
	used, leaving task.Resources
	// yielding is the room of the other preemptible attempts, by rising priority.
	yielding []tier.Band
	// ganged is the part of that which ranks have.
	ganged    task.Resources
	instances int
}

func (h *holdings) add(a *attempt) {
	h.apply(a, task.Resources.Plus)
	if a.Work.Service != "" {
		h.instances++
	}
}

func (h *holdings) remove(a *attempt) {
	h.apply(a, without)
	if a.Work.Service != "" {
		h.instances--
	}
}

// dismiss counts an attempt as told to end.
func (h *holdings) dismiss(a *attempt) {
	h.remove(a)
	a.Local.dismissed = true
	h.add(a)
}

func (h *holdings) apply(a *attempt, change func(sum, needs task.Resources) task.Resources) {
	needs := a.Needs()
	h.used = change(h.used, needs)
	switch {
	case a.Local.dismissed:
		h.leaving = change(h.leaving, needs)
	case a.Work.Preemptible:
		if a.Work.Round != nil {
			h.ganged = change(h.ganged, needs)
		}
		i, found := slices.BinarySearchFunc(h.yielding, a.Work.Priority, func(b tier.Band, priority int) int {
			return cmp.Compare(b.Priority, priority)
		})
		if !found {
			h.yielding = slices.Insert(h.yielding, i, tier.Band{Priority: a.Work.Priority})
		}
		if h.yielding[i].Total = change(h.yielding[i].Total, needs); h.yielding[i].Total.IsZero() {
			h.yielding = slices.Delete(h.yielding, i, i+1)
		}
	}
}

// without is Minus, but no longer names a resource that is used up.
func without(sum, needs task.Resources) task.Resources {
	if sum = sum.Minus(needs); len(needs.Named) > 0 {
		maps.DeleteFunc(sum.Named, func(_ string, n int64) bool { return n == 0 }) // Minus has copied the map.
	}
	return sum
}
