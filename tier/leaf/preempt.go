package leaf

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// preemptFor ends enough lower attempts for e to fit once they have gone. If that cannot be done it
// ends none, and returns false.
func (c *Core) preemptFor(e *entry, p *pass) bool {
	short := e.Needs().Minus(p.free.Plus(p.leaving))
	victims, enough := pickVictims(c.evictable(e.Work.Priority), short)
	if !enough {
		return false
	}
	message := fmt.Sprintf("preempted by %s of %s, at priority %d", e.Offer.Task, e.Work.Owner, e.Work.Priority)
	for _, victim := range victims {
		c.evict(victim, message)
		p.leaving = p.leaving.Plus(victim.Needs())
	}
	e.Local.entitled = true
	return true
}

func (c *Core) evict(e *entry, message string) {
	if c.Order(e, task.ReasonPreempted, message) {
		c.j.Count(tier.Event{Kind: tier.Preempted})
		c.end(e)
	}
}

// compareWorth orders attempts by what their loss means: spare ones first, then by priority.
func compareWorth(a, b *entry) int {
	if a.Offer.Spare != b.Offer.Spare {
		if a.Offer.Spare {
			return -1
		}
		return 1
	}
	return cmp.Compare(a.Work.Priority, b.Work.Priority)
}

// evictable returns the attempts that this priority may end: the least worth, then the youngest, first.
func (c *Core) evictable(priority int) []*entry {
	var found []*entry
	for _, e := range slices.Backward(c.launched) {
		if e.Work.Preemptible && e.Work.Priority < priority && e.Cancel == nil {
			found = append(found, e)
		}
	}
	slices.SortStableFunc(found, compareWorth)
	return found
}

// pickVictims covers short from the least worthy candidates that can, with few of them.
func pickVictims(candidates []*entry, short task.Resources) (victims []*entry, enough bool) {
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
		best := slices.MaxFunc(candidates, func(a, b *entry) int { return cmp.Compare(relief(a, left), relief(b, left)) })
		victims, left = append(victims, best), left.Minus(best.Needs())
		candidates = slices.DeleteFunc(candidates, func(e *entry) bool { return e == best })
	}
	return spareNeedless(victims, short), true
}

// relief is the sum of the shares of each shortage that ending e would meet, in millionths.
func relief(e *entry, short task.Resources) int64 {
	part := func(has, wanted int64) int64 {
		if wanted == 0 || has == 0 {
			return 0
		}
		return 1 + int64(1e6*float64(min(has, wanted))/float64(wanted))
	}
	needs := e.Needs()
	sum := part(needs.MilliCPU, short.MilliCPU) + part(needs.Memory, short.Memory)
	for name, n := range short.Named {
		sum += part(needs.Named[name], n)
	}
	return sum
}

// spareNeedless drops victims that later picks have made unnecessary.
func spareNeedless(victims []*entry, short task.Resources) []*entry {
	var total task.Resources
	for _, e := range victims {
		total = total.Plus(e.Needs())
	}
	return slices.DeleteFunc(victims, func(e *entry) bool {
		needless := total.Minus(e.Needs()).Covers(short)
		if needless {
			total = total.Minus(e.Needs())
		}
		return needless
	})
}
