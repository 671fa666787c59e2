package branch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	poolKey       = "pool/state"
	machinePrefix = "pool/machine/"
	grantPrefix   = "pool/grant/"
	// tendEvery keeps the pool, whose cost follows its size, out of most of a busy branch's turns.
	tendEvery = 100 * time.Millisecond
)

// PoolSettings says how a branch gets nodes. With no Provider it starts none.
type PoolSettings struct {
	// Provider is only a name: whoever drives the core carries out each ProviderCall.
	Provider               string
	Min, Max               int
	IdleAfter, BootTimeout time.Duration
	// Node is what a new node brings. A CPU or memory of zero is learnt from the nodes that join.
	Node task.Resources
	// Labels are a new node's own.
	Labels map[string]string
}

// poolRecord is what is stored of the pool as a whole.
type poolRecord struct {
	// Tags begin the names of the pool's machines. The last is in use; any before it are from before
	// the branch was restored from a backup. Named counts the names that were given out.
	Tags  []string `json:"tags"`
	Named uint64   `json:"named,omitempty"`
	// Owed counts the nodes that Grow has granted, and that are yet to be started.
	Owed int `json:"owed,omitempty"`
	// Failures counts the rounds of starts that have failed since a node last joined, and Failure
	// says how. Machines up to the number FailedThrough belong to a round that has been counted.
	Failures      int    `json:"failures,omitempty"`
	Failure       string `json:"failure,omitempty"`
	FailedThrough uint64 `json:"failed_through,omitempty"`
	Sample        *kind  `json:"sample,omitempty"`
}

// pool is the branch's machines, and what it has asked of its provider and its children's pools.
type pool struct {
	poolRecord
	// machines is oldest first. Gone has those that were stopped a short while ago.
	machines, gone []*machine
	grants         grants
	listing        listing
	calls          uint64
	nextTend       time.Time
	// retryAt is when the next machine may be started, after a failure.
	retryAt  time.Time
	shortage shortage
	// unclaimed is whether a child names a machine that the pool does not know by that name.
	unclaimed bool
	// passing is whether any child has been given demand.
	passing bool
	waiting int
	growth  tier.Growth
	filling fillOrder
}

func (c *Core) hasPool() bool { return c.settings.Pool.Provider != "" }

func (c *Core) openPool(boot tier.Boot) error {
	p := &c.pool
	err := cmp.Or(
		journal.Load(boot, poolKey, &p.poolRecord),
		p.grants.load(boot),
		journal.Each(boot, machinePrefix, func(_ string, m *machine) {
			// A new leader restarts every timer: no node could join while there was none.
			if m.entered = c.j.Now; m.State == machineGone {
				p.gone = append(p.gone, m)
			} else {
				p.machines = append(p.machines, m)
			}
		}),
	)
	if err != nil {
		return err
	}
	if !c.hasPool() {
		if len(p.machines) > 0 {
			c.j.Warn("pool.provider is not set, so the pool's %d machines will not be stopped; set it again, with pool.max=0, to give them back", len(p.machines))
		}
		p.machines, p.gone = nil, nil
		return nil
	}
	slices.SortStableFunc(p.machines, func(a, b *machine) int { return cmp.Compare(a.Number, b.Number) })
	if len(p.Tags) == 0 || c.j.Fresh {
		p.Tags = append(p.Tags, tagOf(c.settings.Name, c.j.ID))
		c.savePool()
	}
	p.retryAt = c.j.Now.Add(backoff(p.Failures))
	p.filling = fillOrder{}
	c.settings.Rules = append(slices.Clip(c.settings.Rules), p.filling)
	c.findChildren()
	c.orderFilling()
	c.showGrowth()
	return nil
}

func (c *Core) savePool() { c.j.Put(poolKey, &c.pool.poolRecord) }

// tagOf returns a prefix that no other pool's machines have, and that suits a host name.
func tagOf(name, id string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	name = strings.Join(words, "-")
	name = cmp.Or(strings.TrimRight(name[:min(len(name), 20)], "-"), "pool")
	return fmt.Sprintf("%s-%08x-", name, uint32(summary.Hash(id, "pool")))
}

// tagIndex returns which of the pool's tags a name was made with, or -1 if it is a stranger's.
func (p *pool) tagIndex(name string) int {
	return slices.IndexFunc(p.Tags, func(tag string) bool { return strings.HasPrefix(name, tag) })
}

