package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/tasktier/tasktier/internal/host/files"
	"github.com/tasktier/tasktier/internal/host/loop"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/task"
)

const problemType = "application/problem+json"

// Problem is an error as RFC 9457 has it. Detail stands alone: it names the field too.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Field  string `json:"field,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

func problem(status int, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// about returns the problem as one with a field.
func (p *Problem) about(field string) *Problem {
	if field != "" {
		p.Field, p.Detail = field, field+": "+p.Detail
	}
	return p
}

func invalid(field, format string, args ...any) *Problem {
	return problem(http.StatusUnprocessableEntity, format, args...).about(field)
}

func tooLarge(limit int64) *Problem {
	return problem(http.StatusRequestEntityTooLarge, "the request's body is over the limit of %s; send the work in parts", task.Size(limit))
}

func isTimeout(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

// problemOf is the one place where errors become statuses. It returns nil for a fault of our own.
func problemOf(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	if bad, ok := errors.AsType[*task.FieldError](err); ok {
		return invalid(bad.Field, "%s", bad.Message)
	}
	switch {
	case errors.Is(err, task.ErrNotFound):
		return problem(http.StatusNotFound, "%v", err)
	case errors.Is(err, task.ErrConflict):
		return problem(http.StatusConflict, "%v", err)
	case errors.Is(err, task.ErrExpired):
		return problem(http.StatusGone, "%v", err)
	case errors.Is(err, task.ErrForbidden):
		return problem(http.StatusForbidden, "%v", err)
	case errors.Is(err, files.ErrTooLarge):
		return problem(http.StatusRequestEntityTooLarge, "%v", err)
	case errors.Is(err, files.ErrCutShort):
		return problem(http.StatusBadRequest, "%v", err)
	case errors.Is(err, files.ErrUnavailable):
		return problem(http.StatusServiceUnavailable, "%v", err)
	case errors.Is(err, task.ErrOverloaded):
		return problem(http.StatusTooManyRequests, "%v", err)
	case errors.Is(err, loop.ErrNotLeader), errors.Is(err, store.ErrNotLeader), errors.Is(err, store.ErrClosed):
		return problem(http.StatusServiceUnavailable, "there is no leader at the moment, and nothing was changed; try again, and check that most replicas are running")
	case errors.Is(err, loop.ErrUnknown), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return problem(http.StatusServiceUnavailable, "%v; %s", err, mayHaveHappened)
	}
	return nil
}

const mayHaveHappened = "a change may or may not have been made, so repeat the request with the same id"

func (c *Call) fail(err error) {
	p := problemOf(err)
	if p == nil {
		c.server.config.Log.Error("a request failed", "method", c.r.Method, "path", c.r.URL.Path, "error", err)
		p = problem(http.StatusInternalServerError, "the daemon failed to answer; its log says why")
	}
	if fault := c.server.config.Fault(); fault != nil && p.Status == http.StatusServiceUnavailable {
		p = problem(p.Status, "%v; until that is mended, %s", fault, p.Detail)
	}
	switch p.Status {
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="tasktier"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "1")
	}
	// If this fails the client has gone, and there is nobody left to tell.
	_ = c.writeJSON(p.Status, problemType, p)
}
