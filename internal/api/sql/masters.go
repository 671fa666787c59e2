package sql

import (
	"context"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/tier"
)

// master is one tier master, without its children.
type master struct {
	tier.Tree
	Path   string `json:"path"`
	Parent string `json:"parent,omitempty"`
}

// list adds a tier master whose path begins with the request's Above, if it is wanted.
func (p *part) list(q *request, tree tier.Tree) {
	leaf := tree.Kind != tier.Branch && tree.Kind != ""
	if path := q.Above + tree.Name; (q.Rows == tiers || (q.Rows == nodes && leaf)) && q.Scan.Admits("path", path) {
		tree.Children, tree.Pool = nil, nil
		p.Masters = append(p.Masters, master{Tree: tree, Path: path, Parent: strings.TrimSuffix(q.Above, "/")})
	}
}

func (r *run) nodes(ctx context.Context, scan engine.Scan, add func(*master) error) error {
	return r.masters(ctx, &request{Rows: nodes, Scan: scan}, add)
}

func (r *run) tiers(ctx context.Context, scan engine.Scan, add func(*master) error) error {
	return r.masters(ctx, &request{Rows: tiers, Scan: scan}, add)
}

// masters yields each tier master once. A coordinator may reach one through several of its tiers,
// such as a cluster and a zone of it: then it has the longest of its paths.
func (r *run) masters(ctx context.Context, q *request, add func(*master) error) error {
	self, children, err := r.tree.Family()
	if err != nil {
		return err
	}
	p, err := r.gather(ctx, self, children, q)
	if err != nil {
		return err
	}
	type identity struct{ name, url string }
	longest := map[identity]*master{}
	for i := range p.Masters {
		m := &p.Masters[i]
		if first := longest[identity{m.Name, m.URL}]; first == nil || len(m.Path) > len(first.Path) || first.State == tier.Unreachable {
			longest[identity{m.Name, m.URL}] = m
		}
	}
	var distinct []*master
	for _, m := range longest {
		distinct = append(distinct, m)
	}
	slices.SortFunc(distinct, func(a, b *master) int { return strings.Compare(a.Path, b.Path) })
	for _, m := range distinct {
		if err := add(m); err != nil {
			return err
		}
	}
	return nil
}
