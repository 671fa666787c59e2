package autoscale

import (
	"cmp"
	"math"
	"slices"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// maxCount bounds a count, so that sums and products of counts cannot overflow.
const maxCount = math.MaxInt32

// bin is a run of nodes that have the same room, so packing costs the same for any count.
type bin struct {
	// node is whose room or growth this is. It is nil for the pool's booting and unstarted nodes.
	node   *Node
	nodes  int
	free   task.Resources
	shapes []task.Resources
	labels map[string]string
	// busy is whether it ran something before the packing began.
	busy bool
	// unstarted nodes are bought by the first task that is put on them.
	unstarted bool
}

// bins are filled in order.
type bins []bin

// joined returns the room that exists. Busy nodes come first, so that idle ones stay idle.
func (p *Pool) joined() bins {
	var first, idle, retiring bins
	for i := range p.Nodes {
		n := &p.Nodes[i]
		b := bin{node: n, nodes: 1, free: n.Free, shapes: n.Shapes, labels: n.Labels, busy: n.Busy}
		switch {
		case n.State == Fixed || (n.State == Active && n.Busy):
			first = append(first, b)
		case n.State == Active:
			idle = append(idle, b)
		case n.State == Retiring:
			retiring = append(retiring, b)
		}
	}
	return slices.Concat(first, idle, retiring)
}

// coming returns the room that is on its way, and then what could be bought: here first, then below.
func (p *Pool) coming() bins {
	booting := bins{{nodes: p.count(Booting), free: p.Node, labels: p.Labels}}
	unstarted := bins{{nodes: p.headroom(), free: p.Node, labels: p.Labels, unstarted: true}}
	for i := range p.Nodes {
		n := &p.Nodes[i]
		for _, g := range n.Growth {
			booting = append(booting, bin{node: n, nodes: g.Booting, free: g.Node, labels: g.Labels})
			unstarted = append(unstarted, bin{node: n, nodes: g.Nodes - g.Booting, free: g.Node, labels: g.Labels})
		}
	}
	return append(booting, unstarted...)
}

// holds returns how many tasks of a demand fit on one of the bin's nodes.
func (b bin) holds(d tier.Demand) int {
	for name, want := range d.Require {
		if value, has := b.labels[name]; !has || value != want {
			return 0
		}
	}
	// A busy node may have its fill of the group. If it has not, the task is about to be placed there.
	if (b.busy && d.MaxPerNode > 0) || (len(b.shapes) > 0 && !summary.AnyCovers(b.shapes, d.Needs)) {
		return 0
	}
	n := int64(maxCount)
	if d.MaxPerNode > 0 {
		n = min(n, int64(d.MaxPerNode))
	}
	limit := func(free, needs int64) {
		if needs > 0 {
			n = min(n, free/needs)
		}
	}
	limit(b.free.MilliCPU, d.Needs.MilliCPU)
	limit(b.free.Memory, d.Needs.Memory)
	for name, needs := range d.Needs.Named {
		limit(b.free.Named[name], needs)
	}
	return int(n)
}

// pack puts tasks on the first nodes that hold them, tells took of each run of nodes that it used,
// and returns how many tasks are left.
func (all *bins) pack(d tier.Demand, tasks int, took func(b bin, nodes, tasks int)) int {
	for i := 0; i < len(*all) && tasks > 0; i++ {
		b := (*all)[i]
		each := min(b.holds(d), tasks)
		if each <= 0 || b.nodes <= 0 {
			continue
		}
		filled := b
		filled.nodes, filled.unstarted = min(b.nodes, tasks/each), false
		filled.free = b.free.Minus(times(d.Needs, each))
		took(b, filled.nodes, filled.nodes*each)
		tasks -= filled.nodes * each
		if (*all)[i] = filled; filled.nodes < b.nodes {
			b.nodes -= filled.nodes
			*all = slices.Insert(*all, i+1, b)
		}
	}
	return tasks
}

func times(r task.Resources, n int) task.Resources {
	out := task.Resources{MilliCPU: r.MilliCPU * int64(n), Memory: r.Memory * int64(n)}
	if len(r.Named) > 0 {
		out.Named = make(map[string]int64, len(r.Named))
		for name, units := range r.Named {
			out.Named[name] = units * int64(n)
		}
	}
	return out
}

// largestFirst returns the demand that asks for nodes, with what is hardest to place first.
func largestFirst(demand []tier.Demand, node task.Resources) []tier.Demand {
	var sorted []tier.Demand
	for _, d := range demand {
		if d.Count = min(d.Count, maxCount); d.Grow && d.Count > 0 {
			sorted = append(sorted, d)
		}
	}
	slices.SortStableFunc(sorted, func(a, b tier.Demand) int {
		return cmp.Or(
			cmp.Compare(len(b.Require), len(a.Require)),
			cmp.Compare(share(b.Needs, node), share(a.Needs, node)),
			cmp.Compare(b.Needs.MilliCPU, a.Needs.MilliCPU),
			cmp.Compare(b.Needs.Memory, a.Needs.Memory),
		)
	})
	return sorted
}

// share returns the largest part of any of a node's resources that needs takes.
func share(needs, node task.Resources) float64 {
	part := func(needs, has int64) float64 { return float64(needs) / float64(max(has, 1)) }
	largest := max(part(needs.MilliCPU, node.MilliCPU), part(needs.Memory, node.Memory))
	for name, units := range needs.Named {
		largest = max(largest, part(units, node.Named[name]))
	}
	return largest
}
