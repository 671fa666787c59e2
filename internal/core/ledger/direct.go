package ledger

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/history"

	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Direct is what is kept of a direct caller's task, and goes no further down.
type Direct struct {
	// Named is whether the caller chose the id.
	Named  bool         `json:"named,omitempty"`
	Notify *task.Notify `json:"notify,omitempty"`
}

// name is the id under which callers of this tier master know the attempt.
func (a *Attempt[L]) name() string {
	if a.Direct != nil {
		return a.Offer.Task
	}
	return a.Offer.ID
}

// spec returns the spec as it was submitted here.
func (a *Attempt[L]) spec() *task.Spec {
	spec := *a.Work.Spec
	if a.Direct != nil {
		spec.ID, spec.Notify = a.Offer.Task, a.Direct.Notify
	}
	return &spec
}

// labels returns those of the attempt's spec and partition.
func (a *Attempt[L]) labels() map[string]string {
	if p := a.Offer.Partition; p != nil {
		return partitions.Overlay(a.Work.Spec.Labels, p.Labels)
	}
	return a.Work.Spec.Labels
}

func (l *Ledger[L]) named(id string) (*Attempt[L], error) {
	if a := cmp.Or(l.direct[id], l.attempts[id]); a != nil {
		return a, nil
	}
	return nil, reject.Unknown("task", id)
}

// Submit takes tasks from a direct caller, all or none. It returns their ids, and how many are new.
func (l *Ledger[L]) Submit(caller tier.Caller, specs []*task.Spec) (ids []string, created int, err error) {
	isNew, err := reject.Sift(caller, specs, l.submitted, func(i int) error { return l.vetDirect(caller, specs[i]) })
	if err != nil {
		return nil, 0, err
	}
	for i, spec := range specs {
		id := spec.ID
		if isNew[i] {
			id = l.admitDirect(caller, spec)
			created++
		}
		ids = append(ids, id)
	}
	return ids, created, nil
}

// submitted returns the spec and the uplink of a direct caller's task, or nil.
func (l *Ledger[L]) submitted(id string) (*task.Spec, string) {
	if a := l.direct[id]; a != nil {
		return a.spec(), a.Work.Owner
	}
	return nil, ""
}

func (l *Ledger[L]) vetDirect(caller tier.Caller, spec *task.Spec) error {
	if l.attempts[spec.ID] != nil {
		return reject.Taken("task", spec.ID)
	}
	field := ""
	switch {
	case spec.Route != "":
		field = "route"
	case spec.Retries != 0:
		field = "retries"
	case len(spec.Locks) > 0:
		field = "locks"
	case len(spec.Files) > 0:
		field = "files"
	case len(spec.Outputs) > 0:
		field = "outputs"
	case spec.LockGroup != "":
		field = "lock_group"
	case len(spec.After) > 0:
		field = "after"
	case spec.Placement != nil && spec.Placement.Apart == task.ApartTier:
		field = "placement.apart"
	default:
		return cmp.Or(reject.UnlessAllowed(caller, priorityOf(spec)), capability.Storable(l.j, spec), l.notices.Admit(caller.Name, spec))
	}
	return reject.Field(field, "only a coordinator can honour this, and %s is a tier master; leave it out, or submit to a coordinator", l.settings.Name)
}

func priorityOf(spec *task.Spec) int {
	if spec.Priority == nil {
		return 0
	}
	return *spec.Priority
}

func (l *Ledger[L]) admitDirect(caller tier.Caller, spec *task.Spec) string {
	offer := tier.Offer{ID: l.j.NewID(), Task: spec.ID, Number: 1}
	for l.direct[offer.ID] != nil || l.attempts[offer.ID] != nil {
		offer.ID = l.j.NewID()
	}
	offer.Task = cmp.Or(spec.ID, offer.ID)
	if spec.Preempt {
		offer.Mode = tier.Preempt
	}
	down := *spec
	down.ID, down.Notify = "", nil
	work := l.intern(offer.ID, &tier.Work{
		Spec: &down, Owner: caller.Name, Priority: priorityOf(spec), Preemptible: spec.Preemptible == nil || *spec.Preemptible,
		Requires: capability.Required(spec),
	})
	l.admit(&Attempt[L]{Offer: offer, Direct: &Direct{Named: spec.ID != "", Notify: spec.Notify}, work: work})
	return offer.Task
}

