package pool

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/tasktier/tasktier/autoscale"
	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/tier"
)

// shortFor is how long a shortage must last before it buys anything. Demand and room come from
// opposite sides, so for a moment one task can show as both waiting and running.
const shortFor = 250 * time.Millisecond

// shortage is the fewest nodes that every plan since a moment has asked for.
type shortage struct {
	since time.Time
	nodes int
}

// scale carries out the plan for the demand.
func (p *Pool) scale(demand []tier.Demand) {
	if state, _ := p.branch.State(); state != tier.Active {
		demand = nil
	}
	if p.Exists() {
		p.dismiss(p.serving() - p.settings.Max)
		p.startOwed()
	}
	plan := autoscale.Decide(p.describePool(demand), demand)
	p.waiting = plan.Waiting
	p.passDemand(plan.Pass)
	if len(plan.Keep)+len(plan.Retire) > 0 {
		byName := map[string]*machine{}
		for _, m := range p.machines {
			byName[m.Name] = m
		}
		for _, name := range plan.Keep {
			p.keep(byName[name])
		}
		for _, name := range plan.Retire {
			p.retire(byName[name], false)
		}
	}
	p.finishDrains()
	p.buy(plan.Start)
}

func (p *Pool) buy(nodes int) {
	s := &p.shortage
	if nodes == 0 || s.nodes == 0 {
		*s = shortage{p.j.Now, nodes}
	}
	if s.nodes = min(s.nodes, nodes); s.nodes == 0 || !p.j.Wake.Await(s.since.Add(shortFor)) {
		return
	}
	if n := min(s.nodes, p.mayStart()); n > 0 {
		for range n {
			p.addMachine(false)
		}
		*s = shortage{}
		// The shortage may have grown meanwhile.
		p.j.Wake.SetBy(p.nextTend)
	}
}

// mayStart returns how many machines may be started now.
func (p *Pool) mayStart() int {
	room := max(p.settings.Max-len(p.machines), 0)
	switch {
	case !p.j.Wake.Await(p.retryAt):
		return 0
	case p.Failures < brokenAfter:
		return room
	case p.count(tier.MachineBooting) > 0:
		return 0
	}
	return min(room, 1)
}

func (p *Pool) count(state tier.MachineState) (n int) {
	for _, m := range p.machines {
		if m.State == state {
			n++
		}
	}
	return n
}

// describePool puts the machines and the other children in the terms of package autoscale.
func (p *Pool) describePool(demand []tier.Demand) autoscale.Pool {
	var described autoscale.Pool
	if s := &p.settings; p.Exists() {
		next := p.newNode()
		described = autoscale.Pool{
			Min: s.Min, Max: s.Max, IdleAfter: s.IdleAfter, Node: orPlenty(next.Node), Labels: summary.Inherit(p.host.Labels, next.Labels),
		}
	}
	described.Nodes = make([]autoscale.Node, len(p.machines))
	for i, m := range p.machines {
		described.Nodes[i] = p.describeMachine(m, demand)
	}
	if len(demand) == 0 {
		return described
	}
	owned := make(map[*downlink.Child]bool, len(p.machines))
	for _, m := range p.machines {
		owned[m.child] = true
	}
	for _, child := range p.children.All() {
		if owned[child] {
			continue
		}
		room := &child.View.Room
		node := autoscale.Node{Name: child.Peer.ID, Free: room.Free, Shapes: room.Shapes, Labels: p.labelsOf(child, demand), Busy: room.Attempts > 0}
		for _, g := range growthOf(child) {
			g.Labels = summary.Inherit(p.host.Labels, g.Labels)
			node.Growth = append(node.Growth, g)
		}
		described.Nodes = append(described.Nodes, node)
	}
	return described
}

