package api

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const maxResizeNodes = 100_000

// pools answers for a daemon's own pool or, if that is nil, for those below it.
type pools struct{ own Loop[Pool] }

func (s *Server) addPool(own Loop[Pool]) {
	p, params := pools{own}, []Param{pathParam}
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/pool", Role: auth.Read, Params: params,
		ID: "getPool", Summary: "Show a branch's pool, or those below it",
	}, p.show)
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/pool/grow", Role: auth.Admin, Params: params,
		ID: "growPool", Summary: "Ask for more nodes",
	}, func(c *Call, resize *tier.Resize) (tier.Grant, error) { return p.resize(c, *resize, Pool.Grow) })
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/pool/shrink", Role: auth.Admin, Params: params,
		ID: "shrinkPool", Summary: "Give nodes back, once they are empty",
	}, func(c *Call, resize *tier.Resize) (tier.Grant, error) { return p.resize(c, *resize, Pool.Shrink) })
}

// towardBranch is toward, for a path that must name a branch.
func (c *Call) towardBranch() (*step, error) {
	next, err := c.toward(c.Text(pathParam))
	if next != nil && !next.child.MayHaveChildren() {
		return nil, invalid("path", "%s is a %s, and only a branch has a pool", next.child.Name, next.child.Kind)
	}
	return next, err
}

// branches returns the children that may have pools, in a stable order.
func (c *Call) branches() ([]Child, error) {
	_, children, err := c.Family()
	children = slices.DeleteFunc(children, func(child Child) bool { return !child.MayHaveChildren() })
	slices.SortFunc(children, func(a, b Child) int { return cmp.Or(cmp.Compare(a.Tier, b.Tier), cmp.Compare(a.Name, b.Name)) })
	return children, err
}

func (p pools) show(c *Call, _ *None) (tier.Pool, error) {
	next, err := c.towardBranch()
	switch {
	case err != nil:
		return tier.Pool{}, err
	case next != nil:
		pool, err := passOn[tier.Pool](c, next, nil)
		return c.server.fromHere(pool), err
	case p.own != nil:
		pool, err := Read(c, p.own, func(core Pool) (tier.Pool, error) { return core.Pool(), nil })
		pool.Path = c.server.config.Name
		return pool, err
	}
	return c.poolsBelow()
}

func (c *Call) poolsBelow() (pool tier.Pool, _ error) {
	if !c.server.isCoordinator() {
		pool.Path = c.server.config.Name
	}
	children, err := c.branches()
	for _, answer := range Gather[tier.Pool](c, children, c.server.config.Patience/4, Request{Method: http.MethodGet, Path: "/v1/pool"}) {
		below := answer.Reply
		if answer.Err != nil {
			below = tier.Pool{Path: answer.Child.label(), Error: answer.Err.Error()}
		}
		if below.Provider != "" || below.Error != "" || len(below.Children) > 0 {
			pool.Children = append(pool.Children, c.server.fromHere(below))
		}
	}
	return pool, err
}

// fromHere makes the paths of a child's pools start at this daemon.
func (s *Server) fromHere(pool tier.Pool) tier.Pool {
	if !s.isCoordinator() {
		pool.Path = s.config.Name + "/" + pool.Path
		for i, below := range pool.Children {
			pool.Children[i] = s.fromHere(below)
		}
	}
	return pool
}

func (p pools) resize(c *Call, resize tier.Resize, apply func(Pool, tier.Resize) tier.Grant) (tier.Grant, error) {
	if resize.Nodes < 1 || resize.Nodes > maxResizeNodes {
		return tier.Grant{}, invalid("nodes", "must be from 1 to %d", maxResizeNodes)
	}
	if resize.ID != "" {
		if err := task.CheckName("id", resize.ID); err != nil {
			return tier.Grant{}, err
		}
	}
	c.note(slog.Int("nodes", resize.Nodes))
	next, err := c.towardBranch()
	switch {
	case err != nil:
		return tier.Grant{}, err
	case next != nil:
		return passOn[tier.Grant](c, next, resize)
	case p.own != nil:
		var grant tier.Grant
		err := p.own.DoThen(c, func(core Pool) { grant = apply(core, resize) }, nil)
		return grant, err
	}
	return c.resizeBelow(resize)
}

// resizeBelow asks one child after another for what is still wanted. Each answers a repeated id as
// before, so the whole does too, provided that none is passed over: a child that gives no answer
// ends a request that has an id.
func (c *Call) resizeBelow(resize tier.Resize) (tier.Grant, error) {
	children, err := c.branches()
	if err != nil {
		return tier.Grant{}, err
	}
	var total tier.Grant
	var reasons []string
	for _, child := range children {
		rest := tier.Resize{ID: resize.ID, Nodes: resize.Nodes - total.Granted}
		grant, err := pass[tier.Grant](c, child, Request{Method: http.MethodPost, Path: c.route.Path, Body: rest})
		if p := problemOf(err); p != nil && p.Status >= http.StatusInternalServerError && resize.ID != "" {
			return total, problem(p.Status, "%s; %d nodes were granted so far: repeat the request with the same id, or give the path of one branch",
				p.Detail, total.Granted)
		}
		if err != nil {
			grant.Reason = err.Error()
		}
		if total.Granted += grant.Granted; total.Granted >= resize.Nodes {
			return total, nil
		}
		reasons = append(reasons, child.label()+": "+grant.Reason)
	}
	total.Reason = cmp.Or(strings.Join(reasons, "; "), "there is no pool.provider at or below "+c.server.config.Name)
	return total, nil
}
