package leaf

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/seats"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// keep is room on this node that a gang waits for. As it comes free, it is kept from all that the gang
// goes before, but for what will have ended by the time that the gang can start.
type keep struct {
	gang  tier.Gang
	total task.Resources
	// until is when the gang can start, or zero. The summary says that it is lent for shown, which is
	// set right when that misleads, and not as time passes.
	until time.Time
	shown task.Duration
}

// rival is one that wants room which may be kept.
type rival struct {
	priority int
	timeout  task.Duration
	gang     *tier.Gang
}

func rivalOf(a *attempt) rival {
	r := rival{priority: a.Work.Priority, timeout: a.Work.Spec.Timeout}
	if a.Work.Round != nil {
		r.gang = &a.Work.Round.Gang
	}
	return r
}

func (k *keep) binds(r rival, now time.Time) bool {
	if r.timeout > 0 && time.Duration(r.timeout) <= k.until.Sub(now) {
		return false
	}
	if r.gang != nil {
		return k.gang.Compare(r.gang) < 0
	}
	return k.gang.Priority >= r.priority
}

// regather takes the gatherings as they now stand.
func (c *Core) regather() {
	was := c.keeps
	c.keeps = nil
	for _, g := range c.ledger.Gatherings() {
		ranks := min(seats.Count(g.Seats), seats.Fit(c.capacity, g.Needs))
		c.keeps = append(c.keeps, keep{gang: g.Gang, total: seats.Times(g.Needs, ranks), until: g.Until})
	}
	c.reshow()
	if !slices.EqualFunc(was, c.keeps, func(a, b keep) bool { return a.gang.ID == b.gang.ID && a.total.Equal(b.total) }) {
		c.turnover++
	}
}

func (c *Core) reshow() {
	for i := range c.keeps {
		c.keeps[i].shown = task.Duration(max(c.keeps[i].until.Sub(c.j.Now), 0))
	}
}

// withheld returns how much of the free room a rival must leave alone: what the gangs that bind it
// wait for, less what their ranks have, and what will come free for them in time.
func (c *Core) withheld(r rival) task.Resources {
	var total task.Resources
	var first *keep
	for i := range c.keeps {
		if k := &c.keeps[i]; k.binds(r, c.j.Now) {
			if total = total.Plus(k.total.Minus(c.heldBy(&k.gang))); first == nil || k.until.Before(first.until) {
				first = k
			}
		}
	}
	if first == nil || first.until.IsZero() {
		return total
	}
	for _, a := range c.launched {
		if left, timed := c.timeLeft(a); timed && a.Report.State == task.Running && left <= first.until.Sub(c.j.Now) {
			total = total.Minus(a.Needs())
		}
	}
	return total
}

func (c *Core) heldBy(gang *tier.Gang) (total task.Resources) {
	for _, a := range c.launched {
		if round := a.Work.Round; round != nil && round.Gang.ID == gang.ID && !a.Local.dismissed {
			total = total.Plus(a.Needs())
		}
	}
	return total
}

// keptFrom returns the room that an attempt in the backlog must leave alone. One for which room was
// being made before any gang asked keeps its turn.
func (c *Core) keptFrom(a *attempt) task.Resources {
	if len(c.keeps) == 0 || a.Local.entitled || (a.Local.waiting && a.Offer.Mode == tier.Reserve) {
		return task.Resources{}
	}
	return c.withheld(rivalOf(a))
}

// showKeeps moves what is kept out of a pass's free room, and returns the part that is lent.
func (c *Core) showKeeps(p *pass) *tier.Backfill {
	if len(c.keeps) == 0 {
		return nil
	}
	whole, lent := p.free, tier.Backfill{Largest: p.free}
	for _, k := range c.keeps {
		rest := whole.Minus(c.withheld(rival{priority: k.gang.Priority}))
		if kept := p.free.Minus(rest); !kept.IsZero() {
			p.free, p.held = rest, append(p.held, tier.Band{Priority: k.gang.Priority, Total: kept})
		}
		if !c.j.Wake.Await(k.until) {
			lent.For = max(lent.For, k.shown)
		}
	}
	if lent.Total = whole.Minus(p.free); lent.For == 0 || lent.Total.IsZero() {
		return nil
	}
	return &lent
}
