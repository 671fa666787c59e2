package coordinator

import (
	"github.com/tasktier/tasktier/internal/core/coordinator/events"
	"github.com/tasktier/tasktier/task"
)

// Events returns the next events after the filter's cursor.
func (c *Core) Events(f task.EventFilter) (events.Page, error) {
	return c.EventLog().Read(f, func(name string, serial uint64) events.Series {
		if s, _ := c.SeriesOf(name + ".0"); s != nil && s.Common().Serial == serial {
			return s
		}
		return nil
	})
}
