package branch

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/pool"
	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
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

// ProviderCall is the effect of calling a method of the pool's provider.Provider. The caller must
// answer each, however it went, with Core.ProviderReturned, unless the core has been thrown away.
type ProviderCall struct {
	Method ProviderMethod
	// Machine has the name to start, or the machine to stop.
	Machine provider.Machine

	number tier.Number
}

// ProviderMethod names a method of provider.Provider.
type ProviderMethod int

// The methods.
const (
	ListMachines = ProviderMethod(pool.ListMachines)
	StartMachine = ProviderMethod(pool.StartMachine)
	StopMachine  = ProviderMethod(pool.StopMachine)
)

// Effect marks ProviderCall as an effect.
func (ProviderCall) Effect() {}

// ProviderReturned takes the outcome of a call: the one machine of a start, or those of a list.
func (c *Core) ProviderReturned(call ProviderCall, machines []provider.Machine, err error) {
	c.pool.Returned(pool.Call{Method: pool.Method(call.Method), Machine: call.Machine, Number: call.number}, machines, err)
}

// Pool describes the branch's own pool.
func (c *Core) Pool() tier.Pool { return c.pool.Describe() }

// Grow starts nodes, up to the pool's Max. Like any others, they go once they have been idle.
func (c *Core) Grow(r tier.Resize) tier.Grant { return c.pool.Grow(r) }

// Shrink gives nodes back, down to the pool's Min. Each is stopped once its tasks have ended.
func (c *Core) Shrink(r tier.Resize) tier.Grant { return c.pool.Shrink(r) }

func (c *Core) openPool(boot tier.Boot) (err error) {
	s := &c.settings
	host := pool.Host{Name: s.Name, Labels: s.Labels, LostAfter: s.LostAfter, Capabilities: s.Capabilities}
	c.pool, err = pool.Open(c.j, boot, pool.Settings(s.Pool), host, poolBranch{c}, c.children)
	return err
}

// poolBranch implements pool.Branch, whose methods the Core does not export.
type poolBranch struct{ c *Core }

func (b poolBranch) State() (tier.State, string)              { return b.c.ledger.State() }
func (b poolBranch) Drain() tier.Drain                        { return b.c.standing.Drain }
func (b poolBranch) Demand() []tier.Demand                    { return append(b.c.ledger.Demand(), b.c.growFor...) }
func (b poolBranch) Settled() bool                            { return b.c.settled() }
func (b poolBranch) Attempts(child string) int                { return len(b.c.held[child]) }
func (b poolBranch) Forget(child *downlink.Child, why string) { b.c.forget(child, why) }
func (b poolBranch) GrowthChanged()                           { b.c.profile = nil }

func (b poolBranch) HasFenced(child *downlink.Child) bool {
	return len(b.c.attemptsOf(child, (*attempt).Fenced)) > 0
}

func (poolBranch) Effect(call pool.Call) tier.Effect {
	return ProviderCall{Method: ProviderMethod(call.Method), Machine: call.Machine, number: call.Number}
}
