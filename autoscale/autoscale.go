// Package autoscale decides how a pool grows and shrinks. It packs the waiting demand onto free
// room, then booting nodes, then nodes that could be started; what it needed of the last is
// started, and what has long been empty and was not needed is retired.
//
// The calculation keeps no state and does no I/O. Demand is a level, so deciding again once a plan
// has been carried out starts nothing more.
package autoscale

import (
	"cmp"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// State is what a node is to its pool.
type State int

// The states. Every node that is not Fixed counts toward Pool.Max.
const (
	// Fixed is a node, or a whole subtree, that the pool did not start and never stops.
	Fixed State = iota
	// Booting will bring Pool.Node. Its other fields are not read.
	Booting
	// Active takes work.
	Active
	// Retiring was found idle and takes no work, but may still be kept.
	Retiring
	// Leaving will take no work again.
	Leaving
)

// Node is somewhere that tasks can run.
type Node struct {
	Name  string
	State State
	// Free is its room. If there are Shapes, a task must also fit one of them.
	Free   task.Resources
	Shapes []task.Resources
	Labels map[string]string
	// Busy is whether it runs anything. If not, Idle is for how long.
	Busy bool
	Idle time.Duration
	// Growth has the kinds of node that a Fixed subtree's own pools can add.
	Growth []tier.Growth
}

// Pool is a pool's limits and what it has. With a Max of zero it only passes demand on.
type Pool struct {
	Min, Max  int
	IdleAfter time.Duration
	// Node is what a new node brings, and Labels are its labels.
	Node   task.Resources
	Labels map[string]string
	// Nodes have names of their own, and should come in the same order each time.
	Nodes []Node
}

// Plan is what to do now.
type Plan struct {
	// Start is how many nodes to start.
	Start int
	// Retire names Active nodes to give back, and Keep names Retiring nodes to put back to work.
	Retire, Keep []string
	// Pass has, by name, the demand for each Fixed subtree that can grow. No task is in two shares.
	Pass map[string][]tier.Demand
	// Waiting counts the tasks that would fit a new node, and have room on none that has joined.
	Waiting int
}

// Decide returns the plan for a pool. Only demand with Grow set counts. It modifies nothing.
func Decide(pool Pool, demand []tier.Demand) Plan {
	var plan Plan
	used := map[*Node]bool{}
	if demand = largestFirst(demand, pool.Node); len(demand) > 0 {
		joined, coming := pool.joined(), pool.coming()
		for _, d := range demand {
			shares := map[*Node]int{}
			took := func(b bin, nodes, tasks int) {
				if b.unstarted {
					plan.Start += nodes
				} else if b.node != nil {
					used[b.node] = true
					shares[b.node] += tasks
				}
			}
			left := joined.pack(d, d.Count, took)
			if (bin{free: pool.Node, labels: pool.Labels}).holds(d) > 0 {
				plan.Waiting += left
			}
			coming.pack(d, left, took)
			plan.pass(d, shares)
		}
	}
	pool.keep(&plan, used)
	pool.retire(&plan, used)
	return plan
}

// pass gives a subtree the tasks that were put on its free room too, since it will do the same.
func (plan *Plan) pass(d tier.Demand, shares map[*Node]int) {
	for node, tasks := range shares {
		if len(node.Growth) == 0 {
			continue
		}
		if plan.Pass == nil {
			plan.Pass = map[string][]tier.Demand{}
		}
		d.Count = tasks
		plan.Pass[node.Name] = append(plan.Pass[node.Name], d)
	}
}

func (p *Pool) count(states ...State) (n int) {
	for i := range p.Nodes {
		if slices.Contains(states, p.Nodes[i].State) {
			n++
		}
	}
	return n
}

// headroom is how many nodes may be started now.
func (p *Pool) headroom() int { return max(p.Max-p.count(Booting, Active, Retiring, Leaving), 0) }

// keep takes back the retiring nodes that are needed, and makes up Min.
func (p *Pool) keep(plan *Plan, used map[*Node]bool) {
	short := p.Min - p.count(Booting, Active) - plan.Start
	for _, needed := range []bool{true, false} {
		for i := range p.Nodes {
			if n := &p.Nodes[i]; n.State == Retiring && used[n] == needed && (needed || short > 0) {
				plan.Keep = append(plan.Keep, n.Name)
				short--
			}
		}
	}
	plan.Start = min(plan.Start+max(short, 0), p.headroom())
}

// retire gives back idle nodes, the longest idle first. A booting node may never join, so it does
// not stand in for one of Min.
func (p *Pool) retire(plan *Plan, used map[*Node]bool) {
	var idle []*Node
	for i := range p.Nodes {
		if n := &p.Nodes[i]; n.State == Active && !n.Busy && n.Idle >= p.IdleAfter && !used[n] {
			idle = append(idle, n)
		}
	}
	slices.SortStableFunc(idle, func(a, b *Node) int { return cmp.Compare(b.Idle, a.Idle) })
	spare := max(p.count(Active)+len(plan.Keep)-p.Min, 0)
	for _, n := range idle[:min(spare, len(idle))] {
		plan.Retire = append(plan.Retire, n.Name)
	}
}
