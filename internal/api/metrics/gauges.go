package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// patience is how long a scrape waits for the loop. A stuck one must not hide the other metrics.
const patience = 3 * time.Second

// Core is what is measured of every core.
type Core interface {
	row.Source
	Tree() tier.Tree
}

// Coordinator is what is measured of a coordinator's core.
type Coordinator interface {
	// Tallies is by route.
	Tallies() map[string]*row.Tally
	Queue() []task.Waiting
	Services() []task.ServiceStatus
	Teams() []task.Team
}

// Pool is what is measured of a branch's core, if that has a provider.
type Pool interface{ Pool() tier.Pool }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tasktier_"+name, help, labels, nil)
}

// read takes the gauges. Those of the core are left out unless this replica leads.
func (m *Metrics) read(ctx context.Context) *reading {
	r, d := &reading{}, m.daemon
	r.add(describe("build_info", "Always 1.", "name", "kind", "version"), 1, d.Name, string(d.Kind), d.Version)
	leading := d.Leading()
	r.add(describe("leader", "Whether this replica leads. A leaf does unless it cannot commit.", "name", "kind"), oneIf(leading), d.Name, string(d.Kind))
	m.readStore(r)
	if leading {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err := m.readCore(ctx, r)
		r.add(describe("loop_responsive", "Whether the leader's loop answered this scrape in time."), oneIf(err == nil))
	}
	return r
}

func (m *Metrics) readStore(r *reading) {
	stats := m.daemon.Store.Stats()
	r.add(describe("store_writable", "Whether the data directory can be written."), oneIf(m.daemon.Store.Fault() == nil))
	r.add(describe("store_log_bytes", "Size of the store's log."), float64(stats.LogBytes))
	r.add(describe("store_snapshot_bytes", "Size of the store's snapshot."), float64(stats.SnapshotBytes))
	r.counters = append(r.counters, prometheus.MustNewConstMetric(
		describe("store_compactions_total", "Snapshots taken."), prometheus.CounterValue, float64(stats.Compactions)))
	if kind := m.daemon.Kind; kind != tier.Coordinator && kind != tier.Branch {
		return
	}
	r.add(describe("raft_term", "The Raft term, which rises with each election."), float64(stats.Term))
	r.add(describe("raft_last_index", "The last entry in this replica's log."), float64(stats.LastIndex))
	r.add(describe("raft_commit_index", "The last entry that this replica knows to be committed."), float64(stats.CommitIndex))
	r.add(describe("raft_voters", "Replicas that have a vote.", "name", "kind"), float64(stats.Voters), m.daemon.Name, string(m.daemon.Kind))
}

func (m *Metrics) readCore(ctx context.Context, r *reading) error {
	var tree tier.Tree
	var pool tier.Pool
	var w work
	err := m.daemon.Read(ctx, func(core row.Source) {
		tree = core.(Core).Tree()
		if p, ok := core.(Pool); ok {
			pool = p.Pool()
		}
		if c, ok := core.(Coordinator); ok {
			w = work{c.Tallies(), c.Queue(), c.Services(), c.Teams()}
		}
	})
	if err != nil {
		return err
	}
	r.addTree(tree)
	if pool.Provider != "" {
		r.addPool(pool)
	}
	if tree.Kind == tier.Coordinator {
		m.addWork(r, w)
		m.addTeams(r, w.teams)
		return nil
	}
	return m.readAttempts(ctx, r)
}

func (m *Metrics) readAttempts(ctx context.Context, r *reading) error {
	live := map[string]*row.Live{"": {}}
	err := m.daemon.Read.Rows(ctx, row.All{}, func(t *row.Task) error {
		if !t.State.Final() {
			if live[t.Route] == nil {
				live[t.Route] = &row.Live{}
			}
			live[t.Route].Add(t.State, 1)
		}
		return nil
	})
	if err != nil {
		return err
	}
	attempts := describe("attempts", "Attempts that have come through this tier master and not ended.", "route", "state")
	for route, n := range live {
		r.addLive(attempts, m.routes.label(route), *n)
	}
	return nil
}

func (r *reading) addLive(desc *prometheus.Desc, route string, n row.Live) {
	r.add(desc, float64(n.Pending), route, string(task.Pending))
	r.add(desc, float64(n.Running), route, string(task.Running))
}

// work is what a coordinator has in hand.
type work struct {
	tallies  map[string]*row.Tally
	queue    []task.Waiting
	services []task.ServiceStatus
	teams    []task.Team
}

func (m *Metrics) addWork(r *reading, w work) {
	tasks := describe("tasks", "Tasks that have not ended.", "route", "state")
	jobs := describe("jobs", "Jobs that have not ended, by the route of their first stage.", "route", "state")
	waiting := describe("tasks_waiting", "Tasks that wait for room, by why there is none.", "route", "reason")
	oldest := map[string]time.Duration{}
	for name, tally := range w.tallies {
		route := m.routes.label(name)
		m.zero(route)
		r.add(waiting, 0, route, string(task.ReasonInsufficientResources))
		r.addLive(tasks, route, tally.Tasks)
		r.addLive(jobs, route, tally.Jobs)
		oldest[route] = 0
	}
	for _, q := range w.queue {
		route := m.routes.label(q.Route)
		r.add(waiting, float64(q.Count), route, m.reasons.label(string(q.Reason)))
		oldest[route] = max(oldest[route], time.Since(q.Since))
	}
	longest := describe("oldest_wait_seconds", "The longest that any task has now waited for room.", "route")
	for route, wait := range oldest {
		r.add(longest, wait.Seconds(), route)
	}
	services := describe("services", "Services, by state.", "state")
	zeroes(r, services, task.ServiceReady, task.ServiceDegraded, task.ServiceRolling, task.ServiceHalted, task.ServiceStopping)
	for _, s := range w.services {
		r.add(services, 1, string(s.State))
	}
}

func (r *reading) addPool(pool tier.Pool) {
	machines := describe("pool_machines", "Machines that the pool has started, by state.", "state")
	zeroes(r, machines, tier.MachineBooting, tier.MachineActive, tier.MachineDraining, tier.MachineStopping)
	for _, machine := range pool.Machines {
		r.add(machines, 1, string(machine.State))
	}
	r.add(describe("pool_min_machines", "The setting pool.min."), float64(pool.Min))
	r.add(describe("pool_max_machines", "The setting pool.max."), float64(pool.Max))
	r.add(describe("pool_demand_tasks", "Tasks that wait for the pool to grow."), float64(pool.Demand))
	r.add(describe("pool_provider_failing", "Whether the provider's last call failed."), oneIf(pool.Error != ""))
}
