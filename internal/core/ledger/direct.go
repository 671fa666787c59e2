package ledger

import (
	"cmp"
	"fmt"
	"strings"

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
func (e *Entry[L]) name() string {
	if e.Direct != nil {
		return e.Offer.Task
	}
	return e.Offer.ID
}

// spec returns the spec as it was submitted here.
func (e *Entry[L]) spec() *task.Spec {
	spec := *e.Work.Spec
	if e.Direct != nil {
		spec.ID, spec.Notify = e.Offer.Task, e.Direct.Notify
	}
	return &spec
}

func (l *Ledger[L]) named(id string) (*Entry[L], error) {
	if e := cmp.Or(l.direct[id], l.entries[id]); e != nil {
		return e, nil
	}
	return nil, reject.Unknown("task", id)
}

// Submit takes tasks from a direct caller, all or none. It returns their ids, and how many are new.
func (l *Ledger[L]) Submit(caller tier.Caller, specs []*task.Spec) (ids []string, created int, err error) {
	inBatch := map[string]*task.Spec{}
	for i, spec := range specs {
		if err := l.vetDirect(caller, spec); err != nil {
			return nil, 0, reject.InBatch(i, err)
		}
		if spec.ID == "" {
			continue
		}
		if first := inBatch[spec.ID]; first != nil && !first.Same(spec) {
			return nil, 0, reject.Taken("task", spec.ID)
		}
		inBatch[spec.ID] = spec
	}
	for _, spec := range specs {
		id := spec.ID
		if l.direct[id] == nil {
			id = l.admitDirect(caller, spec)
			created++
		}
		ids = append(ids, id)
	}
	return ids, created, nil
}

func (l *Ledger[L]) vetDirect(caller tier.Caller, spec *task.Spec) error {
	if e, err := l.named(spec.ID); err == nil {
		if e.Direct == nil || !reject.Repeats(caller, e.Work.Owner) || !e.spec().Same(spec) {
			return reject.Taken("task", spec.ID)
		}
		return nil
	}
	field := ""
	switch {
	case spec.Route != "":
		field = "route"
	case spec.Retries != 0:
		field = "retries"
	case len(spec.Locks) > 0:
		field = "locks"
	case spec.LockGroup != "":
		field = "lock_group"
	case spec.Placement != nil && spec.Placement.Apart == task.ApartTier:
		field = "placement.apart"
	default:
		return cmp.Or(reject.UnlessAllowed(caller, priorityOf(spec)), l.notices.Admit(spec))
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
	for l.direct[offer.ID] != nil || l.entries[offer.ID] != nil {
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
	})
	l.admit(&Entry[L]{Offer: offer, Direct: &Direct{Named: spec.ID != "", Notify: spec.Notify}, work: work})
	return offer.Task
}

// Terminate orders a task ended, with the reason terminated or preempted. A final task stays as it is.
func (l *Ledger[L]) Terminate(caller tier.Caller, id string, reason task.Reason) error {
	e, err := l.named(id)
	if err != nil {
		return err
	}
	if u := l.uplink(e.Owner); e.Direct == nil && !caller.Admin && (u == nil || u.Kind != tier.Coordinator || u.User != caller.Name) {
		return fmt.Errorf("%w: the task %q was given to this tier by %s; end it there", task.ErrForbidden, id, e.Work.Owner)
	}
	if e.Direct != nil {
		if err := reject.UnlessOwner(caller, e.Work.Owner, "task", id); err != nil {
			return err
		}
	}
	reason = cmp.Or(reason, task.ReasonTerminated)
	l.cancel(e, reason, fmt.Sprintf("%s by %s", reason, caller.Name))
	return nil
}

// Status returns one task: a direct caller's by its id, or anyone's attempt by the attempt's.
func (l *Ledger[L]) Status(id string) (task.Status, error) {
	e, err := l.named(id)
	if err != nil {
		return task.Status{}, err
	}
	return l.status(e), nil
}

// Relative makes a path that starts at the tier which the owner asked start at this one.
func (l *Ledger[L]) Relative(e *Entry[L], path string) string {
	if rest, below := strings.CutPrefix(path, e.Work.Path); below {
		return l.settings.Name + rest
	}
	return path
}

func (l *Ledger[L]) status(e *Entry[L]) task.Status {
	w := e.Work
	status := task.Status{
		ID: e.name(), Run: e.Report.Run, Version: e.Version, Owner: w.Owner, Job: w.Job, Stage: w.Stage, Service: w.Service,
		Route: w.Route, Priority: w.Priority, SubmittedAt: e.SubmittedAt, Spec: e.spec().Shown(),
	}
	status.Path = l.Relative(e, status.Path)
	if e.Direct == nil {
		status.Task = e.Offer.Task
	}
	for _, refusal := range e.Report.Refusals {
		refusal.Path = l.Relative(e, refusal.Path)
		status.Refusals = append(status.Refusals, refusal)
	}
	if status.Node != "" {
		status.Attempts = []task.Attempt{{Number: e.Offer.Number, ID: e.Offer.ID, Run: status.Run}}
	}
	return status
}

// List returns a page of tasks.
func (l *Ledger[L]) List(f task.Filter) (task.Page, error) {
	page := task.Page{Tasks: []task.Status{}}
	var err error
	page.Next, err = l.index.Page(f, func(e *Entry[L]) bool {
		matches := (f.State == "" || f.State == e.Report.State) && (f.Owner == "" || f.Owner == e.Work.Owner) && (f.Job == "" || f.Job == e.Work.Job)
		if matches {
			page.Tasks = append(page.Tasks, l.status(e))
		}
		return matches
	})
	return page, err
}

// Locate says where a task's output is. Here a task has one attempt; number 0 means that one.
func (l *Ledger[L]) Locate(id string, number int) (tier.Location, error) {
	e, err := l.named(id)
	if err != nil {
		return tier.Location{}, err
	}
	if number != 0 && number != e.Offer.Number {
		return tier.Location{}, fmt.Errorf("%w: the task %q has no attempt %d here", task.ErrNotFound, id, number)
	}
	at := tier.Location{Attempt: e.Offer.ID, Final: e.Final()}
	if e.Report.Node != "" {
		at.Path = l.Relative(e, e.Report.Path)
	}
	return at, nil
}

// Tree describes this tier, without its children.
func (l *Ledger[L]) Tree() tier.Tree {
	s := l.settings
	tree := summary.Describe(&tier.Peer{Name: s.Name, Kind: s.Kind, Level: s.Level, Version: s.Version, URLs: []string{s.URL}}, l.summary)
	tree.Labels = s.Labels
	return tree
}