// tendPool does whatever is due for the branch's own pool and those below it. While demand is being
// passed down that is every turn, so that a child gets an offer and the lower demand together.
func (c *Core) tendPool() {
	demand := slices.DeleteFunc(c.Demand(), func(d tier.Demand) bool { return !d.Grow })
	p := &c.pool
	if !p.passing && ((!c.hasPool() && len(demand) == 0) || !c.j.Due(p.nextTend)) {
		return
	}
	p.nextTend = c.j.Now.Add(tendEvery)
	c.findChildren()
	for _, m := range p.machines {
		c.review(m)
	}
	// Until the children have reported, their room would be bought a second time.
	if c.settled() {
		c.scale(demand)
	}
	if c.hasPool() {
		c.callProvider()
		c.buryStopped()
		c.orderFilling()
		c.showGrowth()
	}
}

// machineOf returns the machine that a child says it runs on, if any. One that lacks tier.machine
// but bears a machine's name counts too, or it would be given work and then stopped as never joined.
func (p *pool) machineOf(peer *tier.Peer) string {
	if peer.Machine == "" && p.tagIndex(peer.Name) >= 0 {
		return peer.Name
	}
	return peer.Machine
}

// admitMachine refuses a node whose machine is being stopped: it would take work and die with it.
func (c *Core) admitMachine(peer tier.Peer) error {
	p := &c.pool
	if peer.Machine = p.machineOf(&peer); peer.Machine == "" || !c.hasPool() {
		return nil
	}
	is := func(m *machine) bool { return m.is(peer.Machine) }
	if i := slices.IndexFunc(p.machines, func(m *machine) bool { return is(m) && m.State != tier.MachineStopping }); i >= 0 {
		if other := p.machines[i].child; other != nil && other.Peer.ID != peer.ID && other.Reachable() {
			return fmt.Errorf("%w: %s is already the node of the machine %s; check tier.machine", task.ErrConflict, other.Peer.Name, peer.Machine)
		}
		return nil
	}
	if slices.ContainsFunc(p.machines, is) || slices.ContainsFunc(p.gone, is) || p.tagIndex(peer.Machine) == len(p.Tags)-1 {
		return fmt.Errorf("%w: the pool of %s has given back the machine %s", task.ErrConflict, c.settings.Name, peer.Machine)
	}
	return nil
}

// findChildren pairs machines with their nodes. A node may join before the provider has said what
// its machine's ID is, and a machine that lost its disk comes back as another child.
func (c *Core) findChildren() {
	byMachine := make(map[string]*downlink.Child, len(c.pool.machines))
	for _, child := range c.children.All() {
		if name := c.pool.machineOf(&child.Peer); name != "" && (byMachine[name] == nil || child.Reachable()) {
			byMachine[name] = child
		}
	}
	for _, m := range c.pool.machines {
		m.child = c.children.Child(m.Child)
		if m.child != nil && m.child.Peer.Machine != "" && !m.is(m.child.Peer.Machine) {
			// Its data directory has gone on to serve another machine.
			m.child = nil
		}
		found := cmp.Or(byMachine[m.Name], byMachine[m.ID])
		if found != nil && found != m.child && (m.child == nil || found.Reachable()) {
			c.pair(m, found)
		}
		delete(byMachine, m.Name)
		delete(byMachine, m.ID)
		c.instruct(m)
	}
	c.pool.unclaimed = len(byMachine) > 0
}

// Pool describes the branch's own pool.
func (c *Core) Pool() tier.Pool {
	s, p := &c.settings.Pool, &c.pool
	view := tier.Pool{Path: c.settings.Name, Machines: []tier.Machine{}}
	if !c.hasPool() {
		return view
	}
	view.Provider, view.Min, view.Max, view.Node, view.Demand = s.Provider, s.Min, s.Max, c.newNode().Node, p.waiting
	stopFailure := ""
	for _, m := range p.machines {
		view.Machines = append(view.Machines, tier.Machine{Name: m.Name, ID: m.ID, State: m.State, Since: m.Since})
		stopFailure = cmp.Or(stopFailure, m.failure)
	}
	view.Error = strings.Join(slices.DeleteFunc([]string{p.Failure, stopFailure, p.listing.failure}, func(s string) bool { return s == "" }), "; ")
	return view
}
