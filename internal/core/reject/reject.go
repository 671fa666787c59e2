// Package reject owns the errors with which every core turns a caller away, so that each is worded once.
package reject

import (
	"fmt"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Unknown is the error for a task, job, stage or service that does not exist.
func Unknown(what, id string) error {
	return fmt.Errorf("%w: there is no %s %.140q; it was never submitted, or has left the history", task.ErrNotFound, what, id)
}

// Taken is the error for an id that was submitted before with another spec.
func Taken(what, id string) error {
	return fmt.Errorf("%w: the %s %q exists with another spec; choose a new id", task.ErrConflict, what, id)
}

// Field is the error for a field that this daemon cannot honour.
func Field(field, format string, args ...any) error {
	return &task.FieldError{Field: field, Message: fmt.Sprintf(format, args...)}
}

// UnlessOwner returns an error unless the caller may change what belongs to owner.
func UnlessOwner(caller tier.Caller, owner, what, id string) error {
	if caller.Admin || caller.Name == owner {
		return nil
	}
	return fmt.Errorf("%w: the %s %q belongs to %s", task.ErrForbidden, what, id, owner)
}

// UnlessAllowed returns an error if the priority is above the caller's limit.
func UnlessAllowed(caller tier.Caller, priority int) error {
	if caller.MaxPriority == nil || priority <= *caller.MaxPriority {
		return nil
	}
	return fmt.Errorf("%w: priority %d is above the max_priority of %s, which is %d", task.ErrForbidden, priority, caller.Name, *caller.MaxPriority)
}
