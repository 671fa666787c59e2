package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/sequence"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	maxUplinks = 256
	// demandLife is how long the demand of an uplink that has gone silent still counts.
	demandLife = 15 * time.Second
)

// uplink is one peer above that gives attempts to this tier, with its link: a branch or a coordinator.
// The parent is the one branch among them that has this tier as its child.
type uplink[L any] struct {
	ID   string    `json:"id"`
	Name string    `json:"name"`
	Kind tier.Kind `json:"kind"`
	User string    `json:"user"`
	// Parent is whether this is the branch that last had this tier as its child.
	Parent bool         `json:"parent,omitempty"`
	End    sequence.End `json:"end"`
	// AckedThrough is the Ended of the last final report that the uplink has committed.
	AckedThrough uint64        `json:"acked_through,omitempty"`
	Standing     tier.Standing `json:"standing,omitzero"`

	caller tier.Caller
	// attempts has those whose end the uplink has not acknowledged.
	attempts map[string]*Attempt[L]
	// changed has live attempts to report, and ended every final one in attempts, in order.
	changed, ended []*Attempt[L]
	// flight is what the unacknowledged message holds, and told what the uplink is known to have.
	flight   flight[L]
	told     told
	lastSent time.Time
	claim
	gathered
}

func (l *Ledger[L]) addUplink(u *uplink[L]) {
	u.attempts = map[string]*Attempt[L]{}
	u.End.Open(l.j)
	l.uplinks = append(l.uplinks, u)
	if u.Parent && l.settings.HasParent {
		l.parent = u
	}
}

func (l *Ledger[L]) uplink(id string) *uplink[L] {
	for _, u := range l.uplinks {
		if u.ID == id {
			return u
		}
	}
	return nil
}

// Connected takes a connection from above.
func (l *Ledger[L]) Connected(peer tier.Peer) error {
	u := l.uplink(peer.ID)
	isNew := u == nil
	switch {
	case l.forgotten[peer.ID] != nil:
		return l.refuseForgotten(peer)
	case peer.ID == l.j.ID:
		return errors.New("a tier master cannot be its own parent; check tier.parent")
	case u != nil && u.User != peer.Caller.Name && !peer.Caller.Admin:
		return fmt.Errorf("%w: the link of %s belongs to the user %s", task.ErrForbidden, u.Name, u.User)
	case u == nil && len(l.uplinks) >= maxUplinks && !l.dropIdleUplink():
		return fmt.Errorf("%w: this tier already serves %d coordinators", task.ErrOverloaded, maxUplinks)
	case u == nil:
		u = &uplink[L]{ID: peer.ID}
		l.addUplink(u)
	}
	u.Name, u.Kind, u.User, u.caller = peer.Name, peer.Kind, peer.Caller.Name, peer.Caller
	u.retell()
	u.End.Connect()
	l.j.PutLater(uplinkPrefix+u.ID, u)
	if peer.Kind == tier.Branch && l.parent != u {
		l.changeParent(u)
	}
	if isNew {
		l.warnOfOrphans(u)
	}
	return nil
}

// HasUplink reports whether the peer with this id is above this tier.
func (l *Ledger[L]) HasUplink(id string) bool { return l.uplink(id) != nil }

func (l *Ledger[L]) dropIdleUplink() bool {
	i := slices.IndexFunc(l.uplinks, func(u *uplink[L]) bool { return len(u.attempts) == 0 && !u.End.Connected() && !u.Parent })
	if i >= 0 {
		l.j.Delete(uplinkPrefix + l.uplinks[i].ID)
		l.uplinks = slices.Delete(l.uplinks, i, i+1)
	}
	return i >= 0
}

// Disconnected notes that an uplink cannot be reached.
func (l *Ledger[L]) Disconnected(id string) {
	if u := l.uplink(id); u != nil {
		u.End.Disconnect()
	}
}

// Receive takes a message, and reports whether its sender is an uplink.
func (l *Ledger[L]) Receive(from string, m *tier.Message) bool {
	u := l.uplink(from)
	if u == nil {
		return false
	}
	arrival := u.End.Take(u.Name, u.caller.Admin, m)
	if !arrival.Fresh {
		return true
	}
	if arrival.Acked {
		l.acknowledged(u)
	}
	l.reviveGatherings(u)
	if arrival.Reborn {
		u.retell()
		l.takeGatherings(u, nil)
		l.j.PutLater(uplinkPrefix+u.ID, u)
	}
	if m.Orders != nil {
		l.takeOrders(u, m.Orders)
	}
	if m.Lease > 0 && u == l.parent {
		l.takeLease(m)
	}
	return true
}

