package leaf

import "github.com/tasktier/tasktier/task"

// Full reports whether this turn's calls have written enough, so that others should wait for the next.
func (c *Core) Full() bool { return c.j.Full() }

// Follow returns a function that gives a task's status, even once it has left the history.
func (c *Core) Follow(id string) func() (task.Status, error) { return c.ledger.Follow(id) }
