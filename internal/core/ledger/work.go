package ledger

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// sharedWork is a work that is held, and stored, once for all its attempts.
type sharedWork struct {
	Work tier.Work `json:"work"`
	// Origin is the sender's id and its key for the work.
	Origin string `json:"origin"`

	users int
}

// intern returns this tier's copy of a work that came from origin.
func (l *Ledger[L]) intern(origin string, w *tier.Work) *sharedWork {
	if shared := l.works[origin]; shared != nil {
		return shared
	}
	shared := &sharedWork{Work: *w, Origin: origin}
	own := &shared.Work
	own.Key, own.Path, own.Inherited = l.j.NewID(), l.settings.Name, summary.Inherit(w.Inherited, l.settings.Labels)
	if w.Path != "" {
		own.Path = w.Path + "/" + l.settings.Name
	}
	own.KeptApart = w.KeptApart || l.keepsApart(w)
	l.works[origin] = shared
	l.j.Put(workPrefix+own.Key, shared)
	return shared
}

func (l *Ledger[L]) release(w *sharedWork) {
	if w.users--; w.users == 0 {
		delete(l.works, w.Origin)
		l.j.Delete(workPrefix + w.Work.Key)
	}
}

func (l *Ledger[L]) keepsApart(w *tier.Work) bool {
	return KeepsApart(w, l.settings.Kind, l.settings.Level)
}

// KeepsApart reports whether a tier of this kind and level enforces the limit of the work's group.
func KeepsApart(w *tier.Work, kind tier.Kind, level string) bool {
	p := w.Spec.Placement
	if p == nil || p.Group == "" {
		return false
	}
	apart := cmp.Or(p.Apart, task.ApartNode)
	return apart == level || (apart == task.ApartNode && kind != tier.Branch)
}

// Group returns the attempt's group, which is its owner's, or "" if it has none.
func (e *Entry[L]) Group() string {
	if e.Work == nil || e.Work.Spec.Placement == nil || e.Work.Spec.Placement.Group == "" {
		return ""
	}
	return e.Work.Owner + "\x00" + e.Work.User + "\x00" + e.Work.Spec.Placement.Group
}

// Member returns the attempt's place in its group. An attempt and its replacement are one member,
// or else a silent node would keep a task out of its zone until the node was forgotten.
func (e *Entry[L]) Member() string {
	if e.Work.Service != "" {
		return e.Work.Service + "/" + strconv.Itoa(e.Offer.Index)
	}
	return e.Offer.Task
}

// Crowded reports whether a place that has these members of the attempt's group cannot take it.
func (e *Entry[L]) Crowded(members map[string]int) bool {
	return members[e.Member()] == 0 && len(members) >= max(e.Work.Spec.Placement.MaxPer, 1)
}

// JoinGroup counts a new attempt in its group. If that is full here, it refuses the attempt, and
// returns false.
func (l *Ledger[L]) JoinGroup(e *Entry[L]) bool {
	if e.Grouped || !l.keepsApart(e.Work) {
		return true
	}
	if members := l.groups[e.Group()]; e.Crowded(members) {
		l.Refuse(e, task.ReasonInsufficientResources, fmt.Sprintf("already has %d of group %s", len(members), e.Work.Spec.Placement.Group))
		return false
	}
	e.Grouped = true
	l.countGroup(e, 1)
	l.j.Put(e.key, e)
	return true
}

func (l *Ledger[L]) countGroup(e *Entry[L], n int) {
	if e.Grouped {
		CountMember(l.groups, e.Group(), e.Member(), n)
	}
}

// CountMember adds n attempts of a member to a group, and drops what falls to nothing.
func CountMember[K comparable](groups map[K]map[string]int, group K, member string, n int) {
	if groups[group] == nil {
		groups[group] = map[string]int{}
	}
	if groups[group][member] += n; groups[group][member] <= 0 {
		delete(groups[group], member)
	}
	if len(groups[group]) == 0 {
		delete(groups, group)
	}
}
