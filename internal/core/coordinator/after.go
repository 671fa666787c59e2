package coordinator

import (
	"fmt"

	"github.com/tasktier/tasktier/internal/core/coordinator/depend"
	"github.com/tasktier/tasktier/task"
)

// lookup implements depend.Lookup. As in tierctl, an id is a task's before it is a job's.
func (c *Core) lookup(id string) (depend.Ref, task.State, error) {
	t, err := c.Find(id)
	if err == nil && t.Owner.Traits().Service != "" {
		return depend.Ref{}, "", fmt.Errorf("%s is an instance of a service, so it never succeeds", id)
	}
	if err == nil {
		return depend.Ref{ID: id, Serial: t.Serial}, c.State(t), nil
	}
	if ref, state, found := c.FindAwaited(id); found {
		return ref, state, nil
	}
	return depend.Ref{}, "", fmt.Errorf("there is no task or job %q; it was never submitted, or has left the history", id)
}
