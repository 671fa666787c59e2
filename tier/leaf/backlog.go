package leaf

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
)

// A node lets as much wait as it has just got through, so that short tasks start without a round
// trip. One that runs long tasks lets nothing wait, and so nothing is offered to it in vain.
const (
	// An attempt is short if it ends within shortRun. Those of the last recentWindow are counted.
	shortRun     = 500 * time.Millisecond
	recentWindow = 250 * time.Millisecond
	maxRecent    = 1024
	// backlogWait is how long an attempt waits before it is handed back.
	backlogWait = time.Second
)

// finish is a short attempt that has ended.
type finish struct {
	at    time.Time
	needs task.Resources
}

func (c *Core) noteFinish(a *attempt) {
	if c.settings.Instant && c.j.Now.Sub(a.Local.since) < shortRun && a.Cancel == nil {
		c.recent = append(c.recent, finish{c.j.Now, a.Needs()})
	}
}

// allowance returns how much may be in the backlog.
func (c *Core) allowance() (total task.Resources) {
	c.recent = slices.DeleteFunc(c.recent[max(len(c.recent)-maxRecent, 0):], func(f finish) bool {
		return c.j.Now.Sub(f.at) >= recentWindow
	})
	// One finish is no trend, and would cost a lone task two more reports.
	if len(c.recent) < 2 {
		return total
	}
	for _, f := range c.recent {
		total = total.Plus(f.needs)
	}
	c.j.Wake.SetBy(c.recent[len(c.recent)-1].at.Add(recentWindow))
	return total
}

// restock returns how much of the allowance to show, given what is left of it. A backlog that is over
// half full shows none, so that it is refilled by a few large messages and not by one a task.
func (c *Core) restock(whole, left task.Resources) task.Resources {
	stocked := len(c.backlog) > len(c.launched) && 2*left.MilliCPU < whole.MilliCPU
	if c.ledger.SetStocked(stocked); stocked {
		return task.Resources{}
	}
	return left
}

// heldByYoung returns the room of attempts that may yet turn out short.
func (c *Core) heldByYoung() (total task.Resources) {
	for _, a := range c.launched {
		if c.j.Now.Sub(a.Local.since) < shortRun {
			total = total.Plus(a.Needs())
		}
	}
	return total
}
