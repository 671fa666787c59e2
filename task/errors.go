package task

import (
	"errors"
	"fmt"
)

// The kinds of error that a daemon gives for a valid request. Match them with errors.Is.
var (
	ErrNotFound  = errors.New("not found")
	ErrConflict  = errors.New("conflict")
	ErrForbidden = errors.New("forbidden")
	// ErrOverloaded means that a bound has been reached, and the request may succeed later.
	ErrOverloaded = errors.New("overloaded")
	// ErrExpired means that a cursor of events is too old. List again, and read on from now.
	ErrExpired = errors.New("expired")
)

// FieldError is a request that is invalid. Field is a path such as "stages[1].task.command".
type FieldError struct {
	Field   string
	Message string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Message }

func invalid(field, format string, args ...any) error {
	return &FieldError{Field: field, Message: fmt.Sprintf(format, args...)}
}

// Within puts prefix before the field of a *FieldError. It returns any other error as it is.
func Within(prefix string, err error) error {
	if fe, ok := errors.AsType[*FieldError](err); ok && prefix != "" {
		return &FieldError{Field: prefix + "." + fe.Field, Message: fe.Message}
	}
	return err
}
