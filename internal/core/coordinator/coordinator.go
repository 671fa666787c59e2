// Package coordinator is the core that decides what should run. It owns tasks, jobs, services and
// locks, one queue in priority order, routes and retries. It allocates no room itself: it offers
// attempts to tiers, and believes what they report. It does no I/O.
package coordinator

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/notify"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/tier"
)

// Settings describes a coordinator.
type Settings struct {
	Name, URL, Version string
	Routes             routes.Table
	Tiers              map[string]Tier
	History            tier.History
}

// Tier is a tier master that the coordinator may use.
type Tier struct {
	URLs []string
	// LostAfter is how long it may be silent before its attempts are unreachable.
	LostAfter time.Duration
}

// listed is one item of the listing of tasks: a task, or a stage that stands for all of its own.
type listed struct {
	entry *entry
	stage *stage
}

// Core is a coordinator. It is a tier.Core, and takes the calls of a coordinator's API.
type Core struct {
	j        *journal.Journal
	settings Settings
	born     time.Time
	timers   timers
	notices  *notify.Outbox

	children *downlink.Set
	// bound has the id of the tier master that last answered to each tier's name.
	bound  map[string]string
	routes map[string]*route

	// tasks has every task but those of jobs that were never offered. attempts has the live ones.
	tasks    map[string]*entry
	attempts map[string]*attempt
	listing  history.Index[listed]
	finished history.Queue[*entry]
	queue
	groups map[groupAt]map[string]int
	locks  lockTable

	jobs         map[string]*job
	jobListing   history.Index[job]
	finishedJobs history.Queue[*job]
	// unsettled has the stages that may be due a change of state, and eager the jobs that run
	// tasks ahead of their inputs.
	unsettled []*stage
	eager     []*job

	services map[string]*service
	restless []*service
	// prefixes counts, for each NAME, the plain tasks that are named NAME.something.
	prefixes map[string]int
}

// New builds a coordinator from its records.
func New(boot tier.Boot, settings Settings) (*Core, error) {
	j, err := journal.Open(boot)
	if err != nil {
		return nil, err
	}
	c := &Core{
		j: j, settings: settings, born: j.Now, bound: map[string]string{}, routes: map[string]*route{},
		tasks: map[string]*entry{}, attempts: map[string]*attempt{}, queue: queue{classes: map[classKey]*class{}},
		groups: map[groupAt]map[string]int{}, locks: lockTable{holders: map[string][]*entry{}, exclusive: map[string]int{}},
		jobs: map[string]*job{}, services: map[string]*service{}, prefixes: map[string]int{},
	}
	if c.notices, err = notify.Open(j, boot); err != nil {
		return nil, err
	}
	if c.children, err = downlink.Open(j, boot); err != nil {
		return nil, err
	}
	if err := c.load(boot); err != nil {
		return nil, err
	}
	return c, nil
}

// ID returns the coordinator's identity on its links.
func (c *Core) ID() string { return c.j.ID }

// Begin implements tier.Core.
func (c *Core) Begin(now time.Time) {
	c.j.Now = now
	c.turn++
}

// Notified takes the outcome of a tier.Notify.
func (c *Core) Notified(key string, delivered bool) { c.notices.Notified(key, delivered) }

// Step implements tier.Core.
func (c *Core) Step() tier.Turn {
	c.timers.fire(c.j)
	c.watchTiers()
	c.settleStages()
	c.tendServices()
	c.grantLocks()
	c.schedule()
	c.makeWayForUpstream()
	if len(c.unsettled)+len(c.restless) > 0 || c.locks.changed {
		c.j.WakeAt(c.j.Now)
	}
	c.timers.arm(c.j)
	c.finished.Evict(c.j, c.settings.History, c.forget)
	c.finishedJobs.Evict(c.j, c.settings.History, c.forgetJob)
	c.notices.Step()
	c.children.Step()
	c.turn++
	return c.j.Flush()
}
