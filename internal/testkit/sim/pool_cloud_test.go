package sim_test

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
)

const (
	bootTime  = 2 * time.Minute
	idleTime  = 10 * time.Minute
	nodeCores = 4
)

// cloud is a branch with a pool, and its provider. It holds the pool to the rules of stopping.
type cloud struct {
	w        *sim.World
	zone     *sim.Daemon
	settings *branch.PoolSettings
	// failure is the chance that a call fails, and half of those that do take effect all the same.
	// dud is the chance that a machine never boots, or that a stop is said to work and does nothing.
	failure, dud float64
	// slowest is how long a call may take.
	slowest, boot time.Duration
	// starts counts the calls to start.
	starts int
	// byID makes nodes join under their machine's ID, as on AWS.
	byID bool
	// instances has every machine that was ever started.
	instances []*instance
}

type instance struct {
	provider.Machine
	node         *sim.Daemon
	began, ended time.Duration
	gone         bool
}

func newCloud(w *sim.World, name string, parent *sim.Daemon, tune func(*branch.PoolSettings)) *cloud {
	c := &cloud{w: w, slowest: 200 * time.Millisecond, boot: bootTime}
	c.zone = w.Branch(sim.Master{Name: name, Parent: parent, Tune: func(s *branch.Settings) {
		s.Pool = branch.PoolSettings{Provider: "sim", Max: 200, IdleAfter: idleTime, BootTimeout: 5 * time.Minute, Node: sim.Cores(nodeCores)}
		if c.settings = &s.Pool; tune != nil {
			tune(c.settings)
		}
	}})
	c.zone.Carry = func(effect tier.Effect) {
		if call, is := effect.(branch.ProviderCall); is {
			w.After(w.Between(0, c.slowest), func() { c.answer(call) })
		}
	}
	return c
}

// grower adds a coordinator whose tasks ask for growth, and then take these steps.
func grower(w *sim.World, name string, at *sim.Daemon, then routes.Step) *sim.Daemon {
	route := routes.New(routes.Default, at.Peer.Name)
	route.WhenFull = []routes.Step{routes.Grow, then}
	return w.Coordinator(name, []routes.Route{route}, at)
}

func (c *cloud) answer(call branch.ProviderCall) {
	var machines []provider.Machine
	var err error
	if call.Method == branch.StartMachine {
		c.starts++
	}
	if c.w.Chance(c.failure) {
		err = errors.New("the cloud is down")
	}
	switch {
	case err != nil && (c.failure == 1 || c.w.Chance(0.5)):
	case call.Method == branch.StartMachine:
		machines = append(machines, c.start(call.Machine.Name))
	case call.Method == branch.StopMachine && c.w.Chance(c.dud):
		c.w.Tell("the stop of %s does nothing", call.Machine.Name)
	case call.Method == branch.StopMachine:
		c.stop(call.Machine.Name)
	default:
		for _, i := range c.live() {
			machines = append(machines, i.Machine)
		}
	}
	if err != nil {
		machines = nil
	}
	c.w.After(c.w.Between(0, c.slowest), func() {
		sim.Do(c.zone, func(core *branch.Core) { core.ProviderReturned(call, machines, err) }, nil)
	})
}

func (c *cloud) live() []*instance {
	return slices.DeleteFunc(slices.Clone(c.instances), func(i *instance) bool { return i.gone })
}

func (c *cloud) find(name string) *instance {
	if at := slices.IndexFunc(c.instances, func(i *instance) bool { return i.Name == name }); at >= 0 {
		return c.instances[at]
	}
	return nil
}

func (c *cloud) start(name string) provider.Machine {
	if known := c.find(name); known != nil {
		return known.Machine
	}
	c.w.Tell("%s is started", name)
	i := &instance{Machine: provider.Machine{Name: name, ID: "i-" + name}, began: c.w.Now}
	c.instances = append(c.instances, i)
	if c.w.Chance(c.dud) {
		return i.Machine
	}
	c.w.After(c.boot, func() {
		if i.gone {
			return
		}
		i.node = c.w.Node(sim.Master{Name: "host-" + name, Parent: c.zone, Capacity: sim.Cores(nodeCores)})
		if i.node.Peer.Machine = name; c.byID {
			i.node.Peer.Machine = i.ID
		}
	})
	return i.Machine
}

func (c *cloud) stop(name string) {
	i := c.find(name)
	switch {
	case !strings.HasPrefix(name, c.zone.Peer.Name):
		c.w.Violate("the stranger %s is stopped", name)
	case i == nil || i.gone:
		return
	case i.node != nil && len(i.node.Machine.Running()) > 0:
		c.w.Violate("%s is stopped while it runs %s", name, i.node.Machine.Running()[0].Task())
	}
	c.kill(i)
}

func (c *cloud) kill(i *instance) {
	c.w.Tell("%s ends", i.Name)
	if i.gone, i.ended = true, c.w.Now; i.node != nil {
		i.node.Stop()
		i.node.Machine.Reboot(0)
	}
}

func (c *cloud) nodeTime() (sum time.Duration) {
	for _, i := range c.instances {
		sum += i.ended - i.began
	}
	return sum
}

func (c *cloud) pool() tier.Pool { return c.zone.Core().(*branch.Core).Pool() }

// broken returns the world's violations, less the refusals of nodes whose machines are being
// stopped: the simulator expects every link to be taken.
func broken(w *sim.World) []string {
	return slices.DeleteFunc(slices.Clone(w.Violations()), func(v string) bool { return strings.Contains(v, "has given back the machine") })
}
