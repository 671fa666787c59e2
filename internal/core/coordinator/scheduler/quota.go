package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/teams"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// A team is charged for an attempt from its offer until its end, so that what waits in a node's backlog
// counts too.

const leavingPrefix = "leaving/"

// leaver is an attempt that was abandoned within reach. It counts against its team's quota until its
// tier says that it has ended.
type leaver struct {
	Team  string         `json:"team"`
	Child string         `json:"child"`
	Needs task.Resources `json:"needs"`
}

// Team returns the team that a template's tasks count against. The first format of records names none.
func (s *Scheduler) Team(t *Template) *teams.Team {
	t.Team = cmp.Or(t.Team, s.settings.Teams.TeamOf(t.User))
	return s.teams.Team(t.Team)
}

// Needs returns what the attempt holds.
func (a *Attempt) Needs() task.Resources { return a.Offer.Needs(&tier.Work{Spec: a.task.Spec}) }

// Needs returns what the task's next attempt will hold.
func (t *Task) Needs() task.Resources {
	needs := t.Spec.Needs()
	if t.Progress != nil {
		needs.Memory = max(needs.Memory, t.Memory)
	}
	return needs
}

// asksOfQuota is what serving a line would add to its team's holdings. A replacement adds nothing: it takes
// the place of attempts that are out of reach, which might else hold the quota for as long as they are.
func asksOfQuota(l *line) task.Resources {
	switch w := l.Head().Item; {
	case w.feed != nil && w.feed.Server != nil:
		return w.feed.Server.Whole()
	case w.task != nil && len(w.task.Attempts()) > 0:
		return task.Resources{}
	}
	return l.Class.Data.request.Needs
}

func (s *Scheduler) teamOf(l *line) *teams.Team { return s.Team(l.Head().Item.template()) }

func (s *Scheduler) overQuota(l *line) bool {
	team := s.teamOf(l)
	return !team.Allows(asksOfQuota(l))
}

// chargeUntilGone follows the abandoning of an attempt, while it is known whether it was in reach.
func (s *Scheduler) chargeUntilGone(a *Attempt) {
	if team := s.Team(a.task.Template); team.HasQuota() && !s.Unreachable(a) {
		s.leaving[a.Offer.ID] = &leaver{Team: team.Name, Child: a.Child, Needs: a.Needs()}
		s.j.Put(leavingPrefix+a.Offer.ID, s.leaving[a.Offer.ID])
		team.Charge(a.Needs())
	}
}

// noteGone refunds an abandoned attempt that has ended, or gone out of reach.
func (s *Scheduler) noteGone(id string) {
	if l := s.leaving[id]; l != nil {
		s.teams.Team(l.Team).Refund(l.Needs)
		delete(s.leaving, id)
		s.j.Delete(leavingPrefix + id)
		s.j.Confirm()
		s.stale = true
	}
}

// noteAllGone is noteGone for a tier that has gone silent.
func (s *Scheduler) noteAllGone(child string) {
	for _, id := range slices.Sorted(maps.Keys(s.leaving)) {
		if s.leaving[id].Child == child {
			s.noteGone(id)
		}
	}
}

func (s *Scheduler) restoreLeaver(id string, l *leaver) {
	s.leaving[id] = l
	if s.teams.Team(l.Team).Charge(l.Needs); s.j.Fresh {
		s.noteGone(id)
	}
}
