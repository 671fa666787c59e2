package ledger

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/internal/core/wire"
	"github.com/tasktier/tasktier/tier"
)

const (
	// maxReports bounds the attempts in one message, as does budget.Message.
	maxReports = 2048
	// gatherTime is how long the news of a stocked tier may wait for more.
	gatherTime = 100 * time.Millisecond
	// lingerTime is how long the news of a start may wait for an end.
	lingerTime = 5 * time.Millisecond
)

// told is the levels that a message gave an uplink.
type told struct {
	profile   *tier.Profile
	room      *tier.Room
	wantLease bool
}

type flight[L any] struct {
	told
	changed []*Attempt[L]
	// ended counts how many of the uplink's it holds, from the first.
	ended int
}

// retell has the uplink told all levels again, even if it goes on to acknowledge the message in flight.
func (u *uplink[L]) retell() { u.told, u.flight.told = told{}, told{} }

// report sends an uplink whatever it has yet to hear.
func (l *Ledger[L]) report(u *uplink[L], wantLease bool) {
	if !u.End.Connected() {
		return
	}
	lapsed := u.End.Lapsed(u.ID)
	if lapsed {
		for _, a := range u.flight.changed {
			l.tell(a)
		}
	}
	room := l.summary.Room
	if l.backedUp(u) {
		room = summary.Closed(&room)
	}
	room.Yield = l.yield(u)
	now := told{l.summary.Profile, &room, wantLease && u == l.parent}
	m := &tier.Message{Room: &room}
	switch {
	case u.End.Clear() && (lapsed || l.newsDue(u, now) || l.beatDue(u, now.wantLease)):
		m.Reports = u.load(now)
		u.lastSent = l.j.Now
	case !u.End.Owes():
		return
	case u.flight.room != nil && !summary.Same(u.flight.room, &room):
		// The uplink will have this room, not that of the message in flight, unless this one is lost.
		u.flight.room = nil
	}
	u.End.Send(u.ID, m)
}

// SetStocked says whether the tier has ample work waiting, and so gains nothing by showing room at once.
// While it has, it gathers its news, since each message costs a commit at every level above.
func (l *Ledger[L]) SetStocked(stocked bool) { l.stocked = stocked }

// Linger holds news back for a moment, unless an attempt ends. A very short one is then reported once, and
// its end does not wait behind the coordinator's commit of its start.
func (l *Ledger[L]) Linger() {
	// What has lingered once goes out before anything may linger again.
	if !l.j.Now.Before(l.lingerUntil.Add(lingerTime)) {
		l.lingerUntil = l.j.Now.Add(lingerTime)
	}
}

func (l *Ledger[L]) newsDue(u *uplink[L], now told) bool {
	return u.hasNews(now) && (len(u.ended) > 0 || l.j.Wake.Await(l.lingerUntil)) && (!l.stocked || l.j.Wake.Await(u.lastSent.Add(gatherTime)))
}

func (u *uplink[L]) hasNews(now told) bool {
	return len(u.changed)+len(u.ended)+len(u.answers) > 0 || now.profile != u.told.profile || now.wantLease != u.told.wantLease ||
		u.told.room == nil || !summary.Same(now.room, u.told.room)
}

// beatDue reports whether the parent needs a sign of life. Coordinators ask for theirs.
func (l *Ledger[L]) beatDue(u *uplink[L], wantLease bool) bool {
	if u != l.parent {
		return false
	}
	beat := time.Duration(u.Standing.Beat)
	if beat <= 0 {
		beat = time.Second
	}
	if wantLease {
		beat = min(beat, l.lease.renewEvery())
	}
	return l.j.Wake.Await(u.lastSent.Add(beat))
}

// load fills the next message. Ends go first, so that nobody sees more running than there is room for.
func (u *uplink[L]) load(now told) *tier.Reports {
	reports := &tier.Reports{WantLease: now.wantLease}
	if now.profile != u.told.profile {
		reports.Profile = now.profile
	}
	u.flight = flight[L]{told: now}
	reports.Attempts = make([]tier.Report, 0, min(len(u.ended)+len(u.changed), maxReports))
	size := 0
	hasRoom := func() bool { return len(reports.Attempts) < maxReports && size < budget.Message }
	add := func(a *Attempt[L]) {
		report := a.Report
		report.ID = a.Offer.ID
		reports.Attempts = append(reports.Attempts, report)
		size += (*wire.Report)(&reports.Attempts[len(reports.Attempts)-1]).Msgsize()
	}
	for ; u.flight.ended < len(u.ended) && hasRoom(); u.flight.ended++ {
		add(u.ended[u.flight.ended])
	}
	for len(u.changed) > 0 && hasRoom() {
		a := u.changed[0]
		u.changed[0], u.changed, a.queued = nil, u.changed[1:], false
		if !a.Final() {
			add(a)
			u.flight.changed = append(u.flight.changed, a)
		}
	}
	u.loadAnswers(reports, size)
	return reports
}

// acknowledged lets go of the attempts whose end the uplink has now committed. The mark is stored no
// later than they are forgotten.
func (l *Ledger[L]) acknowledged(u *uplink[L]) {
	if u.flight.ended > 0 {
		l.j.PutLater(uplinkPrefix+u.ID, u)
	}
	for i, a := range u.ended[:u.flight.ended] {
		delete(u.attempts, a.Offer.ID)
		u.ended[i], a.uplink, u.AckedThrough = nil, nil, a.Ended
		l.retire(a, l.j.Now)
	}
	u.ended, u.told, u.flight = u.ended[u.flight.ended:], u.flight.told, flight[L]{}
}
