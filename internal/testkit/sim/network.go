package sim

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/turn"
	"github.com/tasktier/tasktier/internal/core/wire"
	"github.com/tasktier/tasktier/tier"
)

// Weather is the faults that strike at random.
type Weather struct {
	Latency time.Duration
	// Loss, Doubling and Lateness are the chances of each for a message. A late one takes up to Delay.
	Loss, Doubling, Lateness float64
	Delay                    time.Duration
	// CommitFailure is the chance that a commit fails. Half of those that do are applied anyway.
	CommitFailure float64
	// Drift is how far the clock of a daemon that is added may run fast or slow.
	Drift float64
}

// Link is the connection between a daemon and one below it.
type Link struct {
	Above, Below *Daemon

	tier string
	// cut counts the partitions in force.
	cut      int
	dialling bool
	// ends has the cores between which a connection was last made.
	ends [2]*incarnation
	// names has the task of each attempt that was offered, for the story.
	names map[string]string
}

func (w *World) link(above, below *Daemon, tierName string) {
	l := &Link{Above: above, Below: below, tier: tierName, names: map[string]string{}}
	above.links, above.linkTo[below.Peer.ID] = append(above.links, l), l
	below.links, below.linkTo[above.Peer.ID] = append(below.links, l), l
}

// Links returns the daemon's links, up and down.
func (d *Daemon) Links() []*Link { return d.links }

func (l *Link) other(d *Daemon) *Daemon {
	if d == l.Above {
		return l.Below
	}
	return l.Above
}

// Cut drops every message for so long. With reset, both ends also see the connection close.
func (l *Link) Cut(length time.Duration, reset bool) {
	w := l.Above.w
	w.Tell("%s is cut from %s for %v", l.Above.Peer.Name, l.Below.Peer.Name, length)
	if l.cut++; reset {
		l.drop(l.Above)
		l.drop(l.Below)
	}
	w.After(length, func() {
		l.cut--
		l.redial()
	})
}

// drop closes the connection at one end, which the other sees.
func (l *Link) drop(at *Daemon) {
	l.ends = [2]*incarnation{}
	other, id := l.other(at), at.Peer.ID
	Do(other, func(c tier.Core) { c.Disconnected(id) }, nil)
}

// redial connects the two leaders, unless they are.
func (l *Link) redial() {
	if l.dialling {
		return
	}
	l.dialling = true
	w := l.Above.w
	w.After(4*w.Weather.Latency, func() {
		l.dialling = false
		ends := [2]*incarnation{l.Above.leader, l.Below.leader}
		if l.cut > 0 || l.Above.Core() == nil || l.Below.Core() == nil || ends == l.ends {
			return
		}
		l.ends = ends
		above, below := l.Above.Peer, l.Below.Peer
		above.Above, above.Caller, below.Tier = true, Admin, l.tier
		for _, end := range []struct {
			d    *Daemon
			peer tier.Peer
		}{{l.Above, below}, {l.Below, above}} {
			Do(end.d, func(c tier.Core) {
				if err := c.Connected(end.peer); err != nil {
					w.Violate("%s refuses %s: %v", end.d.Peer.Name, end.peer.Name, err)
				}
			}, nil)
		}
	})
}

func (l *Link) send(from *Daemon, m *tier.Message) {
	w := from.w
	w.Tally.Messages++
	l.narrate(from, m)
	if w.Encode {
		encoded, err := (*wire.Message)(m).MarshalMsg(nil)
		from.checkMessage(m, len(encoded))
		m = new(tier.Message)
		if _, unread := (*wire.Message)(m).UnmarshalMsg(encoded); err != nil || unread != nil {
			w.Violate("a message of %s does not survive the wire", from.Peer.Name)
		}
	}
	for again := l.cut == 0; again; again = w.Chance(w.Weather.Doubling) {
		delay := w.Weather.Latency
		if w.Chance(w.Weather.Lateness) {
			delay += w.Between(0, w.Weather.Delay)
		}
		if !w.Chance(w.Weather.Loss) {
			l.deliver(from, delay, m)
		}
	}
}

func (l *Link) deliver(from *Daemon, delay time.Duration, m *tier.Message) {
	w, to := from.w, l.other(from)
	fromID, toID := from.Peer.ID, to.Peer.ID
	w.After(delay, func() {
		if to.Peer.ID != toID {
			return // A link is between two identities.
		}
		if w.Tamper != nil {
			m = w.Tamper(from, to, *m)
		}
		in := to.leader
		if to.deposed != nil && (in == nil || w.Chance(0.3)) {
			in = to.deposed
		}
		to.post(in, turn.Call[tier.Core]{Before: func(c tier.Core) { c.Receive(fromID, m) }})
	})
}

func (l *Link) narrate(from *Daemon, m *tier.Message) {
	w := from.w
	if m.Orders != nil && from.Peer.Kind == tier.Coordinator {
		w.Tally.Offers += len(m.Orders.Offers)
	}
	if m.Orders != nil && !w.Large {
		offered := map[string]bool{}
		for _, o := range m.Orders.Offers {
			if offered[o.ID] {
				w.Violate("%s has two offers of one attempt of %s, and its end voids only one", from.Peer.Name, o.Task)
			}
			l.names[o.ID], offered[o.ID] = o.Task, true
			w.refusals.asked[offerTo{o.ID, l.Below.Peer.ID}] = true
			w.Tell("%s offers %s to %s%s", from.Peer.Name, o.Task, l.Below.Peer.Name, [...]string{"", "", ", to reserve", ", to preempt"}[o.Mode])
		}
	}
	if m.Reports == nil {
		return
	}
	for _, r := range m.Reports.Attempts {
		if r.Refused {
			w.Tally.Refusals++
			w.noteRefusal(from, l.Above, r.ID)
			w.Tell("%s refuses %s: %s (%s)", from.Peer.Name, l.names[r.ID], r.Reason, r.Message)
		}
	}
}
