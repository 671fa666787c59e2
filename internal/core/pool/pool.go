// Package pool owns the machines that a branch starts and stops, and the demand that it passes to the
// pools below it. It does no I/O: it asks for calls to a provider, and is told how they went.
package pool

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

// Settings says how a branch gets nodes. With no Provider it starts none.
type Settings struct {
	// Provider is only a name: whoever drives the core carries out each Call.
	Provider               string
	Min, Max               int
	IdleAfter, BootTimeout time.Duration
	// Node is what a new node brings. A CPU or memory of zero is learnt from the nodes that join.
	Node task.Resources
	// Labels are a new node's own.
	Labels map[string]string
}

// Host describes the branch that has the pool.
type Host struct {
	Name      string
	Labels    map[string]string
	LostAfter time.Duration
	// Capabilities is expected of new nodes too, until one has joined.
	Capabilities []tier.Capability
}

// Branch is what a pool asks of the branch that has it.
type Branch interface {
	State() (tier.State, string)
	// Drain is what every child is ordered.
	Drain() tier.Drain
	Demand() []tier.Demand
	// Settled reports whether the children have had time to report to this core.
	Settled() bool
	// Attempts counts the live attempts that the child with this id was given.
	Attempts(child string) int
	HasFenced(*downlink.Child) bool
	// Forget removes a child, and fails what it held.
	Forget(child *downlink.Child, why string)
	// GrowthChanged says that AddGrowth would now add something else.
	GrowthChanged()
	// Effect returns a call in the form in which whoever drives the core knows it.
	Effect(Call) tier.Effect
}