// Terminate orders a task ended, with the reason terminated or preempted. A final task stays as it is.
func (l *Ledger[L]) Terminate(caller tier.Caller, id string, reason task.Reason) error {
	a, err := l.named(id)
	if err != nil {
		return err
	}
	if u := l.uplink(a.Owner); a.Direct == nil && !caller.Admin && (u == nil || u.Kind != tier.Coordinator || u.User != caller.Name) {
		return fmt.Errorf("%w: the task %q was given to this tier by %s; end it there", task.ErrForbidden, id, a.Work.Owner)
	}
	if a.Direct != nil {
		if err := reject.UnlessOwner(caller, a.Work.Owner, "task", id); err != nil {
			return err
		}
	}
	reason = cmp.Or(reason, task.ReasonTerminated)
	l.cancel(a, reason, fmt.Sprintf("%s by %s", reason, caller.Name))
	return nil
}

// Status returns one task: a direct caller's by its id, or anyone's attempt by the attempt's.
func (l *Ledger[L]) Status(id string) (task.Status, error) {
	a, err := l.named(id)
	if err != nil {
		return task.Status{}, err
	}
	return l.status(a), nil
}

// Relative makes a path that starts at the tier which the uplink asked start at this one.
func (l *Ledger[L]) Relative(a *Attempt[L], path string) string {
	if rest, below := strings.CutPrefix(path, a.Work.Path); below {
		return l.settings.Name + rest
	}
	return path
}

func (l *Ledger[L]) status(a *Attempt[L]) task.Status {
	w := a.Work
	status := task.Status{
		ID: a.name(), Run: a.Report.Run, Version: a.Version, Owner: w.Owner, Job: w.Job, Stage: w.Stage, Service: w.Service,
		Route: w.Route, Priority: w.Priority, SubmittedAt: a.SubmittedAt, Spec: a.spec().Shown(),
	}
	status.Path = l.Relative(a, status.Path)
	if a.Direct == nil {
		status.Task = a.Offer.Task
	}
	for _, refusal := range a.Report.Refusals {
		refusal.Path = l.Relative(a, refusal.Path)
		status.Refusals = append(status.Refusals, refusal)
	}
	if status.Node != "" {
		status.Attempts = []task.Attempt{{Number: a.Offer.Number, ID: a.Offer.ID, Run: status.Run}}
	}
	return status
}

// List returns a page of tasks.
func (l *Ledger[L]) List(f task.Filter) (task.Page, error) {
	page := task.Page{Tasks: []task.Status{}}
	var err error
	var meter budget.Meter
	page.Next, err = l.index.Page(f, &meter, func(a *Attempt[L]) bool {
		matches := (f.State == "" || f.State == a.Report.State) && history.Selects(f, a.Work.Owner, a.Work.Job, a.labels()) && !a.SubmittedAt.Before(f.Since)
		if matches {
			page.Tasks = append(page.Tasks, l.status(a))
			meter.Add(&page.Tasks[len(page.Tasks)-1])
		}
		return matches
	})
	return page, err
}

// Locate says where a task's output is. Here a task has one attempt; number 0 means that one.
func (l *Ledger[L]) Locate(id string, number int) (tier.Location, error) {
	a, err := l.named(id)
	if err != nil {
		return tier.Location{}, err
	}
	if number != 0 && number != a.Offer.Number {
		return tier.Location{}, fmt.Errorf("%w: the task %q has no attempt %d here", task.ErrNotFound, id, number)
	}
	at := tier.Location{Attempt: a.Offer.ID, Final: a.Final()}
	if u := l.uplink(a.Owner); a.Direct != nil {
		at.User = a.Work.Owner
	} else if u != nil && u.Kind == tier.Coordinator {
		at.User = u.User
	}
	if a.Report.Node != "" {
		at.Path = l.Relative(a, a.Report.Path)
	}
	return at, nil
}

// Tree describes this tier, without its children.
func (l *Ledger[L]) Tree() tier.Tree {
	s := l.settings
	tree := summary.Describe(&tier.Peer{Name: s.Name, Kind: s.Kind, Level: s.Level, Version: s.Version, URLs: []string{s.URL}}, l.summary)
	tree.Labels = s.Labels
	switch orders := l.Orders(); {
	case l.drain == tier.Evict:
		tree.Drain = "evict"
	case l.drain == tier.Cordon:
		tree.Drain = "cordon"
	case tree.State != tier.Draining:
	case orders.Retire != 0:
		tree.Message = "its pool is giving it back"
	case orders.Drain != tier.NoDrain:
		tree.Message = "a tier above it is being drained"
	}
	return tree
}
