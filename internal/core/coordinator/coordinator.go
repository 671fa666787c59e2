// Package coordinator is the core that decides what should run. It puts together a scheduler, a catalog
// of names, and the owners of tasks, each in a package below this one, and steps them in order. It does no I/O.
package coordinator

import (
	"cmp"

	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/depend"
	"github.com/tasktier/tasktier/internal/core/coordinator/jobs"
	"github.com/tasktier/tasktier/internal/core/coordinator/plain"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/coordinator/schedules"
	"github.com/tasktier/tasktier/internal/core/coordinator/services"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/tier"
)

// Settings describes a coordinator.
type Settings = scheduler.Settings

// Tier is a tier master that the coordinator may use.
type Tier = scheduler.Tier

// Core is a coordinator. It is a tier.Core, and takes the calls of a coordinator's API, most of which
// are those of its parts.
type Core struct {
	*scheduler.Scheduler
	*catalog.Catalog
	*plain.Tasks
	*jobs.Manager
	*services.Controller
	*schedules.Keeper

	gates *depend.Table
	j     *journal.Journal
}

// New builds a coordinator from its records, and derives the orders that are still owed.
func New(boot tier.Boot, settings Settings) (*Core, error) {
	j, err := journal.Open(boot)
	if err != nil {
		return nil, err
	}
	c := &Core{j: j}
	if c.Scheduler, err = scheduler.Open(j, boot, settings); err != nil {
		return nil, err
	}
	c.Catalog = catalog.New(j, c.Scheduler)
	if c.gates, err = depend.Open(j, boot, c.lookup); err != nil {
		return nil, err
	}
	if err := c.openOwners(boot); err != nil {
		return nil, err
	}
	c.Sort()
	open, err := c.Restore(boot, func(id string) *scheduler.Task {
		if s, index := c.SeriesOf(id); s != nil {
			return catalog.Preview(s, index)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.ResumeJobs()
	for _, t := range open {
		c.Resume(t)
	}
	return c, nil
}

func (c *Core) openOwners(boot tier.Boot) error {
	var jobsErr, servicesErr, schedulesErr error
	c.Tasks = plain.New(c.j, c.Scheduler, c.Catalog, c.gates)
	c.Controller, servicesErr = services.Open(c.j, boot, c.Scheduler, c.Catalog)
	c.Manager, jobsErr = jobs.Open(c.j, boot, c.Scheduler, c.Catalog, c.gates)
	c.Keeper, schedulesErr = schedules.Open(c.j, boot, c.Scheduler, c.Catalog, c.Manager)
	// Plain tasks and instances share one kind of record.
	return cmp.Or(servicesErr, schedulesErr, jobsErr, journal.Each(boot, catalog.TaskPrefix, func(id string, record *services.Record) {
		if record.Instance != nil {
			c.RestoreInstance(id, record)
		} else {
			c.RestoreTask(id, &record.Template)
		}
	}))
}

// ID returns the coordinator's identity on its links.
func (c *Core) ID() string { return c.j.ID }

// AllowFormat says that every replica now reads records of this format.
func (c *Core) AllowFormat(format int) { c.j.AllowFormat(format) }

// Step implements tier.Core.
func (c *Core) Step() tier.Turn {
	c.j.NextPhase()
	c.j.Fire()
	c.WatchTiers()
	c.j.NextPhase()
	c.FireSchedules()
	c.j.NextPhase()
	c.gates.Step()
	c.j.NextPhase()
	c.SettleStages()
	c.j.NextPhase()
	c.TendServices()
	c.j.NextPhase()
	c.Schedule()
	c.j.NextPhase()
	if c.TendJobs(); c.HasChanges() || c.gates.Busy() {
		c.j.Wake.SetBy(c.j.Now)
	}
	c.EndTurn()
	return c.j.Flush()
}
