package teams

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/internal/core/summary"

	"github.com/tasktier/tasktier/task"
)

// Team is what one team holds, and has held.
type Team struct {
	Name string
	// Pending counts what waits against its max_pending.
	Pending int

	table  *Table
	limits Limits
	held   task.Resources
	// past is its part of the fleet times seconds, decayed, up to pastAt. Factor is what that does to its share.
	past   float64
	pastAt time.Time
	factor float64
}

// Held returns what the team's attempts hold.
func (t *Team) Held() task.Resources { return t.held }

// Share is the team's weight as it was set.
func (t *Team) Share() float64 { return cmp.Or(t.limits.Share, 1) }

// Used is the team's part of the fleet, in the resource of which it holds the most.
func (t *Team) Used() float64 { return summary.Dominant(t.held, t.table.fleet) }

// Standing is how far the team has come toward its share, were it to hold so much more.
func (t *Team) Standing(more task.Resources) float64 {
	return summary.Dominant(t.held.Plus(more), t.table.fleet) / (t.Share() * t.factor)
}

// Charge adds an attempt to what the team holds.
func (t *Team) Charge(needs task.Resources) { t.hold(t.held.Plus(needs)) }

// Refund undoes Charge.
func (t *Team) Refund(needs task.Resources) { t.hold(t.held.Minus(needs)) }

func (t *Team) hold(held task.Resources) {
	t.accrue()
	if len(held.Named) > len(t.table.fleet.Named) {
		// Users choose these names.
		held.Named = maps.Clone(held.Named)
		maps.DeleteFunc(held.Named, func(_ string, n int64) bool { return n == 0 })
	}
	t.held = held
	t.table.moved(t)
}

// HasQuota reports whether anything limits what the team holds.
func (t *Team) HasQuota() bool {
	return t.limits.Max.MilliCPU > 0 || t.limits.Max.Memory > 0 || len(t.limits.Max.Named) > 0
}

// limit is one resource's quota, with what is held of it and what a task needs.
type limit struct {
	name              string
	most, held, needs int64
}

// limitsOn lists the quotas on the resources that a task needs.
func (t *Team) limitsOn(held, needs task.Resources) (limits []limit) {
	most := &t.limits.Max
	if most.MilliCPU > 0 {
		limits = append(limits, limit{"CPU", most.MilliCPU, held.MilliCPU, needs.MilliCPU})
	}
	if most.Memory > 0 {
		limits = append(limits, limit{"memory", most.Memory, held.Memory, needs.Memory})
	}
	if len(most.Named) > 0 && len(needs.Named) > 0 {
		for _, name := range slices.Sorted(maps.Keys(most.Named)) {
			limits = append(limits, limit{name, most.Named[name], held.Named[name], needs.Named[name]})
		}
	}
	return slices.DeleteFunc(limits, func(l limit) bool { return l.needs == 0 })
}

func (l limit) show(n int64) string {
	switch l.name {
	case "CPU":
		return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64)
	case "memory":
		return task.Size(n).String()
	}
	return strconv.FormatInt(n, 10)
}

// Allows reports whether the team may hold so much more.
func (t *Team) Allows(needs task.Resources) bool {
	return !slices.ContainsFunc(t.limitsOn(t.held, needs), func(l limit) bool { return l.held+l.needs > l.most })
}

// Promise returns how many of so many tasks the team could hold beside what it was promised before,
// and what it has then been promised in all.
func (t *Team) Promise(before, needs task.Resources, count int) (int, task.Resources) {
	for _, l := range t.limitsOn(t.held.Plus(before), needs) {
		count = int(min(int64(count), max(l.most-l.held, 0)/l.needs))
	}
	n := int64(count)
	more := task.Resources{MilliCPU: n * needs.MilliCPU, Memory: n * needs.Memory, Named: maps.Clone(needs.Named)}
	for name := range more.Named {
		more.Named[name] *= n
	}
	return count, before.Plus(more)
}

// WhyNot says how a task would take the team past its quota, or returns "".
func (t *Team) WhyNot(needs task.Resources) string {
	limits := t.limitsOn(t.held, needs)
	for _, l := range limits {
		if l.needs > l.most {
			return fmt.Sprintf("needs %s %s, and team %s may hold only %s, so it cannot start until that quota is raised", l.show(l.needs), l.name, t.Name, l.show(l.most))
		}
	}
	for _, l := range limits {
		if l.held+l.needs > l.most {
			return fmt.Sprintf("team %s holds %s of its %s %s", t.Name, l.show(l.held), l.show(l.most), l.name)
		}
	}
	return ""
}

// Admit returns an error unless so many more of the team's tasks may wait.
func (t *Team) Admit(more int) error {
	if most := t.limits.MaxPending; most > 0 && t.Pending+more > most {
		return fmt.Errorf("%w: team %s has %d waiting, and its max_pending is %d; try again when some have started", task.ErrOverloaded, t.Name, t.Pending, most)
	}
	return nil
}
