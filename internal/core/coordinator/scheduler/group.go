package scheduler

import (
	"github.com/tasktier/tasktier/internal/core/group"
	"github.com/tasktier/tasktier/task"
)

// groupAt names a group that is kept apart by tier, in one tier.
type groupAt struct{ user, group, tier string }

func (t *Template) apartByTier() bool {
	return t.Spec.Placement != nil && t.Spec.Placement.Apart == task.ApartTier
}

func (t *Task) member() string { return group.Member(t.ID, t.Owner.Traits().Service, t.Index) }

func (s *Scheduler) countInTier(a *Attempt, n int) {
	if t := a.task; t.apartByTier() {
		s.groups.Count(groupAt{t.User, t.Spec.Placement.Group, a.Tier}, t.member(), n)
		s.stale = true
	}
}

// crowded reports whether a tier has its fill of the template's group. Member may be empty.
func (s *Scheduler) crowded(t *Template, member, at string) bool {
	return t.apartByTier() && s.groups[groupAt{t.User, t.Spec.Placement.Group, at}].Excludes(member, t.Spec.Placement)
}
