package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/tier"
)

const (
	// budgetHeader has how long the sender will wait. Each level keeps a part of it back, so that
	// the one just above a silent tier is the first to give up, and can say which tier it was.
	budgetHeader  = "Tasktier-Budget"
	maxFanOut     = 256
	maxReplyBytes = 256 << 20
)

// Child is a tier just below this daemon, as the core sees it.
type Child struct {
	tier.Tree
	urls []string
}

// MayHaveChildren reports whether the child is a branch, or a tier that has never been reached.
func (child Child) MayHaveChildren() bool { return child.Kind == tier.Branch || child.Kind == "" }

// Request is one to send down the tree, under this daemon's own token. The route that sends it
// must therefore need at least the role that the request does.
type Request struct {
	Method, Path string
	Query        url.Values
	// Body, unless nil, is sent as JSON.
	Body any

	// header, if set, opens a WebSocket.
	header http.Header
}

// Answer is what one child said.
type Answer[R any] struct {
	Child Child
	Reply R
	Err   error
}

// Family returns this daemon's own part of the tree, and its children.
func (c *Call) Family() (tier.Tree, []Child, error) {
	var peers []tier.Peer
	tree, err := Read(c, c.server.core, func(core Core) (tier.Tree, error) {
		peers = core.Children()
		return core.Tree(), nil
	})
	// A child that was wiped leaves another of its name behind, so the URL tells them apart. A
	// coordinator's tier has one master, whose first URL is the operator's and may not be its own.
	type key struct{ tier, name, url string }
	keyOf := func(tier, name, url string) key {
		if tier != "" {
			return key{tier: tier}
		}
		return key{name: name, url: url}
	}
	urls := make(map[key][]string, len(peers))
	for _, peer := range peers {
		if len(peer.URLs) > 0 {
			urls[keyOf(peer.Tier, peer.Name, peer.URLs[0])] = peer.URLs
		}
	}
	children := make([]Child, len(tree.Children))
	for i, child := range tree.Children {
		children[i] = Child{child, urls[keyOf(child.Tier, child.Name, child.URL)]}
	}
	tree.URL, tree.Children = c.server.config.URL, nil
	return tree, children, err
}

// Gather sends a request to all the children at once, and returns their answers in the same order.
// It waits no longer than limit, or than the daemon above will. Unreachable children are not asked.
func Gather[R any](c *Call, children []Child, limit time.Duration, request Request) []Answer[R] {
	ctx, cancel := c.budget(limit)
	defer cancel()
	answers := make([]Answer[R], len(children))
	var group errgroup.Group
	group.SetLimit(maxFanOut)
	for i, child := range children {
		answer := &answers[i]
		answer.Child = child
		if child.State == tier.Unreachable {
			answer.Err = child.silent(errors.New(cmp.Or(child.Message, "it has gone silent")))
			continue
		}
		group.Go(func() error {
			select {
			case c.server.fanOut <- struct{}{}:
				answer.Reply, answer.Err = fetch[R](ctx, c.server, child, request)
				<-c.server.fanOut
			case <-ctx.Done():
				answer.Err = child.silent(ctx.Err())
			}
			return nil
		})
	}
	_ = group.Wait() // Each error is in its answer.
	return answers
}

func (c *Call) budget(limit time.Duration) (context.Context, context.CancelFunc) {
	if given, err := time.ParseDuration(c.r.Header.Get(budgetHeader)); err == nil {
		limit = min(limit, given*85/100)
	}
	return context.WithTimeout(c.Context, limit)
}

// pass has one child answer in this daemon's stead.
func pass[R any](c *Call, child Child, request Request) (R, error) {
	ctx, cancel := c.budget(c.server.config.Patience)
	defer cancel()
	return fetch[R](ctx, c.server, child, request)
}

func fetch[R any](ctx context.Context, s *Server, child Child, request Request) (reply R, err error) {
	deadline, _ := ctx.Deadline()
	response, err := s.send(ctx, child, request, deadline)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNoContent {
		return reply, nil
	}
	if err := json.UnmarshalRead(io.LimitReader(response.Body, maxReplyBytes), &reply, lenient); err != nil {
		return reply, child.silent(err)
	}
	return reply, nil
}

// send returns a child's reply if that is 2xx, and otherwise a *Problem. It goes on to the child's
// next replica only if that cannot make a change twice. The deadline is told to the child.
func (s *Server) send(ctx context.Context, child Child, request Request, deadline time.Time) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		var err error
		if body, err = json.Marshal(request.Body, lenient); err != nil {
			return nil, err
		}
	}
	token := s.config.Keys.Token()
	if s.config.TierToken != nil {
		token = s.config.TierToken(child.Tier)
	}
	failure := errors.New("its address is not known yet")
	for _, base := range child.urls {
		outgoing, err := http.NewRequestWithContext(ctx, request.Method, base+request.Path, bytes.NewReader(body))
		if err != nil {
			return nil, child.silent(err)
		}
		outgoing.URL.RawQuery = request.Query.Encode()
		maps.Copy(outgoing.Header, request.header)
		outgoing.Header.Set("Authorization", "Bearer "+token)
		outgoing.Header.Set(budgetHeader, time.Until(deadline).String())
		onBehalf(ctx, outgoing.Header)
		response, err := s.client.Do(outgoing)
		switch {
		case err == nil && response.StatusCode < http.StatusMultipleChoices:
			return response, nil
		case err == nil:
			return nil, child.refusal(response)
		case (request.Method != http.MethodGet || request.header != nil) && !neverSent(err):
			return nil, child.silent(err)
		}
		failure = err
	}
	return nil, child.silent(failure)
}

func neverSent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// cause is an HTTP client's error without the request, which the reader already knows.
func cause(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer in time")
	}
	return err
}

func (child Child) label() string { return cmp.Or(child.Name, child.Tier) }

func (child Child) silent(err error) *Problem {
	return problem(http.StatusServiceUnavailable, "%s is unreachable: %v", child.label(), cause(err))
}

// refusal closes the response, and returns its problem as one for our own caller.
func (child Child) refusal(response *http.Response) *Problem {
	defer response.Body.Close()
	var p Problem
	err := json.UnmarshalRead(io.LimitReader(response.Body, 64<<10), &p, lenient)
	switch {
	case err != nil || p.Status != response.StatusCode:
		return problem(http.StatusBadGateway, "%s answered %s", child.label(), response.Status)
	case p.Status == http.StatusUnauthorized:
		return problem(http.StatusBadGateway, "%s does not know the token of the daemon above it", child.label())
	case p.Status == http.StatusForbidden:
		p.Detail = child.label() + " refused the daemon above it: " + p.Detail + "; ask that tier directly"
	}
	return &p
}

// named returns the children of a name, reachable ones first.
func named(children []Child, name string) []Child {
	found := slices.DeleteFunc(slices.Clone(children), func(child Child) bool { return child.Name != name })
	slices.SortStableFunc(found, func(a, b Child) int { return cmp.Compare(a.silence(), b.silence()) })
	return found
}

func (child Child) silence() int {
	if child.State == tier.Unreachable {
		return 1
	}
	return 0
}