func (p *Pool) describeMachine(m *machine, demand []tier.Demand) autoscale.Node {
	node := autoscale.Node{Name: m.Name, State: autoscale.Leaving}
	switch {
	case m.State == tier.MachineBooting:
		node.State = autoscale.Booting
		return node
	case m.serves():
		node.State = autoscale.Active
	case m.State == tier.MachineDraining && !m.ForGood && !m.child.Silent:
		node.State = autoscale.Retiring
	default:
		return node
	}
	view := &m.child.View
	node.Free, node.Labels, node.Busy = view.Room.Free, p.labelsOf(m.child, demand), m.idleSince.IsZero()
	// A node that is out of reach for a moment, or has yet to hear that it is kept, shows no room.
	if node.State == autoscale.Retiring || !m.reachable() || p.reopening(m) {
		node.Free = view.Profile.Total.Minus(view.Room.Used)
	}
	if !node.Busy {
		node.Idle = p.j.Now.Sub(m.idleSince)
		p.j.Wake.Await(m.idleSince.Add(p.settings.IdleAfter))
	}
	return node
}

// labelsOf returns those of the required labels that every node at or below a child has.
func (p *Pool) labelsOf(child *downlink.Child, demand []tier.Demand) map[string]string {
	var labels map[string]string
	for _, d := range demand {
		for name, want := range d.Require {
			own, inherited := p.host.Labels[name]
			if has := child.View.Profile; has.Labels[name+"="+want] >= max(has.Nodes, 1) || (inherited && own == want) {
				labels = summary.Inherit(labels, map[string]string{name: want})
			}
		}
	}
	return labels
}

// growthOf returns what a child's pools can add. One that is changing leaders is out of reach for a
// moment, while its machines boot on: moving its demand to a sibling would buy them twice.
func growthOf(child *downlink.Child) []tier.Growth {
	if child.Silent {
		return nil
	}
	return child.View.Profile.Growth
}

// passDemand gives each child its share, by id.
func (p *Pool) passDemand(shares map[string][]tier.Demand) {
	if !p.passing && len(shares) == 0 {
		return
	}
	p.passing = len(shares) > 0
	for _, child := range p.children.All() {
		standing := child.Standing()
		standing.Demand = shares[child.Peer.ID]
		for i := range standing.Demand {
			// A share is for the child's pools, not a claim on its room. The child does not know which
			// labels it inherits.
			d := &standing.Demand[i]
			d.Ready, d.Require = false, maps.Clone(d.Require)
			maps.DeleteFunc(d.Require, func(name, want string) bool {
				own, inherited := p.host.Labels[name]
				return inherited && own == want
			})
		}
		child.Stand(standing)
	}
}

// showGrowth works out what the pool promises to coordinators, who wait for it.
func (p *Pool) showGrowth() {
	next := p.newNode()
	booting, more := p.count(tier.MachineBooting), p.settings.Max
	for _, m := range p.machines {
		if !p.soonRoom(m) {
			more--
		}
	}
	if p.Failures >= brokenAfter {
		if more = min(more, 1); booting > 0 || !p.j.Wake.Await(p.retryAt) {
			more = 0
		}
	}
	growth := tier.Growth{Node: orPlenty(next.Node), Labels: next.Labels, Nodes: booting + max(more, 0), Booting: booting}
	growth.Capabilities = slices.DeleteFunc(slices.Clone(p.host.Capabilities), func(c tier.Capability) bool {
		return slices.Contains(next.Lacks, c) || (c == summary.NoImages && !next.NoImages)
	})
	if !reflect.DeepEqual(p.growth, growth) {
		p.growth = growth
		p.branch.GrowthChanged()
	}
}

// soonRoom reports whether a machine that shows no room will in a moment, or will free its place in
// the pool for one that does.
func (p *Pool) soonRoom(m *machine) bool {
	switch m.State {
	case tier.MachineDraining:
		return m.child != nil && !m.child.Silent && (!m.ForGood || m.attempts() == 0)
	case tier.MachineStopping:
		return m.failures < brokenAfter
	}
	return p.reopening(m)
}

// AddGrowth counts into the branch's profile its own pool, and those of children that are out of
// reach for a moment.
func (p *Pool) AddGrowth(into *tier.Profile) {
	if p.growth.Nodes > 0 {
		summary.AddGrowth(into, p.growth)
	}
	for _, child := range p.children.All() {
		if child.Reachable() {
			continue
		}
		for _, g := range growthOf(child) {
			summary.AddGrowth(into, g)
		}
	}
}
