package scheduler

import (
	"iter"
	"slices"

	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/internal/core/coordinator/files"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Files returns the index of the stored files.
func (s *Scheduler) Files() *files.Index { return s.files }

// KeepSpec keeps the files that a team's spec names.
func (s *Scheduler) KeepSpec(team string, spec *task.Spec) {
	for _, file := range spec.Files {
		s.files.Keep(team, file.Digest)
	}
}

// KeepTaskFiles keeps what each task that has been made names, and what its attempts made.
func (s *Scheduler) KeepTaskFiles() {
	for _, t := range s.tasks {
		if s.KeepSpec(t.Team, t.Spec); len(t.Spec.Outputs) == 0 || t.Progress == nil {
			continue
		}
		for _, a := range t.Past {
			if a.Outputs != nil {
				s.files.Keep(t.Team, a.Outputs.Digest)
			}
		}
	}
}

// AttemptIDs yields the ids of the attempts of every task, live or past, in no order.
func (s *Scheduler) AttemptIDs() iter.Seq[string] {
	return func(yield func(string) bool) {
		for id := range s.attempts {
			if !yield(id) {
				return
			}
		}
		for _, t := range s.tasks {
			if t.Progress != nil && slices.ContainsFunc(t.Past, func(a task.Attempt) bool { return !yield(a.ID) }) {
				return
			}
		}
	}
}

// AttemptState returns the state of one of a task's attempts, or "" if it has no such attempt.
func (t *Task) AttemptState(id string) task.State {
	if t == nil || t.Progress == nil {
		return ""
	}
	if i := slices.IndexFunc(t.Live, func(a *Attempt) bool { return a.Offer.ID == id }); i >= 0 {
		return t.Live[i].Run.State
	}
	if i := slices.IndexFunc(t.Past, func(a task.Attempt) bool { return a.ID == id }); i >= 0 {
		return t.Past[i].State
	}
	return ""
}

// requires returns what every tier on the way of the template's tasks must be capable of.
func (t *Template) requires() []tier.Capability {
	required := capability.Required(t.Spec)
	if t.Receives && !slices.Contains(required, capability.Files) {
		required = append(required, capability.Files)
	}
	return required
}
