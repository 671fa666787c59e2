package leaf

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	// After benchAfter launches in a row have failed through the node's own fault, it is benched
	// for a time that doubles until one works.
	benchAfter = 3
	firstBench = 5 * time.Second
	lastBench  = 5 * time.Minute
	// coolDown is how long no room is shown after a cluster manager had none.
	coolDown = 3 * time.Second
)

// health is how launches have gone.
type health struct {
	faults       int
	fault        string
	bench        time.Duration
	benchedUntil time.Time
	coolUntil    time.Time
	coolReason   string
}

func (c *Core) noteLaunchWorked() { c.faults, c.bench = 0, 0 }

func (c *Core) noteLaunchFailed(message string) {
	if c.faults++; c.faults < benchAfter || c.j.Now.Before(c.benchedUntil) {
		return
	}
	c.bench = min(max(2*c.bench, firstBench), lastBench)
	c.fault, c.benchedUntil = message, c.j.Now.Add(c.bench)
	c.j.Warn("taking no work for %v, because %d launches in a row have failed: %s", c.bench, c.faults, message)
}

func (c *Core) noteRefusal(reason task.Reason, message string) {
	if reason == task.ReasonInsufficientResources && !c.settings.Instant {
		c.coolUntil, c.coolReason = c.j.Now.Add(coolDown), message
	}
}

func (c *Core) coolingDown() bool {
	if !c.coolUntil.IsZero() && c.j.Wake.Await(c.coolUntil) {
		c.coolUntil = time.Time{}
		c.turnover++
	}
	return !c.coolUntil.IsZero()
}

// Condition takes the runner's news of itself.
func (c *Core) Condition(condition Condition) {
	capacity := condition.Capacity
	for name, ids := range c.settings.Devices {
		if n, set := capacity.Named[name]; !set || n > int64(len(ids)) {
			capacity.Named = maps.Clone(capacity.Named)
			if capacity.Named == nil {
				capacity.Named = map[string]int64{}
			}
			capacity.Named[name] = int64(len(ids))
		}
	}
	if !capacity.Equal(c.capacity) || !slices.EqualFunc(condition.Largest, c.condition.Largest, task.Resources.Equal) {
		c.profile = nil
	}
	c.condition, c.capacity = condition, capacity
}

func (c *Core) state() (tier.State, string) {
	switch {
	case c.condition.Fault != "":
		return tier.Benched, c.condition.Fault
	case !c.j.Wake.Await(c.benchedUntil):
		return tier.Benched, fmt.Sprintf("its launches fail: %s", c.fault)
	}
	return c.ledger.State()
}

// refreshProfile replaces the profile if anything in it has changed.
func (c *Core) refreshProfile() {
	state, message := c.state()
	if p := c.profile; p != nil && p.State == state && p.Message == message && p.Retired == c.retired {
		return
	}
	p := &tier.Profile{
		State: state, Message: message, Nodes: 1, Total: c.capacity, Retired: c.retired,
		Shapes: []task.Resources{c.capacity}, Levels: []string{c.settings.Level},
	}
	if len(c.condition.Largest) > 0 {
		p.Shapes = nil
		for _, shape := range c.condition.Largest {
			p.Shapes = append(p.Shapes, shape.Minus(shape.Minus(c.capacity)))
		}
	}
	if state == tier.Active {
		p.Active = 1
	}
	for _, capability := range c.settings.Capabilities {
		summary.CountCapable(p, capability, 1)
	}
	summary.Label(p, c.settings.Labels)
	c.profile = p
	c.turnover++
}

// obeyDrain asks services to move, one instance at a time as their owner sees fit, and evicts the
// rest if that is the order.
func (c *Core) obeyDrain() {
	drain := c.ledger.Orders().Drain
	if drain != tier.Evict && c.holdings.instances == 0 {
		return
	}
	for _, a := range c.launched {
		switch draining := drain != tier.NoDrain; {
		case a.Work.Service == "" && drain == tier.Evict:
			c.evict(a, fmt.Sprintf("evicted because %s is being drained", c.settings.Name))
		case a.Work.Service != "" && a.Report.State == task.Running && a.Report.Draining != draining:
			c.ledger.Update(a, a.Report.Run, draining)
		}
	}
}

// obeyRetire commits that the node is empty for all its owners, and will stay so.
func (c *Core) obeyRetire() {
	if retire := c.ledger.Orders().Retire; retire != c.retired && (retire == 0 || (c.ledger.Settled() && !c.condition.Owes)) {
		c.retired = retire
		c.j.Put(retiredKey, retire)
		c.refreshProfile()
	}
}
