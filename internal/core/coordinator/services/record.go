package services

import (
	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/task"
)

const (
	specPrefix   = "service-spec/"
	healthPrefix = "service-health/"
)

// Record is a task that is stored by itself. One with no Instance is not a service's.
type Record struct {
	scheduler.Template
	Instance *Slot `json:"instance,omitempty"`
	// SpecKey and HealthKey name what an instance shares with the others of its revision, and is
	// stored without. The first format has neither.
	SpecKey   string `json:"spec_key,omitempty"`
	HealthKey string `json:"health_key,omitempty"`
}

// UnmarshalMsg reads the record of a task that is no service's. An instance's is always JSON.
func (r *Record) UnmarshalMsg(b []byte) ([]byte, error) {
	return (*scheduler.TemplateRecord)(&r.Template).UnmarshalMsg(b)
}

// store writes a new instance's record.
func (c *Controller) store(id string, record *Record) {
	stored := record
	if c.j.MayWrite(journal.CapableFormat) {
		record.SpecKey, record.HealthKey = c.specs.Hold(record.Spec), c.checks.Hold(record.Instance.Health)
		stored = new(*record)
		stored.Instance = new(*record.Instance)
		stored.Spec, stored.Instance.Health = nil, nil
	}
	c.j.Put(catalog.TaskPrefix+id, stored)
}

// RestoreInstance takes a stored task that has an Instance.
func (c *Controller) RestoreInstance(id string, record *Record) {
	if record.SpecKey != "" {
		record.Spec, record.Instance.Health = c.specs.Restore(record.SpecKey), c.checks.Restore(record.HealthKey)
	}
	c.add(id, record)
}

func (c *Controller) forget(in *instance) {
	c.catalog.Remove(&in.Task)
	c.specs.Release(in.record.SpecKey)
	c.checks.Release(in.record.HealthKey)
}

// workKey is what the works of a service's instances differ by.
type workKey struct {
	spec  *task.Spec
	count int
}

// enlist adds an instance that is not final. It shares its work, which then goes down a link once for all.
func (s *service) enlist(in *instance) {
	key := workKey{in.Spec, in.Instance.Count}
	if s.works[key] == nil {
		s.works[key] = &scheduler.Template{}
	}
	in.ShareWork(s.works[key])
	s.instances = append(s.instances, in)
}
