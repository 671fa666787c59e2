package sim_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
)

var poolSeeds = flag.Uint64("pool-seeds", 12, "how many storms to run on pools, from -seed on")

const poolStormLength = 15 * time.Minute

// poolStorm is two pools under one branch, with faults in the daemons, the network and the provider.
type poolStorm struct {
	*sim.World
	clouds       []*cloud
	coordinators []*sim.Daemon
	// owners has the coordinator of each task.
	owners map[string]*sim.Daemon
}

func anyOf[T any](w *sim.World, from []T) T { return from[w.Rand.IntN(len(from))] }

func newPoolStorm(seed uint64) *poolStorm {
	w := sim.New(seed)
	s := &poolStorm{World: w, owners: map[string]*sim.Daemon{}}
	w.LostAfter = 30 * time.Second
	w.Weather = sim.Weather{
		Latency: time.Millisecond, Drift: 0.04, CommitFailure: w.Rand.Float64() / 50,
		Loss: w.Rand.Float64() / 20, Doubling: w.Rand.Float64() / 5, Lateness: w.Rand.Float64() / 10, Delay: 5 * time.Second,
	}
	top := w.Branch(sim.Master{Name: "prod"})
	for _, name := range []string{"az-a", "az-b"} {
		c := newCloud(w, name, top, func(p *branch.PoolSettings) {
			p.Min, p.Max, p.IdleAfter = w.Rand.IntN(3)/2, 1+w.Rand.IntN(4), w.Between(0, 40*time.Second)
			// With the shortest, nodes join just as they are given up.
			p.BootTimeout = w.Between(bootTime, bootTime+time.Minute)
		})
		c.failure, c.dud, c.slowest, c.byID = w.Rand.Float64()/3, w.Rand.Float64()/4, w.Between(0, 20*time.Second), w.Chance(0.5)
		c.instances = append(c.instances, &instance{Machine: provider.Machine{Name: "stranger", ID: "i-0"}})
		s.clouds = append(s.clouds, c)
	}
	s.coordinators = []*sim.Daemon{grower(w, "one", top, routes.Wait), grower(w, "two", anyOf(w, []*sim.Daemon{top, s.clouds[0].zone}), routes.Wait)}
	return s
}

func (s *poolStorm) burst() {
	at := anyOf(s.World, s.coordinators)
	var specs []*task.Spec
	for range 1 + s.Rand.IntN(8) {
		spec := &task.Spec{
			ID: fmt.Sprint("t", len(s.owners)), Command: sim.Command(s.Between(0, 90*time.Second)), Fenced: s.Chance(0.2),
			Resources: task.Request(sim.Cores(1 + s.Rand.IntN(3))),
		}
		s.owners[spec.ID], specs = at, append(specs, spec)
	}
	var insist func()
	taken := false
	insist = func() {
		if !taken {
			sim.Do(at, func(c sim.Tasks) { _, _, _ = c.Submit(sim.Admin, specs) }, func() { taken = true }) // unfinished shows any that is lost.
			s.After(time.Second, insist)
		}
	}
	insist()
}

func (s *poolStorm) strike() {
	c, d, long := anyOf(s.World, s.clouds), anyOf(s.World, s.Daemons), s.Between(0, 50*time.Second)
	resize, victim := tier.Resize{Nodes: 1 + s.Rand.IntN(2)}, anyOf(s.World, c.live())
	switch kind := s.Rand.IntN(9); {
	case kind < 2:
		c.zone.Depose(long / 10)
	case kind == 2:
		d.Crash(long)
	case kind == 3:
		anyOf(s.World, d.Links()).Cut(long, s.Chance(0.5))
	case kind == 4:
		sim.Do(c.zone, func(core *branch.Core) { core.Grow(resize) }, nil)
	case kind == 5:
		sim.Do(c.zone, func(core *branch.Core) { core.Shrink(resize) }, nil)
	case victim.node == nil:
	case kind == 6:
		c.kill(victim)
	case c.zone.Core() != nil && slices.ContainsFunc(c.zone.Tasks().Tree().Children, func(t tier.Tree) bool { return t.Name == victim.node.Peer.Name }):
		// The branch does not place this one, and may be about to retire the node.
		victim.node.Submit(&task.Spec{Command: sim.Command(long)})
	}
}

// unfinished names a task that has not ended, or a pool that is not back at its Min.
func (s *poolStorm) unfinished() string {
	if slices.ContainsFunc(s.coordinators, func(d *sim.Daemon) bool { return d.Core() == nil }) {
		return "a coordinator is down"
	}
	for id, owner := range s.owners {
		if status, err := owner.Tasks().Status(id); err != nil || status.State != task.Success {
			return fmt.Sprintf("%s is %s: %s: %s %v", id, status.State, status.Reason, status.Message, err)
		}
	}
	for _, c := range s.clouds {
		if c.zone.Core() == nil {
			return "a zone is down"
		}
		pool, children := c.pool(), c.zone.Tasks().Tree().Children
		if own := len(c.live()) - 1; own != c.settings.Min || len(pool.Machines) != own || len(children) != own {
			return fmt.Sprintf("the provider has %d machines, for %+v and %d children", own, pool, len(children))
		}
	}
	return ""
}

func (s *poolStorm) blow() []string {
	for range 10 {
		s.After(s.Between(0, poolStormLength), s.burst)
	}
	for range 60 {
		s.After(s.Between(0, poolStormLength), s.strike)
	}
	s.Run(poolStormLength)
	s.Weather = sim.Weather{Latency: time.Millisecond}
	for _, c := range s.clouds {
		c.failure, c.dud, c.slowest, c.boot = 0, 0, time.Second, bootTime/2
	}
	if !s.RunUntil(20*time.Second, 2*time.Hour, func() bool { return s.unfinished() == "" }) {
		s.Violate("no convergence: %s", s.unfinished())
	}
	return broken(s.World)
}

// No machine leaks, none is stopped while busy, no stranger is stopped, and every task succeeds.
func TestPoolStorms(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*poolSeeds; seed++ {
		s := newPoolStorm(seed)
		if *poolSeeds == 1 {
			s.Transcript = stamped{s.World}
		}
		if violations := s.blow(); len(violations) > 0 {
			t.Errorf("seed %d: %s", seed, violations[0])
		}
	}
}
