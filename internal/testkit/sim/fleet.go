package sim

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/text/cron"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
	"github.com/tasktier/tasktier/tier/leaf"
)

// Admin is the caller of simulated requests.
var Admin = tier.Caller{Name: "admin", Admin: true}

// Master describes a tier master. Only Name is needed, and for a node Capacity.
type Master struct {
	Name   string
	Parent *Daemon
	Level  string
	Labels map[string]string
	// Capacity and Devices are a node's.
	Capacity task.Resources
	Devices  map[string][]string
	// Tune may change a branch's settings.
	Tune func(*branch.Settings)
}

func (w *World) addMaster(m Master, kind tier.Kind, build func(tier.Boot, tier.Settings) (tier.Core, error)) *Daemon {
	settings := tier.Settings{
		Name: m.Name, Kind: kind, Level: cmp.Or(m.Level, string(kind)), URL: "http://" + m.Name,
		Labels: m.Labels, HasParent: m.Parent != nil, History: w.History, Capabilities: w.Capabilities,
	}
	d := w.add(tier.Peer{Name: m.Name, Kind: kind, Level: settings.Level}, func(boot tier.Boot) (tier.Core, error) { return build(boot, settings) })
	if d.Parent = m.Parent; m.Parent != nil {
		w.link(m.Parent, d, "")
	}
	return d
}

// Branch adds a branch.
func (w *World) Branch(m Master) *Daemon {
	settings := branch.Settings{LostAfter: w.LostAfter, ForgetAfter: w.ForgetAfter, Lease: w.Lease}
	if m.Tune != nil {
		m.Tune(&settings)
	}
	return w.addMaster(m, tier.Branch, func(boot tier.Boot, own tier.Settings) (tier.Core, error) {
		settings.Settings = own
		return branch.New(boot, settings)
	})
}

// Node adds a node, with a machine to run its attempts.
func (w *World) Node(m Master) *Daemon {
	machine := &Machine{Capacity: m.Capacity, processes: map[string]*Process{}, holds: map[string]*heldRank{}}
	d := w.addMaster(m, tier.Node, func(boot tier.Boot, own tier.Settings) (tier.Core, error) {
		settings := leaf.Settings{Settings: own, Devices: m.Devices, Leases: true, Ports: true, Instant: true}
		return leaf.New(boot, settings, leaf.Condition{Capacity: machine.Capacity})
	})
	d.Machine, machine.node = machine, d
	return d
}

// Coordinator adds a coordinator whose tiers have the names of their masters.
func (w *World) Coordinator(name string, table []routes.Route, tiers ...*Daemon) *Daemon {
	settings := coordinator.Settings{Name: name, Tiers: map[string]coordinator.Tier{}, History: w.History, Teams: w.Teams}
	for _, t := range tiers {
		settings.Tiers[t.Peer.Name] = coordinator.Tier{URLs: t.Peer.URLs, LostAfter: w.LostAfter}
	}
	settings.Usage.Labels = []string{billLabel}
	settings.Cron, settings.Submitters = cron.Parse, map[string]tier.Caller{Admin.Name: Admin}
	settings.Routes = routes.NewTable(table, slices.Collect(maps.Keys(settings.Tiers)))
	d := w.add(tier.Peer{Name: name, Kind: tier.Coordinator}, func(boot tier.Boot) (tier.Core, error) { return coordinator.New(boot, settings) })
	for _, t := range tiers {
		w.link(d, t, t.Peer.Name)
	}
	return d
}

// Tasks is what every core can say and do about tasks.
type Tasks interface {
	tier.Core
	Submit(tier.Caller, []*task.Spec) ([]string, int, error)
	Status(id string) (task.Status, error)
	List(task.Filter) (task.Page, error)
	Terminate(tier.Caller, string, task.Reason) error
	Tree() tier.Tree
}

// Tasks returns the daemon's core, to read, or nil while it has none.
func (d *Daemon) Tasks() Tasks {
	tasks, _ := d.Core().(Tasks)
	return tasks
}

// Coordinator returns the daemon's core, to read, or nil while it has none.
func (d *Daemon) Coordinator() *coordinator.Core {
	core, _ := d.Core().(*coordinator.Core)
	return core
}

// Submit gives tasks to a daemon in its next turn. A refusal of the request is a violation.
func (d *Daemon) Submit(specs ...*task.Spec) {
	Do(d, func(c Tasks) {
		if _, _, err := c.Submit(Admin, specs); err != nil {
			d.w.Violate("%s turns tasks away: %v", d.Peer.Name, err)
		}
	}, nil)
}

// SubmitJob is Submit for a job.
func (d *Daemon) SubmitJob(job *task.Job) {
	Do(d, func(c *coordinator.Core) {
		if _, _, err := c.SubmitJob(Admin, job); err != nil {
			d.w.Violate("%s turns a job away: %v", d.Peer.Name, err)
		}
	}, nil)
}

// Cores returns so many cores, and no memory.
func Cores(n int) task.Resources { return task.Resources{MilliCPU: int64(n) * 1000} }
