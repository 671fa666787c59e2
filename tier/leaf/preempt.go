package leaf

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// preemptFor ends enough lower attempts for a to fit once they have gone. If that cannot be done it
// ends none, and returns false.
func (c *Core) preemptFor(a *attempt, p *pass) bool {
	short := a.Needs().Minus(p.free.Plus(p.leaving))
	victims, enough := pickVictims(c.evictable(a.Work.Priority), short)
	if !enough {
		return false
	}
	message := fmt.Sprintf("preempted by %s of %s, at priority %d", a.Offer.Task, a.Work.Owner, a.Work.Priority)
	for _, victim := range victims {
		c.evict(victim, message)
		p.leaving = p.leaving.Plus(victim.Needs())
	}
	a.Local.entitled = true
	return true
}

func (c *Core) evict(a *attempt, message string) {
	if c.ledger.OrderEnd(a, task.ReasonPreempted, message) {
		c.j.Count(tier.Event{Kind: tier.Preempted})
		c.end(a)
	}
}

// compareWorth orders attempts by what their loss means: spare ones first, ranks last, since each
// takes its whole gang with it, and then by priority.
func compareWorth(a, b *attempt) int {
	kind := func(a *attempt) int {
		switch {
		case a.Offer.Spare:
			return -1
		case a.Work.Round != nil:
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(kind(a), kind(b)), cmp.Compare(a.Work.Priority, b.Work.Priority))
}

// evictable returns the attempts that this priority may end: the least worth, then the youngest, first.
func (c *Core) evictable(priority int) []*attempt {
	var found []*attempt
	for _, a := range slices.Backward(c.launched) {
		if a.Work.Preemptible && a.Work.Priority < priority && a.Cancel == nil {
			found = append(found, a)
		}
	}
	slices.SortStableFunc(found, compareWorth)
	return found
}

// pickVictims covers short from the least worthy candidates that can, with few of them.
func pickVictims(candidates []*attempt, short task.Resources) (victims []*attempt, enough bool) {
	var total task.Resources
	reach := 0
	for ; reach < len(candidates); reach++ {
		if total.Covers(short) && (reach == 0 || compareWorth(candidates[reach-1], candidates[reach]) != 0) {
			break
		}
		total = total.Plus(candidates[reach].Needs())
	}
	if !total.Covers(short) {
		return nil, false
	}
	candidates = candidates[:reach]
	for left := short; !left.IsZero(); {
		// MaxFunc takes the first of equals, which is the youngest.
		best := slices.MaxFunc(candidates, func(a, b *attempt) int { return cmp.Compare(relief(a, left), relief(b, left)) })
		victims, left = append(victims, best), left.Minus(best.Needs())
		candidates = slices.DeleteFunc(candidates, func(a *attempt) bool { return a == best })
	}
	return spareNeedless(victims, short), true
}

// relief is the sum of the shares of each shortage that ending a would meet, in millionths.
func relief(a *attempt, short task.Resources) int64 {
	part := func(has, wanted int64) int64 {
		if wanted == 0 || has == 0 {
			return 0
		}
		return 1 + int64(1e6*float64(min(has, wanted))/float64(wanted))
	}
	needs := a.Needs()
	sum := part(needs.MilliCPU, short.MilliCPU) + part(needs.Memory, short.Memory)
	for name, n := range short.Named {
		sum += part(needs.Named[name], n)
	}
	return sum
}

// spareNeedless drops victims that later picks have made unnecessary.
func spareNeedless(victims []*attempt, short task.Resources) []*attempt {
	var total task.Resources
	for _, a := range victims {
		total = total.Plus(a.Needs())
	}
	return slices.DeleteFunc(victims, func(a *attempt) bool {
		needless := total.Minus(a.Needs()).Covers(short)
		if needless {
			total = total.Minus(a.Needs())
		}
		return needless
	})
}
