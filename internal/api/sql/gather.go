package sql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/tier"
)

// silence is a tier that did not answer.
type silence struct {
	Path string `json:"path"`
	// URL tells a tier from a former one of its name.
	URL   string `json:"url,omitempty"`
	Cause string `json:"cause"`
}

func warnings(silent []silence) []string {
	lines := []string{}
	for _, s := range silent {
		lines = append(lines, fmt.Sprintf("%s did not answer, so what is at or below it may be missing or stale: %s", s.Path, s.Cause))
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// gather is subtree for the daemon that runs the query, which waits for no tier twice.
func (r *run) gather(ctx context.Context, self tier.Tree, children []api.Child, q *request) (*part, error) {
	q.Skip = r.silent
	p, err := r.subtree(ctx, r.tree, self, children, q)
	if err != nil {
		return nil, err
	}
	for _, s := range p.Silent {
		if !slices.Contains(q.Skip, s) {
			r.silent = append(r.silent, s)
		}
	}
	return p, nil
}

// subtree returns all that a request wants of this daemon and those below, but for its own attempts.
func (d Daemon) subtree(ctx context.Context, t tree, self tier.Tree, children []api.Child, q *request) (*part, error) {
	p, down := &part{Name: self.Name, Usage: map[string]runner.Usage{}}, *q
	if self.Kind != tier.Coordinator {
		self.Labels = summary.Inherit(q.Labels, self.Labels)
		down.Above, down.Labels = q.Above+self.Name+"/", self.Labels
		p.list(q, self)
	}
	if q.Usage && d.Usage != nil && q.Scan.Admits("node", self.Name) {
		maps.Copy(p.Usage, d.Usage(ctx))
	}
	var asked []api.Child
	for _, child := range children {
		path := down.Above + child.Name
		skipped := slices.IndexFunc(q.Skip, func(s silence) bool { return s.Path == path && s.URL == child.URL })
		switch {
		case !down.concerns(child):
		case strings.Count(path, "/") >= tier.MaxDepth:
			p.miss(&down, child, "the tree is too deep here, or has a cycle; check tier.parent")
		case skipped >= 0:
			p.miss(&down, child, q.Skip[skipped].Cause)
		case child.State != tier.Unreachable && !down.needsWordFrom(child):
			p.list(&down, child.Tree)
		default:
			asked = append(asked, child)
		}
	}
	for _, answer := range t.ask(asked, &down) {
		if err := p.take(&down, answer); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// concerns reports whether anything that is wanted may be at or below a child.
func (q *request) concerns(child api.Child) bool {
	switch path := q.Above + child.Name; {
	case q.Rows == none && !q.Usage:
		return false
	case child.Tier != "" && !q.Scan.Admits("tier", child.Tier):
		return false
	case child.Kind == "":
		// A tier that has never answered may have any name.
		return true
	case child.MayHaveChildren():
		return q.Scan.Admits("path", path) || q.Scan.AdmitsPrefix("path", path+"/")
	default:
		return q.Scan.Admits("path", path) && q.Scan.Admits("node", child.Name)
	}
}

// needsWordFrom reports whether a child knows more of what is wanted than its parent does.
func (q *request) needsWordFrom(child api.Child) bool {
	return child.MayHaveChildren() || (q.Rows != nodes && q.Rows != tiers) || q.Scan.Reads("load", "labels")
}

// take adds a child's answer. A limit that was passed below ends the query; any other failure is silence.
func (p *part) take(q *request, answer api.Answer[*part]) error {
	child, reply := answer.Child, answer.Reply
	problem, _ := errors.AsType[*api.Problem](answer.Err)
	switch {
	case problem != nil && problem.Status == http.StatusUnprocessableEntity && problem.Field == "query":
		return engine.Refusal(strings.TrimPrefix(problem.Detail, "query: "))
	case answer.Err != nil:
		p.miss(q, child, strings.TrimPrefix(answer.Err.Error(), child.Name+" is unreachable: "))
	case reply == nil || reply.Name != child.Name:
		p.miss(q, child, "another daemon now answers at its address")
	default:
		for i := range reply.Masters {
			reply.Masters[i].Tier = child.Tier
		}
		p.Attempts, p.Masters = append(p.Attempts, reply.Attempts...), append(p.Masters, reply.Masters...)
		p.Silent = append(p.Silent, reply.Silent...)
		maps.Copy(p.Usage, reply.Usage)
	}
	return tooMany(p.Attempts)
}

// miss notes a silent child, and lists it as it was last heard of.
func (p *part) miss(q *request, child api.Child, cause string) {
	p.Silent = append(p.Silent, silence{Path: q.Above + child.Name, URL: child.URL, Cause: cause})
	known := child.Tree
	known.State, known.Message, known.Labels = tier.Unreachable, cause, summary.Inherit(q.Labels, known.Labels)
	p.list(q, known)
}
