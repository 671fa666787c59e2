package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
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
	// Foreign means that the reply was not a daemon's, but that of a proxy or some other server.
	Foreign bool `json:"-"`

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
			Detail: fmt.Sprintf("%s answered %s, but not as a Tasktier daemon does: %.200q", reply.Request.URL.Host, reply.Status, strings.TrimSpace(string(body))),
		}
	}
	// A daemon repeats the status in the body.
	p.Status, p.Foreign = reply.StatusCode, p.Status != reply.StatusCode
	if seconds, err := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16); err == nil {
		p.retryAfter = time.Duration(seconds) * time.Second
	}
	return p
}

// blameProxy names the proxy, if one gave a reply that is no daemon's. It cannot see into HTTPS.
func (c *Client) blameProxy(p *Problem, reply *http.Response) *Problem {
	if transport, ok := c.http.Transport.(*http.Transport); ok && transport.Proxy != nil && p.Foreign && reply.TLS == nil {
		if proxy, _ := transport.Proxy(reply.Request); proxy != nil {
			p.Detail = proxyDetail(proxy, reply, reply.Request.URL.Host)
		}
	}
	return p
}

// checkTunnel makes a Problem of a proxy's refusal to connect, which would be a bare "Forbidden".
func checkTunnel(_ context.Context, proxy *url.URL, request *http.Request, reply *http.Response) error {
	if reply.StatusCode == http.StatusOK {
		return nil
	}
	return &Problem{Status: reply.StatusCode, Title: http.StatusText(reply.StatusCode), Detail: proxyDetail(proxy, reply, request.Host), Foreign: true}
}

func proxyDetail(proxy *url.URL, reply *http.Response, daemon string) string {
	return fmt.Sprintf("the proxy %s answered %s for %s", proxy.Host, reply.Status, daemon)
}