// record is what is stored of the pool as a whole.
type record struct {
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

// Pool is the branch's machines, and what it has asked of its provider and its children's pools.
type Pool struct {
	j        *journal.Journal
	settings Settings
	host     Host
	branch   Branch
	children *downlink.Set

	record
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
	line    []*downlink.Child
}

// Exists reports whether the branch has a provider. One that has none still passes demand down.
func (p *Pool) Exists() bool { return p.settings.Provider != "" }

// Open loads a branch's pool.
func Open(j *journal.Journal, boot tier.Boot, settings Settings, host Host, branch Branch, children *downlink.Set) (*Pool, error) {
	p := &Pool{j: j, settings: settings, host: host, branch: branch, children: children, filling: fillOrder{}}
	return p, p.load(boot)
}

func (p *Pool) load(boot tier.Boot) error {
	err := cmp.Or(
		journal.Load(boot, poolKey, &p.record),
		p.grants.load(boot),
		journal.Each(boot, machinePrefix, func(_ string, m *machine) {
			// A new leader restarts every timer: no node could join while there was none.
			if m.entered = p.j.Now; m.State == machineGone {
				p.gone = append(p.gone, m)
			} else {
				p.machines = append(p.machines, m)
			}
		}),
	)
	if err != nil {
		return err
	}
	if !p.Exists() {
		if len(p.machines) > 0 {
			p.j.Warn("pool.provider is not set, so the pool's %d machines will not be stopped; set it again, with pool.max=0, to give them back", len(p.machines))
		}
		p.machines, p.gone = nil, nil
		return nil
	}
	slices.SortStableFunc(p.machines, func(a, b *machine) int { return cmp.Compare(a.Number, b.Number) })
	if len(p.Tags) == 0 || p.j.Fresh {
		p.Tags = append(p.Tags, tagOf(p.host.Name, p.j.ID))
		p.save()
	}
	p.retryAt = p.j.Now.Add(backoff(p.Failures))
	p.findChildren()
	p.orderFilling()
	p.showGrowth()
	return nil
}

func (p *Pool) save() { p.j.Put(poolKey, &p.record) }

// tagOf returns a prefix that no other pool's machines have, and that suits a host name.
func tagOf(name, id string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	name = strings.Join(words, "-")
	name = cmp.Or(strings.TrimRight(name[:min(len(name), 20)], "-"), "pool")
	return fmt.Sprintf("%s-%08x-", name, uint32(summary.Hash(id, "pool")))
}

// tagIndex returns which of the pool's tags a name was made with, or -1 if it is a stranger's.
func (p *Pool) tagIndex(name string) int {
	return slices.IndexFunc(p.Tags, func(tag string) bool { return strings.HasPrefix(name, tag) })
}

// Tend does whatever is due for the branch's own pool and those below it. While demand is being
// passed down that is every turn, so that a child gets an offer and the lower demand together.
func (p *Pool) Tend() {
	demand := slices.DeleteFunc(p.branch.Demand(), func(d tier.Demand) bool { return !d.Grow })
	if !p.passing && ((!p.Exists() && len(demand) == 0) || !p.j.Wake.Await(p.nextTend)) {
		return
	}
	p.nextTend = p.j.Now.Add(tendEvery)
	p.findChildren()
	for _, m := range p.machines {
		p.review(m)
	}
	// Until the children have reported, their room would be bought a second time.
	if p.branch.Settled() {
		p.scale(demand)
	}
	if p.Exists() {
		p.callProvider()
		p.buryStopped()
		p.orderFilling()
		p.showGrowth()
	}
}

// machineOf returns the machine that a child says it runs on, if any. One that lacks tier.machine
// but bears a machine's name counts too, or it would be given work and then stopped as never joined.
func (p *Pool) machineOf(peer *tier.Peer) string {
	if peer.Machine == "" && p.tagIndex(peer.Name) >= 0 {
		return peer.Name
	}
	return peer.Machine
}

// Admit refuses a node whose machine is being stopped: it would take work and die with it.
func (p *Pool) Admit(peer tier.Peer) error {
	if peer.Machine = p.machineOf(&peer); peer.Machine == "" || !p.Exists() {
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
		return fmt.Errorf("%w: the pool of %s has given back the machine %s", task.ErrConflict, p.host.Name, peer.Machine)
	}
	return nil
}

// findChildren pairs machines with their nodes. A node may join before the provider has said what
// its machine's ID is, and a machine that lost its disk comes back as another child.
func (p *Pool) findChildren() {
	byMachine := make(map[string]*downlink.Child, len(p.machines))
	for _, child := range p.children.All() {
		if name := p.machineOf(&child.Peer); name != "" && (byMachine[name] == nil || child.Reachable()) {
			byMachine[name] = child
		}
	}
	for _, m := range p.machines {
		m.child = p.children.Child(m.Child)
		if m.child != nil && m.child.Peer.Machine != "" && !m.is(m.child.Peer.Machine) {
			// Its data directory has gone on to serve another machine.
			m.child = nil
		}
		found := cmp.Or(byMachine[m.Name], byMachine[m.ID])
		if found != nil && found != m.child && (m.child == nil || found.Reachable()) {
			p.pair(m, found)
		}
		delete(byMachine, m.Name)
		delete(byMachine, m.ID)
		p.instruct(m)
	}
	p.unclaimed = len(byMachine) > 0
}

// Describe returns the branch's own pool.
func (p *Pool) Describe() tier.Pool {
	s := &p.settings
	view := tier.Pool{Path: p.host.Name, Machines: []tier.Machine{}}
	if !p.Exists() {
		return view
	}
	view.Provider, view.Min, view.Max, view.Node, view.Demand = s.Provider, s.Min, s.Max, p.newNode().Node, p.waiting
	stopFailure := ""
	for _, m := range p.machines {
		view.Machines = append(view.Machines, tier.Machine{Name: m.Name, ID: m.ID, State: m.State, Since: m.Since})
		stopFailure = cmp.Or(stopFailure, m.failure)
	}
	view.Error = strings.Join(slices.DeleteFunc([]string{p.Failure, stopFailure, p.listing.failure}, func(s string) bool { return s == "" }), "; ")
	return view
}
