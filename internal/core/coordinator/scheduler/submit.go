package scheduler

import (
	"cmp"

	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/internal/core/notify"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// NewTemplate checks what only this coordinator can, and applies the route's defaults.
func (s *Scheduler) NewTemplate(caller tier.Caller, spec *task.Spec) (*Template, error) {
	if spec.Preempt {
		return nil, reject.Field("preempt", "is for tasks given directly to a tier master; on a coordinator, use a route whose when_full has preempt")
	}
	route, err := s.settings.Routes.Choose(spec)
	if err != nil {
		return nil, err
	}
	t := &Template{
		SubmittedAt: s.j.Now, Spec: spec, User: caller.Name, Team: s.TeamOf(caller),
		Route: route.Name, Priority: route.Priority, Preemptible: route.Preemptible,
	}
	if spec.Priority != nil {
		t.Priority = *spec.Priority
	}
	if spec.Preemptible != nil {
		t.Preemptible = *spec.Preemptible
	}
	return t, cmp.Or(reject.UnlessAllowed(caller, t.Priority), capability.Storable(s.j, spec),
		s.files.Check(t.Team, caller.Admin, spec), s.notices.Admit(caller.Name, spec))
}

// TeamOf returns the team that a caller's new work belongs to.
func (s *Scheduler) TeamOf(caller tier.Caller) string {
	return cmp.Or(caller.Team, s.settings.Teams.TeamOf(caller.Name))
}

// Admit returns an error unless a route can take so many more waiting tasks.
func (s *Scheduler) Admit(route string, more int) error { return s.routes[route].admit(more) }

// AdmitInTeam is Admit for the template's team.
func (s *Scheduler) AdmitInTeam(t *Template, more int) error { return s.Team(t).Admit(more) }

// Cancel ends a task for good. It is final once its attempts have ended.
func (s *Scheduler) Cancel(t *Task, reason task.Reason, message string) {
	if t.Final() {
		return
	}
	if t.Touch().Cancel == nil {
		t.Cancel = &tier.Cancel{Reason: reason, Message: message}
		s.Save(t)
	}
	s.reconcile(t)
}

// AdmitNotices returns an error if the template's tasks send notices, and their user is owed too many already.
func (s *Scheduler) AdmitNotices(t *Template) error { return s.notices.Admit(t.User, t.Spec) }

// Congested reports whether half of the max_pending of the template's route, or team, is taken. A job or a
// service that has something waiting must then put nothing more in line, which leaves the rest to others.
func (s *Scheduler) Congested(t *Template) bool {
	r, team := s.routes[t.Route], s.Team(t)
	return 2*r.pending >= r.MaxPending || team.Admit(team.Pending+1) != nil
}

// Notices returns the outbox, for an owner that has notices of its own.
func (s *Scheduler) Notices() *notify.Outbox { return s.notices }
