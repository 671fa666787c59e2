package jobs

import (
	"cmp"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
)

// labelled returns a stage's spec with its job's labels, where it has none of that name.
func labelled(spec task.Spec, labels map[string]string) *task.Spec {
	spec.Labels = partitions.Overlay(labels, spec.Labels)
	return &spec
}

// storable refuses a field that is given, while a replica might drop it.
func (m *Manager) storable(field string, given bool) error {
	if !given {
		return nil
	}
	return m.j.Require(journal.CapableFormat, field)
}

func (m *Manager) storableStage(s *stage) error {
	return cmp.Or(m.storable("when", s.Spec.When != ""), m.storable("after_each", len(s.Spec.AfterEach) > 0), m.storable("partitions", s.Labelled))
}

// LabelsVary implements catalog.Series.
func (s *stage) LabelsVary() bool { return s.Labelled }