func (l *Ledger[L]) takeOrders(u *uplink[L], orders *tier.Orders) {
	lasting := u.Standing.Drain != orders.Drain || u.Standing.Retire != orders.Retire || u.Standing.Above != orders.Above
	if lasting || len(orders.Offers)+len(orders.Cancels) > 0 {
		l.j.Put(uplinkPrefix+u.ID, u)
	}
	u.Standing = orders.Standing
	works := make(map[string]*tier.Work, len(orders.Works))
	for _, w := range orders.Works {
		if w != nil && w.Spec != nil {
			works[w.Key] = w
		}
	}
	for i := range orders.Offers {
		l.takeOffer(u, &orders.Offers[i], works[orders.Offers[i].Work])
	}
	for _, cancel := range orders.Cancels {
		switch a := u.attempts[cancel.ID]; {
		case cancel.IfWaiting && a != nil:
			l.inbox.Recalled = append(l.inbox.Recalled, a)
		case cancel.IfWaiting:
		case a == nil:
			// The cancel overtook its offer, whose number is now too old.
			l.answer(u, cancel.ID, tier.Report{Run: task.Run{Reason: cancel.Reason, Message: cancel.Message}})
		default:
			l.cancel(a, cancel.Reason, cancel.Message)
			l.tell(a)
		}
	}
	l.takeGangOrders(u, &orders.GangOrders)
}

func (l *Ledger[L]) takeOffer(u *uplink[L], offer *tier.Offer, w *tier.Work) {
	if known := u.attempts[offer.ID]; known != nil {
		if known.hasNews() {
			l.tell(known)
		}
		return
	}
	if why := l.vet(u, offer, w); why != "" {
		l.answer(u, offer.ID, tier.Report{
			Refused: true, Run: task.Run{Reason: task.ReasonUnsatisfiable, Message: why},
			Refusals: []task.Refusal{{Path: l.settings.Name, Reason: task.ReasonUnsatisfiable, Message: why}},
		})
		return
	}
	if u.Kind == tier.Coordinator {
		// What a coordinator says of its place in the tree is not taken on trust.
		own := *w
		own.Owner, own.Path, own.Inherited, own.KeptApart = u.Name, "", nil, false
		if own.Filing.Store != "" {
			own.Filing.Store = u.ID
		}
		w = &own
	}
	u.offered()
	a := &Attempt[L]{Offer: *offer, Owner: u.ID, uplink: u, work: l.intern(u.ID+"/"+w.Key, w)}
	l.admit(a)
	switch {
	case l.isDisowned(a):
		l.Refuse(a, task.ReasonInsufficientResources, u.Name+" is no longer its parent, and can give it no lease")
	case l.backedUp(u):
		l.Refuse(a, task.ReasonInsufficientResources, fmt.Sprintf("%d results wait for %s to take them", len(u.ended), u.Name))
	}
}

// vet returns why an offer can never be taken, or "".
func (l *Ledger[L]) vet(u *uplink[L], offer *tier.Offer, w *tier.Work) string {
	switch {
	case w == nil || task.CheckName("", offer.ID) != nil:
		return "the offer is malformed"
	case l.attempts[offer.ID] != nil:
		return "the attempt's id has been used before"
	case u.caller.MaxPriority != nil && w.Priority > *u.caller.MaxPriority:
		return fmt.Sprintf("priority %d is above the max_priority of the user %s, which is %d", w.Priority, u.User, *u.caller.MaxPriority)
	case u.Kind == tier.Coordinator && l.works[u.ID+"/"+w.Key] == nil:
		if err := w.Spec.Validate(); err != nil {
			return err.Error()
		}
	}
	return ""
}

// answer gives a final report for an attempt that this tier never took.
func (l *Ledger[L]) answer(u *uplink[L], id string, report tier.Report) {
	report.State, report.FinishedAt = task.Fail, l.j.Now
	a := &Attempt[L]{Offer: tier.Offer{ID: id}, Owner: u.ID, Report: report, Ended: l.j.Serial(), uplink: u, key: attemptPrefix + u.ID + "/" + id}
	l.enter(a)
	l.Save(a)
	u.ended = append(u.ended, a)
}

// backedUp reports whether so many results wait for an uplink that it may offer nothing more.
func (l *Ledger[L]) backedUp(u *uplink[L]) bool {
	return len(u.ended) >= max(l.settings.History.Max, 2*maxReports)
}

// Orders returns the standing orders of the parent, with this tier's own drain.
func (l *Ledger[L]) Orders() tier.Standing {
	var standing tier.Standing
	if l.parent != nil {
		standing = l.parent.Standing
	}
	standing.Drain = max(standing.Drain, l.drain)
	return standing
}

// Drain stops or resumes placement at and below this tier.
func (l *Ledger[L]) Drain(drain tier.Drain) {
	l.drain = drain
	l.j.Put(drainKey, drain)
}

// State returns whether the tier takes work, as far as its orders go, and if not, why.
func (l *Ledger[L]) State() (tier.State, string) {
	switch orders := l.Orders(); {
	case orders.Above >= tier.MaxDepth:
		return tier.Benched, fmt.Sprintf("the tree is deeper than %d levels, or tier.parent makes a cycle", tier.MaxDepth)
	case orders.Drain != tier.NoDrain:
		return tier.Draining, "it is being drained"
	case orders.Retire != 0:
		return tier.Draining, "its pool is giving it back"
	}
	return tier.Active, ""
}

// Demand returns what every uplink that is still heard from waits for.
func (l *Ledger[L]) Demand() []tier.Demand {
	var demand []tier.Demand
	for _, u := range l.uplinks {
		if len(u.Standing.Demand) > 0 && u.End.Connected() && !l.j.Wake.Await(u.End.Heard().Add(demandLife)) {
			demand = append(demand, u.Standing.Demand...)
		}
	}
	return demand
}
