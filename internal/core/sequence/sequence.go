// Package sequence owns the numbering of one link, which is the same at both of its ends. It makes
// messages that are lost, late or doubled harmless. It does no I/O.
//
// Every message is numbered, and an end drops whatever is not newer than its mark. Acknowledgements
// are numbered too. So once a child has heard that an attempt's end is acknowledged, and forgets
// the attempt, no copy of the offer that is still on its way can start it again.
package sequence

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/tier"
)

// An unacknowledged message is sent again after a time that doubles between these.
const (
	firstPatience = time.Second
	lastPatience  = 16 * time.Second
)

// End is one end of a link.
type End struct {
	// Mark is the newest stamp that was taken. Its owner must store it with whatever a message changed.
	Mark tier.Stamp `json:"mark"`

	j         *journal.Journal
	connected bool
	doubted   bool
	heard     time.Time
	// taken is the last message that had content, and owed whether the peer has yet to be told.
	taken tier.Number
	owed  bool
	// sent is the last Seq used on this link.
	sent uint64
	// flight is the unacknowledged message, and landed the last acknowledged one.
	flight, landed departure
	resend         bool
	patience       time.Duration
}

type departure struct {
	number tier.Number
	at     time.Time
}

// Arrival is what Take made of a message.
type Arrival struct {
	// Fresh messages are to be acted on. Others are to be dropped.
	Fresh bool
	// Acked means that the message in flight has been committed by the peer.
	Acked bool
	// Reborn means that the peer has a new core, which knows only what was stored.
	Reborn bool
}

// Open readies an end that is new or was loaded. Silence is counted from now.
func (e *End) Open(j *journal.Journal) {
	e.j, e.heard, e.sent, e.patience = j, j.Now, j.LastStamp().Seq, firstPatience
}

// Restore takes a mark that was stored apart, unless the end has a later one.
func (e *End) Restore(mark tier.Stamp) {
	if e.isNew(mark) {
		e.Mark = mark
	}
}

func (e *End) isNew(s tier.Stamp) bool {
	return cmp.Or(cmp.Compare(s.Term, e.Mark.Term), cmp.Compare(s.Seq, e.Mark.Seq)) > 0
}

// Connect notes a new connection. What was sent on the old one may never have arrived.
func (e *End) Connect() {
	e.connected, e.owed, e.resend, e.patience = true, true, e.inFlight(), firstPatience
}

// Disconnect notes that nothing can be sent.
func (e *End) Disconnect() { e.connected = false }

// Connected reports whether messages can be sent.
func (e *End) Connected() bool { return e.connected }

// Responsive reports whether the peer is connected and acknowledges in time.
func (e *End) Responsive() bool { return e.connected && e.patience == firstPatience }

// Heard is when the last fresh message came.
func (e *End) Heard() time.Time { return e.heard }

// Owes reports whether the peer waits for a message.
func (e *End) Owes() bool { return e.owed && e.connected }

func (e *End) inFlight() bool { return e.flight.number != tier.Number{} }

// Take checks a message from the peer of that name. Only a trusted peer's word can stop the daemon.
func (e *End) Take(peer string, trusted bool, m *tier.Message) Arrival {
	if e.outrun(m.Seen) && !trusted {
		if !e.doubted {
			e.j.Warn("ignoring %s, which claims to have had messages from a later state of this daemon than its data directory holds", peer)
		}
		e.doubted = true
		return Arrival{}
	}
	if e.outrun(m.Seen) {
		// A deposed leader sees the same. Its commit fails, and then the Halt is never carried out.
		e.j.Confirm()
		e.j.Emit(tier.Halt{Reason: fmt.Sprintf("%s has had messages from a later state of this daemon than its data directory holds, "+
			"so the directory was put back from an old copy; going on could run tasks twice. "+
			"Put the current directory back; or empty it, to join as a new member; or keep its tasks with --recover-as-new, on a coordinator or branch", peer)})
		return Arrival{}
	}
	content := m.Orders != nil || m.Reports != nil
	e.owed = e.owed || content
	reborn := m.Stamp.Term > e.Mark.Term
	if !e.isNew(m.Stamp) || (reborn && m.Stamp.Term <= e.Mark.Revision) {
		return Arrival{}
	}
	e.Mark, e.heard = m.Stamp, e.j.Now
	if content {
		e.taken = m.Stamp.Number
	}
	acked := e.inFlight() && m.Ack == e.flight.number
	if acked {
		e.landed, e.flight, e.resend, e.patience = e.flight, departure{}, false, firstPatience
	}
	return Arrival{Fresh: true, Acked: acked, Reborn: reborn}
}

// outrun reports whether the peer has seen a stamp that neither this core nor its past can have sent.
func (e *End) outrun(seen tier.Stamp) bool {
	own := e.j.LastStamp()
	if seen.Term == own.Term {
		return seen.Seq > e.sent || seen.Revision > own.Revision
	}
	return seen.Term > own.Term || seen.Revision >= own.Term
}

// Lapsed reports whether the message in flight is given up, so that its content is to be sent again.
func (e *End) Lapsed(peer string) bool {
	if !e.inFlight() || !e.connected {
		return false
	}
	if !e.resend {
		if !e.j.Wake.Await(e.flight.at.Add(e.patience)) {
			return false
		}
		e.patience = min(2*e.patience, lastPatience)
		e.j.Emit(tier.Stalled{Peer: peer})
	}
	e.flight, e.resend = departure{}, false
	return true
}

// Clear reports whether a message with content may be sent.
func (e *End) Clear() bool { return e.connected && !e.inFlight() }

// Waiting reports whether Lapsed must be asked again on later turns.
func (e *End) Waiting() bool { return e.connected && e.inFlight() }

// Send numbers a message and emits it. One with content needs Clear.
func (e *End) Send(peer string, m *tier.Message) {
	m.Stamp, m.Seen, m.Ack = e.j.Stamp(), e.Mark, e.taken
	e.sent, e.owed = m.Stamp.Seq, false
	if m.Orders != nil || m.Reports != nil {
		e.flight = departure{m.Stamp.Number, e.j.Now}
		e.j.Wake.SetBy(e.j.Now.Add(e.patience))
	}
	e.j.Emit(tier.Send{To: peer, Message: m})
}

// Departed returns when the last acknowledged message was sent, and its number.
func (e *End) Departed() (time.Time, tier.Number) { return e.landed.at, e.landed.number }
