package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	// forgottenPrefix has a record for each uplink that an admin has had forgotten.
	forgottenPrefix = "forgotten/"
	maxOrphansShown = 1000
)

// forgotten is why an uplink may not link again: it would wait for ever for the attempts that it gave.
type forgotten struct {
	By string `json:"by"`
}

func (l *Ledger[L]) loadForgotten(boot tier.Boot) error {
	l.forgotten = map[string]*forgotten{}
	return journal.Each(boot, forgottenPrefix, func(id string, f *forgotten) { l.forgotten[id] = f })
}

func (l *Ledger[L]) refuseForgotten(peer tier.Peer) error {
	return fmt.Errorf("%w: %s had %s end and forget the attempts of %s, as a former owner; run that once with --recover-as-new, to join as a new member",
		task.ErrConflict, l.forgotten[peer.ID].By, l.settings.Name, peer.Name)
}

// replaces reports whether u has taken the place of former, as a daemon does that was restored or emptied.
func (u *uplink[L]) replaces(former *uplink[L]) bool {
	if u == former || u.Kind != former.Kind || former.End.Connected() {
		return false
	}
	if u.Kind == tier.Branch {
		return u.Parent
	}
	// Another user may have a coordinator of the same name.
	return u.End.Connected() && u.Name == former.Name && u.User == former.User
}

// warnOfOrphans tells the operator what an uplink that is new here has left behind.
func (l *Ledger[L]) warnOfOrphans(u *uplink[L]) {
	for _, former := range l.uplinks {
		if live := len(former.attempts) - len(former.ended); live > 0 && u.replaces(former) {
			l.j.Warn("%s has taken the place of %s (%s), whose %d attempts run on, and may be run again beside them; see 'tierctl orphans'",
				u.Name, former.Name, former.ID, live)
		}
	}
}

// Orphans returns what is held for each uplink that is not linked.
func (l *Ledger[L]) Orphans() (owners []tier.AbsentOwner) {
	for _, u := range l.uplinks {
		if !u.End.Connected() && len(u.attempts) > 0 {
			owners = append(owners, l.describeAbsent(u))
		}
	}
	return owners
}

func (l *Ledger[L]) describeAbsent(u *uplink[L]) tier.AbsentOwner {
	live := u.liveAttempts()
	owner := tier.AbsentOwner{
		ID: u.ID, Name: u.Name, Kind: u.Kind, Path: l.settings.Name, Live: len(live), Results: len(u.ended),
		Replaced: slices.ContainsFunc(l.uplinks, func(other *uplink[L]) bool { return other.replaces(u) }),
	}
	for _, a := range live[:min(len(live), maxOrphansShown)] {
		owner.Attempts = append(owner.Attempts, tier.Orphan{ID: a.Offer.ID, Task: a.Offer.Task, State: a.Report.State, Node: a.Report.Node})
	}
	return owner
}

func (u *uplink[L]) liveAttempts() []*Attempt[L] {
	live := slices.DeleteFunc(slices.Collect(maps.Values(u.attempts)), (*Attempt[L]).Final)
	slices.SortFunc(live, func(a, b *Attempt[L]) int { return cmp.Compare(a.Serial, b.Serial) })
	return live
}

// EndOrphans ends the live attempts of an uplink that is not linked, and forgets it and what it is owed.
// Its attempts go to the history. It returns what was held, which is nothing for an id that is not known.
func (l *Ledger[L]) EndOrphans(caller tier.Caller, id string) ([]tier.AbsentOwner, error) {
	u := l.uplink(id)
	switch {
	case u == nil:
		return nil, nil
	case u.End.Connected():
		return nil, fmt.Errorf("%w: %s is linked to %s, and so is no former owner; cancel its work there", task.ErrConflict, u.Name, l.settings.Name)
	case u == l.parent:
		return nil, fmt.Errorf("%w: %s is still the parent of %s; start the branch that takes its place first", task.ErrConflict, u.Name, l.settings.Name)
	}
	held := l.describeAbsent(u)
	for _, a := range u.liveAttempts() {
		a.uplink = nil
		l.cancel(a, task.ReasonTerminated, fmt.Sprintf("terminated by %s, since its owner %s is gone", caller.Name, u.Name))
	}
	for _, a := range u.ended {
		a.uplink = nil
		l.retire(a, l.j.Now)
	}
	l.takeGatherings(u, nil)
	l.uplinks = slices.DeleteFunc(l.uplinks, func(other *uplink[L]) bool { return other == u })
	l.forgotten[id] = &forgotten{By: caller.Name}
	l.j.Delete(uplinkPrefix + id)
	l.j.Put(forgottenPrefix+id, l.forgotten[id])
	return []tier.AbsentOwner{held}, nil
}
