package api

import (
	"context"
	"net/http"
	"sync"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/host/descriptors"
)

// behalfHeader names the user whose call a daemon passes down the tree. It decides only whose part
// of the room the call takes, and only if an admin sends it.
const behalfHeader = "Tasktier-For"

type behalfKey struct{}

// parts divides room among users. One may take three quarters of what the others have left, and
// always one place, so nobody is shut out and nothing has to be set.
type parts struct {
	mu    sync.Mutex
	total int
	of    map[string]int
}

// take returns how many the user has, and whether that includes a new one.
func (p *parts) take(user string, room int) (has int, taken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if has = p.of[user]; has > 0 && has >= 3*(room-p.total) {
		return has, false
	}
	if p.of == nil {
		p.of = map[string]int{}
	}
	p.total, p.of[user] = p.total+1, has+1
	return has + 1, true
}

func (p *parts) giveBack(user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total--
	if p.of[user]--; p.of[user] == 0 {
		delete(p.of, user)
	}
}

// admit counts a user's call until leave. Any call may be slow, so all count; those that are meant
// to last have less room, so that whoever waits can still cancel.
func (c *Call) admit() error {
	s := c.server
	if !c.route.upgrade && s.connections.crowded() {
		c.w.Header().Set("Connection", "close")
	}
	if c.route.Role == auth.Anyone {
		return nil
	}
	c.behalf = c.User.Name
	if named := c.r.Header.Get(behalfHeader); named != "" && c.User.Role == auth.Admin {
		c.behalf = named
	} else if c.route.upgrade && c.User.Role == auth.Admin {
		s.connections.setBusy(c.r, true) // The tree's own links and Raft are never refused.
		return nil
	}
	c.Context = context.WithValue(c.Context, behalfKey{}, c.behalf)
	room := maxConnections() * 3 / 4
	err := c.take(&s.calls, room, "calls in progress")
	if err == nil && (c.route.Long || c.route.upgrade || c.wait().asked() || c.Flag(followParam)) {
		err = c.take(&s.longCalls, room*3/4, "calls that wait or follow")
	}
	s.connections.setBusy(c.r, err == nil)
	return err
}

func (c *Call) take(from *parts, room int, what string) error {
	has, taken := from.take(c.behalf, room)
	if taken {
		c.taken = append(c.taken, from)
		return nil
	}
	c.w.Header().Set("Connection", "close")
	// Not 429, which clients do not repeat.
	return problem(http.StatusServiceUnavailable,
		"the user %s has %d %s at %s, which is its part of that daemon's %d open files; nothing was changed. Make fewer at once, or have the limit raised",
		clip(c.behalf), has, what, c.server.config.Name, descriptors.Limit())
}

func (c *Call) leave() {
	for _, from := range c.taken {
		from.giveBack(c.behalf)
	}
	c.server.connections.setBusy(c.r, false)
}

// onBehalf has a request to another daemon count there as a call of the user whose Call ctx stems from.
func onBehalf(ctx context.Context, header http.Header) {
	if user, ok := ctx.Value(behalfKey{}).(string); ok {
		header.Set(behalfHeader, user)
	}
}
