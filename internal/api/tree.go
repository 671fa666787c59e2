package api

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/tier"
)

var depthParam = numberParam("depth", "How many levels to show below this one; all by default.", 0)

func (s *Server) addTree() {
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/tree", Role: auth.Read, Params: []Param{depthParam},
		ID: "getTree", Summary: "Show the tiers at and below this daemon",
	}, func(c *Call, _ *None) (tier.Tree, error) {
		tree, children, err := c.Family()
		if depth := min(c.number(depthParam, tier.MaxDepth), tier.MaxDepth); err == nil && depth > 0 {
			tree.Children = c.subtrees(children, depth-1)
		}
		return tree, err
	})
}

// subtrees has each child describe itself and depth levels below. For one that does not answer, it
// gives what the core last heard.
func (c *Call) subtrees(children []Child, depth int) []tier.Tree {
	request := Request{Method: http.MethodGet, Path: "/v1/tree", Query: url.Values{"depth": {strconv.Itoa(depth)}}}
	trees := make([]tier.Tree, len(children))
	for i, answer := range Gather[tier.Tree](c, children, c.server.config.Patience/4, request) {
		known, told := answer.Child.Tree, answer.Reply
		switch {
		case known.State == tier.Unreachable:
			trees[i] = known
		case answer.Err != nil:
			known.State, known.Message = tier.Unreachable, answer.Err.Error()
			trees[i] = known
		case told.Name != known.Name:
			known.State, known.Message = tier.Unreachable, told.Name+" now answers at its address"
			trees[i] = known
		default:
			// A parent may have stopped placing on a child that does not know it yet.
			if told.State == tier.Active && known.State == tier.Draining {
				told.State, told.Message = known.State, known.Message
			}
			told.Tier = known.Tier
			trees[i] = told
		}
	}
	return trees
}
