package ledger

import (
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// lease is what this tier holds from its parent. It is never stored: a rebuilt core holds none.
type lease struct {
	until time.Time
	// granted is the length of the last grant.
	granted time.Duration
}

// renewEvery is short enough that a lease outlives the renewals of a tree's every level.
func (s lease) renewEvery() time.Duration {
	if s.granted == 0 {
		return time.Second
	}
	return max(s.granted/20, 20*time.Millisecond)
}

// takeLease counts a grant from when the report that it answers was sent, so that no delay on the
// way can stretch it.
func (l *Ledger[L]) takeLease(m *tier.Message) {
	sent, number := l.parent.End.Departed()
	if until := sent.Add(time.Duration(m.Lease)); number == m.Ack && until.After(l.lease.until) {
		l.lease = lease{until: until, granted: time.Duration(m.Lease)}
	}
}

// Lease returns until when fenced attempts may run here. At the top of a tree it is not limited.
func (l *Ledger[L]) Lease() (until time.Time, limited bool) {
	return l.lease.until, l.settings.HasParent
}

func (l *Ledger[L]) changeParent(parent *uplink[L]) {
	for _, u := range l.uplinks {
		if u.Parent != (u == parent) {
			u.Parent = u == parent
			l.j.Put(uplinkPrefix+u.ID, u)
		}
	}
	l.parent, l.lease = parent, lease{}
	l.disownFormerParents()
}

// disownFormerParents ends the fenced attempts of any branch but the parent. That branch, or one
// above it, takes them for dead once its own lease is over, so another's must not keep them alive.
func (l *Ledger[L]) disownFormerParents() {
	if l.fenced == 0 {
		return
	}
	for _, a := range l.index.From(0) {
		if l.isDisowned(a) {
			l.cancel(a, task.ReasonLost, "the branch that gave its lease is no longer the parent of "+l.settings.Name)
		}
	}
}

func (l *Ledger[L]) isDisowned(a *Attempt[L]) bool {
	return a.Fenced() && a.uplink != nil && a.uplink.Kind == tier.Branch && a.uplink != l.parent
}
