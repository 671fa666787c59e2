package api

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	corejobs "github.com/tasktier/tasktier/internal/core/coordinator/jobs"
	"github.com/tasktier/tasktier/internal/host/auth"
)

const (
	maxBodyBytes = 32 << 20
	// bodyBytesPerSecond is how fast a body must come once the server's patience is used up.
	bodyBytesPerSecond = 256 << 10
)

// Call is one request, from a user who has the route's role. As a context it ends with the request.
type Call struct {
	context.Context
	User auth.User

	server    *Server
	route     *Route
	w         http.ResponseWriter
	r         *http.Request
	token     string
	query     url.Values
	body      []byte
	batches   corejobs.Batches
	following following
	// success is the status to give if all goes well, and status the one that has been sent.
	success, status int
	notes           []slog.Attr
	logged          bool
	// hijackable means that the connection may have a new owner, with deadlines of its own.
	hijackable bool
	// behalf is the user whose part the call counts against, in each of taken.
	behalf string
	taken  []*parts
}

// Path returns a parameter of the route's path.
func (c *Call) Path(name string) string {
	value := chi.URLParam(c.r, name)
	// The router matches on the raw path if there is one.
	if unescaped, err := url.PathUnescape(value); err == nil && c.r.URL.RawPath != "" {
		return unescaped
	}
	return value
}

// Created makes the reply 201, if created.
func (c *Call) Created(created bool) {
	if created {
		c.success = http.StatusCreated
	}
}

// endWithServer makes the call end when the daemon stops, too. Call the result when done.
func (c *Call) endWithServer() func() {
	ctx, cancel := context.WithCancel(c.Context)
	c.Context = ctx
	release := context.AfterFunc(c.server.open, cancel)
	return func() {
		release()
		cancel()
	}
}

func (c *Call) authorize() error {
	if c.route.Role == auth.Anyone {
		return nil
	}
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	c.token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || c.token == "" {
		return problem(http.StatusUnauthorized, "this route needs a token; send the header Authorization: Bearer TOKEN")
	}
	var known bool
	if c.User, known = c.server.config.Keys.Identify(c.token); !known {
		return problem(http.StatusUnauthorized, "this daemon does not know the token; use its auth.token, or that of one of its users")
	}
	if c.User.Role < c.route.Role {
		return problem(http.StatusForbidden, "this needs the role %s, and the user %s has the role %s", c.route.Role, c.User.Name, c.User.Role)
	}
	return nil
}

// readBody reads all of the body, whether or not the route wants one: only then does the server
// lift its read deadline and watch for the client going away.
func (c *Call) readBody() error {
	if c.r.ContentLength == 0 {
		return nil
	}
	if c.route.rawBody {
		c.r.Body = &unhurried{ReadCloser: c.r.Body, call: c}
		return nil
	}
	limit := int64(maxBodyBytes)
	if c.route.Role == auth.Anyone {
		limit = 1 << 10
	}
	if c.r.ContentLength > limit {
		return tooLarge(limit)
	}
	source, began := http.MaxBytesReader(c.w, c.r.Body, limit), time.Now()
	c.body = make([]byte, 0, min(c.r.ContentLength, 1<<20)+1)
	for {
		if len(c.body) == cap(c.body) {
			c.body = slices.Grow(c.body, max(len(c.body), 512))
		}
		n, err := source.Read(c.body[len(c.body):cap(c.body)])
		c.body = c.body[:len(c.body)+n]
		if _, overran := errors.AsType[*http.MaxBytesError](err); overran {
			return tooLarge(limit)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case isTimeout(err):
			return problem(http.StatusRequestTimeout, "the request's body came too slowly")
		case err != nil:
			return problem(http.StatusBadRequest, "the request's body was cut short: %v", err)
		}
		earned := time.Duration(len(c.body)) * time.Second / bodyBytesPerSecond
		_ = http.NewResponseController(c.w).SetReadDeadline(began.Add(c.server.config.Patience + earned))
	}
}

// note adds to the call's line in the audit log.
func (c *Call) note(attrs ...slog.Attr) { c.notes = append(c.notes, attrs...) }

// audit writes the call's one line. A handler that is about to wait calls it early, so that a
// change is on record from when it is made.
func (c *Call) audit(status int) {
	if c.logged || !c.route.audited() || c.User.Name == "" {
		return
	}
	c.logged = true
	attrs := append(make([]slog.Attr, 0, 10),
		slog.String("user", c.User.Name), slog.String("method", c.r.Method), slog.String("path", c.r.URL.Path))
	if len(c.query) > 0 {
		attrs = append(attrs, slog.String("query", c.query.Encode()))
	}
	attrs = append(append(attrs, c.notes...), slog.Int("status", status), slog.String("from", c.r.RemoteAddr))
	if client := c.r.Header.Get(forwardedHeader); client != "" {
		attrs = append(attrs, slog.String("for", client))
	}
	c.server.config.Log.LogAttrs(c, slog.LevelInfo, "audit", attrs...)
}
