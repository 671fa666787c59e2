package branch

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/task"
)

// doubt reports the services' instances at a child as suspect while it is out of reach. That comes
// long before they are unreachable, since it replaces nothing, and is undone at no cost.
func (c *Core) doubt(child *downlink.Child) {
	since, doubted := c.outOfReach[child.Peer.ID]
	switch reachable := child.Reachable(); {
	case reachable && doubted:
		delete(c.outOfReach, child.Peer.ID)
		c.markSuspect(child, false)
	case reachable:
	case !doubted:
		c.outOfReach[child.Peer.ID] = c.j.Now
	case c.j.Now.Sub(since) >= child.DoubtAfter() && c.j.Now.After(c.settleBy):
		c.markSuspect(child, true)
	}
}

// resumeDoubt has a rebuilt branch take back what its past reported, once the child is in reach.
func (c *Core) resumeDoubt(a *attempt, child *downlink.Child) {
	if a.Report.Suspect {
		c.outOfReach[child.Peer.ID] = time.Time{}
	}
}

func (c *Core) markSuspect(child *downlink.Child, suspect bool) {
	differs := func(a *attempt) bool {
		return a.Work.Service != "" && a.Report.State == task.Running && a.Report.Suspect != suspect
	}
	for _, a := range c.attemptsOf(child, differs) {
		if !suspect && a.Cancel == nil && child.Peer.Kind == c.settings.Kind {
			// It may have doubts of its own. Offering a known attempt returns its state.
			child.Offer(a.Work, a.Offer)
			continue
		}
		run := a.Report.Run
		run.Suspect = suspect
		c.ledger.Update(a, run, a.Report.Draining)
	}
}
