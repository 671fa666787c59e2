package coordinator

import (
	"cmp"
	"fmt"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Status returns one task.
func (c *Core) Status(id string) (task.Status, error) {
	t, err := c.Find(id)
	if err != nil {
		return task.Status{}, err
	}
	return c.Scheduler.Status(t), nil
}

// Locate says where the output of a task's attempt is. Number 0 means the one that counts.
func (c *Core) Locate(id string, number int) (tier.Location, error) {
	t, err := c.Find(id)
	if err != nil {
		return tier.Location{}, err
	}
	where, err := c.Scheduler.Locate(t, number)
	where.User = t.User
	return where, err
}

// Terminate orders a task ended, with the reason terminated or preempted. A final task stays as it is.
func (c *Core) Terminate(caller tier.Caller, id string, reason task.Reason) error {
	t, err := c.Find(id)
	if err != nil {
		return err
	}
	if err := reject.UnlessOwner(caller, t.User, "task", id); err != nil || t.Final() {
		return err
	}
	reason = cmp.Or(reason, task.ReasonTerminated)
	c.Cancel(c.Made(t), reason, fmt.Sprintf("%s by %s", reason, caller.Name))
	return nil
}

// Tallies counts each route's unfinished work.
func (c *Core) Tallies() map[string]*row.Tally {
	tallies := c.Scheduler.Tallies()
	c.Tally(tallies)
	return tallies
}

func (c *Core) eachWaiting(visit func(scheduler.Waiters)) {
	c.EachWaiting(visit)
	c.EachUnqueued(visit)
}

// Queue returns every task that is PENDING: first what waits for room, in the order in which it is served.
func (c *Core) Queue() []task.Waiting { return scheduler.ListWaiting(c.eachWaiting) }

// Teams returns every team, by name.
func (c *Core) Teams() []task.Team { return c.DescribeTeams(c.eachWaiting) }
