package branch

import (
	"maps"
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
func (c *Core) scale(demand []tier.Demand) {
	p := &c.pool
	if state, _ := c.State(); state != tier.Active {
		demand = nil
	}
	if c.hasPool() {
		c.dismiss(c.serving() - c.settings.Pool.Max)
		c.startOwed()
	}
	plan := autoscale.Decide(c.describePool(demand), demand)
	p.waiting = plan.Waiting
	c.passDemand(plan.Pass)
	if len(plan.Keep)+len(plan.Retire) > 0 {
		byName := map[string]*machine{}
		for _, m := range p.machines {
			byName[m.Name] = m
		}
		for _, name := range plan.Keep {
			c.keep(byName[name])
		}
		for _, name := range plan.Retire {
			c.retire(byName[name], false)
		}
	}
	c.finishDrains()
	c.buy(plan.Start)
}

func (c *Core) buy(nodes int) {
	s := &c.pool.shortage
	if nodes == 0 || s.nodes == 0 {
		*s = shortage{c.j.Now, nodes}
	}
	if s.nodes = min(s.nodes, nodes); s.nodes == 0 || !c.j.Due(s.since.Add(shortFor)) {
		return
	}
	if n := min(s.nodes, c.mayStart()); n > 0 {
		for range n {
			c.addMachine(false)
		}
		*s = shortage{}
		// The shortage may have grown meanwhile.
		c.j.WakeAt(c.pool.nextTend)
	}
}

// mayStart returns how many machines may be started now.
func (c *Core) mayStart() int {
	p := &c.pool
	room := max(c.settings.Pool.Max-len(p.machines), 0)
	switch {
	case !c.j.Due(p.retryAt):
		return 0
	case p.Failures < brokenAfter:
		return room
	case c.count(tier.MachineBooting) > 0:
		return 0
	}
	return min(room, 1)
}

func (c *Core) count(state tier.MachineState) (n int) {
	for _, m := range c.pool.machines {
		if m.State == state {
			n++
		}
	}
	return n
}

// describePool puts the machines and the other children in the terms of package autoscale.
func (c *Core) describePool(demand []tier.Demand) autoscale.Pool {
	var pool autoscale.Pool
	if s := &c.settings.Pool; c.hasPool() {
		next := c.newNode()
		pool = autoscale.Pool{
			Min: s.Min, Max: s.Max, IdleAfter: s.IdleAfter, Node: orPlenty(next.Node), Labels: summary.Inherit(c.settings.Labels, next.Labels),
		}
	}
	pool.Nodes = make([]autoscale.Node, len(c.pool.machines))
	for i, m := range c.pool.machines {
		pool.Nodes[i] = c.describeMachine(m, demand)
	}
	if len(demand) == 0 {
		return pool
	}
	owned := make(map[*downlink.Child]bool, len(c.pool.machines))
	for _, m := range c.pool.machines {
		owned[m.child] = true
	}
	for _, child := range c.children.All() {
		if owned[child] {
			continue
		}
		room := &child.View.Room
		node := autoscale.Node{Name: child.Peer.ID, Free: room.Free, Shapes: room.Shapes, Labels: c.labelsOf(child, demand), Busy: room.Attempts > 0}
		for _, g := range growthOf(child) {
			g.Labels = summary.Inherit(c.settings.Labels, g.Labels)
			node.Growth = append(node.Growth, g)
		}
		pool.Nodes = append(pool.Nodes, node)
	}
	return pool
}

func (c *Core) describeMachine(m *machine, demand []tier.Demand) autoscale.Node {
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
	node.Free, node.Labels, node.Busy = view.Room.Free, c.labelsOf(m.child, demand), m.idleSince.IsZero()
	// A node that is out of reach for a moment, or has yet to hear that it is kept, shows no room.
	if node.State == autoscale.Retiring || !m.reachable() || c.reopening(m) {
		node.Free = view.Profile.Total.Minus(view.Room.Used)
	}
	if !node.Busy {
		node.Idle = c.j.Now.Sub(m.idleSince)
		c.j.Due(m.idleSince.Add(c.settings.Pool.IdleAfter))
	}
	return node
}

// labelsOf returns those of the required labels that every node at or below a child has.
func (c *Core) labelsOf(child *downlink.Child, demand []tier.Demand) map[string]string {
	var labels map[string]string
	for _, d := range demand {
		for name, want := range d.Require {
			own, inherited := c.settings.Labels[name]
			if p := child.View.Profile; p.Labels[name+"="+want] >= max(p.Nodes, 1) || (inherited && own == want) {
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
func (c *Core) passDemand(shares map[string][]tier.Demand) {
	if !c.pool.passing && len(shares) == 0 {
		return
	}
	c.pool.passing = len(shares) > 0
	for _, child := range c.children.All() {
		standing := child.Standing()
		standing.Demand = shares[child.Peer.ID]
		for i := range standing.Demand {
			// A share is for the child's pools, not a claim on its room. The child does not know which
			// labels it inherits.
			d := &standing.Demand[i]
			d.Ready, d.Require = false, maps.Clone(d.Require)
			maps.DeleteFunc(d.Require, func(name, want string) bool {
				own, inherited := c.settings.Labels[name]
				return inherited && own == want
			})
		}
		child.Stand(standing)
	}
}

// showGrowth works out what the pool promises to coordinators, who wait for it.
func (c *Core) showGrowth() {
	p, next := &c.pool, c.newNode()
	booting, more := c.count(tier.MachineBooting), c.settings.Pool.Max
	for _, m := range p.machines {
		if !c.soonRoom(m) {
			more--
		}
	}
	if p.Failures >= brokenAfter {
		if more = min(more, 1); booting > 0 || !c.j.Due(p.retryAt) {
			more = 0
		}
	}
	growth := tier.Growth{Node: orPlenty(next.Node), Labels: next.Labels, Nodes: booting + max(more, 0), Booting: booting}
	if was := p.growth; was.Nodes != growth.Nodes || was.Booting != booting || !was.Node.Equal(growth.Node) || !maps.Equal(was.Labels, growth.Labels) {
		p.growth, c.profile = growth, nil
	}
}

// soonRoom reports whether a machine that shows no room will in a moment, or will free its place in
// the pool for one that does.
func (c *Core) soonRoom(m *machine) bool {
	switch m.State {
	case tier.MachineDraining:
		return m.child != nil && !m.child.Silent && (!m.ForGood || m.attempts() == 0)
	case tier.MachineStopping:
		return m.failures < brokenAfter
	}
	return c.reopening(m)
}

// addGrowth counts into the branch's profile its own pool, and those of children that are out of
// reach for a moment.
func (c *Core) addGrowth(p *tier.Profile) {
	if c.pool.growth.Nodes > 0 {
		summary.AddGrowth(p, c.pool.growth)
	}
	for _, child := range c.children.All() {
		if child.Reachable() {
			continue
		}
		for _, g := range growthOf(child) {
			summary.AddGrowth(p, g)
		}
	}
}
