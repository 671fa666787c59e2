package leaf

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// leaseWait is how long a fenced attempt holds room while it has no lease.
const leaseWait = 10 * time.Second

// arrive refuses what could never run here, and puts the rest in line.
func (c *Core) arrive(a *attempt) {
	if a.Cancel != nil {
		return
	}
	c.refreshProfile()
	if why := c.unsuited(a); why != "" {
		c.ledger.Refuse(a, task.ReasonUnsatisfiable, why)
		return
	}
	if a.Offer.Shun == a.Work.Path {
		c.ledger.Refuse(a, task.ReasonInsufficientResources, "already runs the other attempt")
		return
	}
	if c.ledger.JoinGroup(a) {
		a.Local.since = c.j.Now
		c.backlog = append(c.backlog, a)
	}
}

func (c *Core) unsuited(a *attempt) string {
	switch {
	case a.Fenced() && !c.settings.Leases:
		return fmt.Sprintf("fenced: a %s tier cannot enforce a lease", c.settings.Kind)
	case len(a.Work.Spec.Ports) > 0 && !c.settings.Ports:
		return fmt.Sprintf("ports: a %s tier cannot hand out ports", c.settings.Kind)
	}
	if lacks := c.lacks(placement.NewRequest(a.Work, &a.Offer)); lacks != "" {
		return "lacks " + lacks
	}
	return ""
}

// lacks names what this leaf would lack even if it were empty, or returns "". The request's path and
// labels already take in this tier's own.
func (c *Core) lacks(r placement.Request) string {
	r.Path = r.Path[:max(len(r.Path)-len(c.settings.Name)-1, 0)]
	self := tier.Peer{Name: c.settings.Name, Kind: c.settings.Kind, URLs: []string{c.settings.URL}, Capabilities: r.Requires}
	profile := *c.profile
	profile.Labels, profile.MoreLabels = nil, false
	return placement.Suits(&r, &placement.Candidate{Peer: &self, Summary: tier.Summary{Profile: &profile}}).Lacks
}

// pass is the state of one walk down the backlog.
type pass struct {
	// free is the room that nothing has or holds, and leaving what attempts that were told to end
	// will add to it.
	free, leaving task.Resources
	// held has what each attempt that stays in the backlog keeps from those behind it.
	held     []tier.Band
	reserved bool
}

// admit launches what fits, in order. An attempt that stays in the backlog holds as much of what
// it needs as is free, so nothing behind it can keep it waiting. It returns the room that is left.
func (c *Core) admit() tier.Room {
	p := pass{free: c.capacity.Minus(c.holdings.used), leaving: c.holdings.leaving}
	slices.SortStableFunc(c.backlog, func(a, b *attempt) int {
		if a.Local.entitled != b.Local.entitled {
			if a.Local.entitled {
				return -1
			}
			return 1
		}
		return cmp.Compare(b.Work.Priority, a.Work.Priority)
	})
	whole := c.allowance()
	allowance := whole
	for _, a := range c.backlog {
		if !a.Final() && a.Local.waiting && a.Offer.Mode == tier.Backlog {
			allowance = allowance.Minus(a.Needs())
		}
	}
	c.backlog = slices.DeleteFunc(c.backlog, func(a *attempt) bool {
		return a.Final() || !c.consider(a, &p, &allowance)
	})
	return c.room(&p, c.restock(whole, allowance))
}

