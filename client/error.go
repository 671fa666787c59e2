package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

// ErrUnavailable is wrapped by the error of a call that was repeated until the client's patience
// ran out. The call may or may not have taken effect.
var ErrUnavailable = errors.New("the daemon is not available")

// Problem is a daemon's refusal of a request. It matches task.ErrNotFound, ErrConflict,
// ErrForbidden or ErrOverloaded with errors.Is, and if it has a Field, *task.FieldError with errors.As.
type Problem struct {
	// Status is the HTTP status code.
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
	// Field is the part of the request that is at fault, such as "resources.cpu".
	Field string `json:"field,omitempty"`

	retryAfter time.Duration
}

func (p *Problem) Error() string { return cmp.Or(p.Detail, p.Title) }

// Unwrap returns the errors of package task that the problem stands for.
func (p *Problem) Unwrap() []error {
	var kinds []error
	switch p.Status {
	case http.StatusNotFound:
		kinds = append(kinds, task.ErrNotFound)
	case http.StatusGone:
		kinds = append(kinds, task.ErrExpired)
	case http.StatusConflict:
		kinds = append(kinds, task.ErrConflict)
	case http.StatusUnauthorized, http.StatusForbidden:
		kinds = append(kinds, task.ErrForbidden)
	case http.StatusTooManyRequests:
		kinds = append(kinds, task.ErrOverloaded)
	}
	if p.Field != "" {
		kinds = append(kinds, &task.FieldError{Field: p.Field, Message: strings.TrimPrefix(p.Detail, p.Field+": ")})
	}
	return kinds
}

// readProblem also makes one of a reply that is no problem document, such as a proxy's.
func readProblem(reply *http.Response) *Problem {
	body, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<20))
	p := &Problem{}
	if json.Unmarshal(body, p) != nil || p.Error() == "" {
		p = &Problem{
			Title:  http.StatusText(reply.StatusCode),
			Detail: fmt.Sprintf("%s answered %s: %.200q", reply.Request.URL.Host, reply.Status, strings.TrimSpace(string(body))),
		}
	}
	p.Status = reply.StatusCode
	if seconds, err := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16); err == nil {
		p.retryAfter = time.Duration(seconds) * time.Second
	}
	return p
}
