package coordinator

import "github.com/tasktier/tasktier/task"

// Full reports whether this turn's calls have written enough, so that others should wait for the next.
func (c *Core) Full() bool { return c.j.Full() }

// Confirm has this turn commit, which shows that no other replica leads.
func (c *Core) Confirm() { c.j.Confirm() }

// Follow returns a function that gives a task's status, even once it has left the history.
func (c *Core) Follow(id string) func() (task.Status, error) {
	t := c.Task(id)
	return func() (task.Status, error) {
		if t == nil {
			t = c.Task(id)
		}
		if t == nil {
			return c.Status(id)
		}
		return c.Scheduler.Status(t), nil
	}
}
