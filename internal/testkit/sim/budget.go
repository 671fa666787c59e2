package sim

import (
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/tier"
)

// phases is the most that a turn has: its calls, and a coordinator's timers, owners, pass and history.
const phases = 5

// checkCommit holds a turn to its budget. Each phase may pass its own by one item.
func (d *Daemon) checkCommit(records []tier.Record) {
	total, largest := 0, 0
	for _, r := range records {
		total, largest = total+len(r.Key)+len(r.Value), max(largest, len(r.Value))
	}
	if d.w.Tally.CommittedBytes += total; total > phases*(budget.Phase+largest) {
		d.w.Violate("%s commits %d bytes in one turn, in records of at most %d", d.Peer.Name, total, largest)
	}
}

// checkMessage holds a message of this size to its budget, which it may pass by its last item.
func (d *Daemon) checkMessage(m *tier.Message, size int) {
	d.w.Tally.SentBytes += size
	if size <= budget.Message {
		return
	}
	// The levels, and one offer, cancel or report with no partition.
	allowed := budget.Message + 128<<10
	if o := m.Orders; o != nil && len(o.Offers) > 0 {
		allowed += budget.Size(o.Works[len(o.Works)-1]) + budget.Size(&o.Offers[len(o.Offers)-1])
	}
	if size > allowed {
		d.w.Violate("%s sends a message of %d bytes", d.Peer.Name, size)
	}
}

// Keys returns those of the stored records.
func (d *Daemon) Keys() []string { return slices.Sorted(maps.Keys(d.records)) }