// consider launches or refuses an attempt, or else returns true, to keep it in the backlog.
func (c *Core) consider(a *attempt, p *pass, allowance *task.Resources) bool {
	needs := a.Needs()
	if c.profile.State != tier.Active {
		c.ledger.Refuse(a, task.ReasonInsufficientResources, c.profile.Message)
		return false
	}
	kept := c.keptFrom(a)
	fits := p.free.Minus(kept).Covers(needs) && !c.coolingDown()
	if fits && c.mayLaunch(a) {
		if a.Local.waiting && a.Offer.Mode == tier.Backlog {
			*allowance = allowance.Plus(needs)
		}
		p.free = p.free.Minus(needs)
		c.launch(a)
		return false
	}
	why := ""
	switch {
	case !fits && !kept.IsZero():
		why = "keeps its room for a gang"
		c.reshow()
	case !fits:
		why = c.mayWait(a, p, allowance)
	case c.j.Wake.Await(a.Local.since.Add(leaseWait)):
		why = "has no lease from the top of the tree, which a fenced task needs"
	}
	if why != "" {
		if a.Local.waiting || fits {
			c.turnover++
		}
		c.ledger.Refuse(a, task.ReasonInsufficientResources, why)
		return false
	}
	a.Local.waiting = true
	rest := p.free.Minus(needs)
	if holds := p.free.Minus(rest); !holds.IsZero() && !a.Local.entitled {
		p.held = append(p.held, tier.Band{Priority: a.Work.Priority, Total: holds})
	}
	p.free, p.leaving = rest, p.leaving.Minus(needs.Minus(p.free))
	return true
}

// mayWait returns why an attempt that does not fit now cannot stay in the backlog, or "".
func (c *Core) mayWait(a *attempt, p *pass, allowance *task.Resources) string {
	needs := a.Needs()
	switch mode := a.Offer.Mode; {
	case c.coolingDown():
		return c.coolReason
	case mode == tier.Preempt && c.preemptFor(a, p):
	case mode == tier.Reserve && !a.Local.waiting && p.reserved:
		return "is being emptied for another task"
	case mode == tier.Reserve:
		if c.j.Wake.Await(a.Local.since.Add(time.Duration(a.Offer.Hold))) {
			return fmt.Sprintf("did not empty within %v", a.Offer.Hold)
		}
		p.reserved = true
	case mode == tier.Backlog && !a.Local.waiting:
		if !allowance.Covers(needs) || !p.free.Plus(c.heldByYoung()).Covers(needs) {
			return "lacks " + p.free.Lacks(needs)
		}
		*allowance = allowance.Minus(needs)
		c.j.Wake.SetBy(c.j.Now.Add(backlogWait))
	case mode != tier.Backlog || c.j.Wake.Await(a.Local.since.Add(backlogWait)):
		return "lacks " + p.free.Lacks(needs)
	}
	return ""
}

// room describes what a pass has left.
func (c *Core) room(p *pass, allowance task.Resources) tier.Room {
	room := tier.Room{Used: c.holdings.used, Attempts: len(c.launched) + len(c.backlog), MilliLoad: c.condition.MilliLoad}
	room.Unstarted = len(c.backlog)
	for _, a := range c.launched {
		if a.Report.State == task.Pending {
			room.Unstarted++
		}
	}
	open := c.profile.State == tier.Active && !c.coolingDown()
	if room.Turnover = c.turnover; !open {
		return room
	}
	room.Backfill, room.Ganged = c.showKeeps(p), c.holdings.ganged
	room.Free, room.Shapes = p.free, c.condition.Largest
	room.Held, room.Preemptible = accumulate(p.held, p.free), accumulate(slices.Concat(p.held, c.holdings.yielding), p.free)
	if !p.reserved && len(c.keeps) == 0 {
		room.Backlog = allowance
	}
	return room
}

// accumulate turns amounts at their priorities into bands.
func accumulate(amounts []tier.Band, free task.Resources) []tier.Band {
	slices.SortFunc(amounts, func(a, b tier.Band) int { return cmp.Compare(a.Priority, b.Priority) })
	var bands []tier.Band
	var total task.Resources
	for i, amount := range amounts {
		if total = total.Plus(amount.Total); i+1 == len(amounts) || amounts[i+1].Priority != amount.Priority {
			bands = append(bands, tier.Band{Priority: amount.Priority, Total: total, Largest: total.Plus(free)})
		}
	}
	return summary.FewBands(bands)
}
