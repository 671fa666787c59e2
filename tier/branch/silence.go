package branch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/task"
)

// longestBeat is how seldom an idle child may show that it lives.
const longestBeat = 10 * time.Second

// sweep acts on the silence of children. Looking once in a while keeps it out of a busy turn's cost.
func (c *Core) sweep() {
	if len(c.children.All()) == 0 || !c.j.Wake.Await(c.nextSweep) {
		return
	}
	c.nextSweep = c.j.Now.Add(min(c.settings.LostAfter/8, time.Second))
	c.j.Wake.SetBy(c.nextSweep)
	for _, child := range slices.Clone(c.children.All()) {
		c.doubt(child)
		if child.Silence(c.settings.LostAfter) {
			c.j.Warn("%s has been silent for %v; its %d attempts are unreachable", child.Peer.Name, c.settings.LostAfter, len(c.held[child.Peer.ID]))
			c.markReachable(child, false)
		}
		if !child.Silent || !child.LeaseOver() {
			continue
		}
		if c.j.Wake.Await(child.End.Heard().Add(c.settings.ForgetAfter)) {
			c.forget(child, fmt.Sprintf("%s was silent for %v", child.Peer.Name, task.Duration(c.settings.ForgetAfter)))
			continue
		}
		for _, a := range c.attemptsOf(child, (*attempt).Fenced) {
			c.lose(a, child, child.Peer.Name+" was cut off until its lease had run out")
		}
	}
}

// attemptsOf returns those of a child's attempts that match, oldest first.
func (c *Core) attemptsOf(child *downlink.Child, match func(*attempt) bool) []*attempt {
	found := slices.DeleteFunc(slices.Collect(maps.Values(c.held[child.Peer.ID])), func(a *attempt) bool { return !match(a) })
	slices.SortFunc(found, func(a, b *attempt) int { return cmp.Compare(a.Serial, b.Serial) })
	return found
}

// markReachable reports a child's attempts as unreachable, or as found again. Those that the child
// itself had reported unreachable are set right by asking it for their state.
func (c *Core) markReachable(child *downlink.Child, reachable bool) {
	for _, a := range c.attemptsOf(child, func(*attempt) bool { return true }) {
		run := a.Report.Run
		run.Unreachable = !reachable
		c.ledger.Update(a, run, a.Report.Draining)
		if reachable && a.Cancel == nil && child.Peer.Kind == c.settings.Kind {
			child.Offer(a.Work, a.Offer)
		}
	}
}

// forget removes a child whose lease is over, and fails what it held.
func (c *Core) forget(child *downlink.Child, why string) {
	for _, a := range c.attemptsOf(child, func(*attempt) bool { return true }) {
		c.lose(a, child, why)
	}
	delete(c.held, child.Peer.ID)
	delete(c.outOfReach, child.Peer.ID)
	c.children.Remove(child)
	c.regrouped = true
}

// lose fails an attempt whose end nobody has seen, and leaves an order to end it.
func (c *Core) lose(a *attempt, child *downlink.Child, why string) {
	c.letGo(a, child)
	run := child.Abandon(a.Offer.ID, a.Fenced(), a.Report.Run, task.ReasonLost, why)
	run.Path = cmp.Or(run.Path, a.Work.Path+"/"+child.Peer.Name)
	c.turnover++
	c.ledger.Finish(a, run)
}
