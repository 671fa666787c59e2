package ledger

import (
	"cmp"
	"fmt"

	"github.com/tasktier/tasktier/internal/core/group"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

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
func (a *Attempt[L]) Group() string {
	if a.Work == nil || a.Work.Spec.Placement == nil || a.Work.Spec.Placement.Group == "" {
		return ""
	}
	return a.Work.Owner + "\x00" + a.Work.User + "\x00" + a.Work.Spec.Placement.Group
}

// Member returns the attempt's place in its group.
func (a *Attempt[L]) Member() string {
	return group.Member(a.Offer.Task, a.Work.Service, a.Offer.Index)
}

// Crowded reports whether a place that has these members of the attempt's group cannot take it.
func (a *Attempt[L]) Crowded(members map[string]int) bool {
	return group.Members(members).Excludes(a.Member(), a.Work.Spec.Placement)
}

// JoinGroup counts a new attempt in its group. If that is full here, it refuses the attempt, and
// returns false.
func (l *Ledger[L]) JoinGroup(a *Attempt[L]) bool {
	if a.Grouped || !l.keepsApart(a.Work) {
		return true
	}
	if members := l.groups[a.Group()]; a.Crowded(members) {
		l.Refuse(a, task.ReasonInsufficientResources, fmt.Sprintf("already has %d of group %s", len(members), a.Work.Spec.Placement.Group))
		return false
	}
	a.Grouped = true
	l.countGroup(a, 1)
	l.j.Put(a.key, a.record())
	return true
}

func (l *Ledger[L]) countGroup(a *Attempt[L], n int) {
	if a.Grouped {
		l.groups.Count(a.Group(), a.Member(), n)
	}
}
