package api

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/tasktier/tasktier/internal/host/loop"
)

const (
	// forwardedHeader has the client's address. A request that bears it is not forwarded again.
	forwardedHeader = "Tasktier-Forwarded-For"
	leaderPoll      = 20 * time.Millisecond
)

// toLeader has the leader answer, unless this replica has just become it. It holds the request for
// a moment if there is no leader, which hides a start and a quick election.
func (c *Call) toLeader() (forwarded bool, err error) {
	s := c.server
	for deadline := time.Now().Add(s.config.Patience / 15); !s.core.Leading(); {
		if leader := s.otherLeader(); leader != "" {
			if c.r.Header.Get(forwardedHeader) != "" {
				return false, loop.ErrNotLeader
			}
			return true, c.forward(leader)
		}
		if time.Now().After(deadline) || c.Err() != nil || s.open.Err() != nil {
			return false, loop.ErrNotLeader
		}
		time.Sleep(leaderPoll / 4)
	}
	return false, nil
}

// otherLeader returns the URL of the leader, if one is known and it is another replica.
func (s *Server) otherLeader() string {
	if s.config.Group == nil {
		return ""
	}
	if leader := s.config.Group.LeaderURL(); leader != s.config.URL {
		return leader
	}
	return ""
}

// forward sends the request on under the user's own token, so the leader checks the role afresh.
func (c *Call) forward(leader string) error {
	defer c.endWithServer()()
	ctx, cancel := context.WithCancel(c.Context)
	defer cancel()
	go c.server.cancelWhenDeposed(ctx, leader, cancel)

	request, err := http.NewRequestWithContext(ctx, c.r.Method, leader+c.r.URL.RequestURI(), bytes.NewReader(c.body))
	if err != nil {
		return err
	}
	if c.route.rawBody && c.r.ContentLength != 0 {
		request.Body, request.GetBody, request.ContentLength = c.r.Body, nil, c.r.ContentLength
	}
	maps.Copy(request.Header, c.socketHeader())
	request.Header.Set(forwardedHeader, c.r.RemoteAddr)
	onBehalf(ctx, request.Header)
	for _, name := range []string{"Authorization", lastEventHeader, budgetHeader} {
		if value := c.r.Header.Get(name); value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := c.server.client.Do(request)
	if neverSent(err) {
		return problem(http.StatusServiceUnavailable, "the leader at %s is unreachable (%v), and nothing was changed; try again", leader, cause(err))
	}
	if err != nil {
		return problem(http.StatusServiceUnavailable, "the leader at %s did not answer (%v); %s", leader, cause(err), mayHaveHappened)
	}
	defer response.Body.Close()
	c.logged = true // The leader has logged it.
	if response.StatusCode == http.StatusSwitchingProtocols {
		return c.splice(response)
	}
	for _, name := range []string{"Content-Length", "Retry-After", "WWW-Authenticate"} {
		if value := response.Header.Get(name); value != "" {
			c.w.Header().Set(name, value)
		}
	}
	return relay(&stream{call: c, status: response.StatusCode, contentType: response.Header.Get("Content-Type")}, response.Body)
}

// relay begins a reply at once, since what it copies may be long in coming.
func relay(to io.Writer, from io.Reader) error {
	if _, err := to.Write(nil); err != nil {
		return err
	}
	_, err := io.Copy(to, from)
	return err
}

// cancelWhenDeposed frees a request from a leader that is frozen or cut off, and so never answers.
func (s *Server) cancelWhenDeposed(ctx context.Context, leader string, cancel func()) {
	ticker := time.NewTicker(leaderPoll * 10)
	defer ticker.Stop()
	for s.otherLeader() == leader {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
	cancel()
}
