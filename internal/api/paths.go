package api

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/tier"
)

var pathParam = TextParam("path", "A tier master at or below this daemon, such as prod/az-a/n1, or an end of its path that no other has, such as n1.")

// step is the way to a tier master below this daemon.
type step struct {
	child Child
	// path begins with the child's name.
	path string
}

// toward returns the way to the tier master that a path names, or nil if that is this one.
func (c *Call) toward(path string) (*step, error) {
	s := c.server
	path = strings.Trim(path, "/")
	if path == "" || (path == s.config.Name && !s.isCoordinator()) {
		return nil, nil
	}
	_, children, err := c.Family()
	if err != nil {
		return nil, err
	}
	if next := s.stepByFullPath(children, path); next != nil {
		return next, nil
	}
	return c.search(children, path)
}

// stepByFullPath finds the next step from the children's names alone, or returns nil.
func (s *Server) stepByFullPath(children []Child, path string) *step {
	if !s.isCoordinator() {
		below, ours := strings.CutPrefix(path, s.config.Name+"/")
		name, _, _ := strings.Cut(below, "/")
		if found := named(children, name); ours && len(found) > 0 {
			return &step{found[0], below}
		}
		return nil
	}
	name, _, _ := strings.Cut(path, "/")
	if found := named(children, name); len(found) == 1 {
		return &step{found[0], path}
	}
	// Two tiers may have one name, which by default is their host's. The settings tell them apart.
	if i := slices.IndexFunc(children, func(child Child) bool { return child.Tier == name }); i >= 0 {
		return &step{children[i], children[i].Name + path[len(name):]}
	}
	return nil
}

// search looks through the whole tree for the one tier master whose path ends as given.
func (c *Call) search(children []Child, end string) (*step, error) {
	var found []step
	var choices, silent []string
	// A coordinator may see one tier master through several tiers, and a wiped one shares its path.
	seen := map[string]bool{}
	var visit func(child Child, tree tier.Tree, path, full string)
	visit = func(child Child, tree tier.Tree, path, full string) {
		if strings.HasSuffix("/"+path, "/"+end) && !seen[tree.URL] && !seen[full] {
			seen[tree.URL], seen[full] = true, true
			found, choices = append(found, step{child, path}), append(choices, full)
		}
		if tree.State == tier.Unreachable && (Child{Tree: tree}).MayHaveChildren() {
			silent = append(silent, full)
		}
		for _, below := range tree.Children {
			visit(child, below, path+"/"+below.Name, full+"/"+below.Name)
		}
	}
	for i, tree := range c.subtrees(children, tier.MaxDepth) {
		full := c.server.config.Name + "/" + tree.Name
		if c.server.isCoordinator() {
			full = tree.Tier
		}
		visit(children[i], tree, tree.Name, full)
	}
	switch {
	case len(found) == 1:
		return &found[0], nil
	case len(found) > 1:
		return nil, invalid("path", "%q could be %s; give more of the path", end, either(choices[:min(len(choices), 10)]))
	case len(silent) > 0:
		return nil, problem(http.StatusNotFound, "there is no %q at or below %s, unless it is below %s, which is unreachable",
			clip(end), c.server.config.Name, either(silent[:min(len(silent), 10)])).about("path")
	}
	return nil, problem(http.StatusNotFound, "there is no %q at or below %s; see /v1/tree", clip(end), c.server.config.Name).about("path")
}

// passOn repeats the call, for the rest of the path, at the next tier master on the way.
func passOn[R any](c *Call, next *step, body any) (R, error) {
	query := c.r.URL.Query()
	query.Set(pathParam.name, next.path)
	return pass[R](c, next.child, Request{Method: c.route.Method, Path: c.route.Path, Query: query, Body: body})
}
