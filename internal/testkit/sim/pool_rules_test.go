package sim_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
)

// poolTrial is a pool with one coordinator.
type poolTrial struct {
	*sim.World
	*cloud
	t           *testing.T
	coordinator *sim.Daemon
}

func newPoolTrial(t *testing.T, then routes.Step, tune func(*branch.PoolSettings)) *poolTrial {
	p := &poolTrial{World: sim.New(1), t: t}
	p.cloud = newCloud(p.World, "az", nil, tune)
	p.coordinator = grower(p.World, "c", p.zone, then)
	p.Run(time.Second)
	t.Cleanup(func() {
		if violations := broken(p.World); len(violations) > 0 {
			t.Error(violations)
		}
	})
	return p
}

func sized(id string, cores int, length time.Duration) *task.Spec {
	return &task.Spec{ID: id, Command: sim.Command(length), Resources: task.Request(sim.Cores(cores))}
}

func (p *poolTrial) wantMachines(ever, now int) {
	p.t.Helper()
	if len(p.instances) != ever || len(p.live()) != now {
		p.t.Fatalf("at %v, %d machines were started and %d live; want %d and %d", p.Now, len(p.instances), len(p.live()), ever, now)
	}
}

func (p *poolTrial) wantTask(id string, state task.State, reason task.Reason) {
	p.t.Helper()
	if s, err := p.coordinator.Tasks().Status(id); err != nil || s.State != state || s.Reason != reason {
		p.t.Fatalf("at %v, %s is %s (%s: %s) %v; want %s (%s)", p.Now, id, s.State, s.Reason, s.Message, err, state, reason)
	}
}

func TestOneTaskBuysOneNodeThroughEveryChangeOfLeader(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "prod"})
	a, b := newCloud(w, "az-a", top, nil), newCloud(w, "az-b", top, nil)
	p := &poolTrial{World: w, cloud: a, t: t, coordinator: grower(w, "c", top, routes.Fail)}
	w.Run(time.Second)
	p.coordinator.Submit(sized("t", 1, time.Hour))
	for _, d := range []*sim.Daemon{a.zone, top, p.coordinator, b.zone} {
		w.Run(300 * time.Millisecond)
		d.Depose(3 * time.Second)
		w.Run(10 * time.Second)
		d.Crash(8 * time.Second)
		w.Run(15 * time.Second)
		p.wantTask("t", task.Pending, task.ReasonGrowing)
	}
	w.Run(time.Minute)
	p.wantTask("t", task.Running, "")
	if p.wantMachines(1, 1); len(b.instances) > 0 {
		t.Error("the other zone bought a node too")
	}
}

func TestADeadCoordinatorsDemandExpires(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, nil)
	p.coordinator.Submit(sized("t", 1, time.Minute))
	p.Run(time.Second)
	p.coordinator.Pause(24 * time.Hour)
	p.Run(bootTime + idleTime + time.Minute)
	p.wantMachines(1, 0)
}

func TestASteadyLoadNeverFlaps(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, nil)
	// Ten tasks run at any time, on three nodes.
	for at := time.Duration(0); at < 90*time.Minute; at += 30 * time.Second {
		p.After(at, func() { p.coordinator.Submit(sized("", 1, 295*time.Second)) })
	}
	p.Run(30 * time.Minute)
	settled := len(p.instances)
	p.wantMachines(settled, 3)
	p.Run(time.Hour)
	p.wantMachines(settled, 3)
}

func TestATaskAtTheIdleDeadlineRuns(t *testing.T) {
	for _, latency := range []time.Duration{time.Millisecond, 30 * time.Millisecond, 80 * time.Millisecond} {
		sweepIdleDeadline(t, latency, 200*time.Millisecond)
		// This provider would end a node before its refusal of a last offer has left.
		sweepIdleDeadline(t, latency, 0)
	}
}

func sweepIdleDeadline(t *testing.T, latency, slowest time.Duration) {
	const idle = 5 * time.Second
	outcomes := map[int]bool{}
	for late := -200 * time.Millisecond; late < 700*time.Millisecond; late += 13 * time.Millisecond {
		p := newPoolTrial(t, routes.Fail, func(s *branch.PoolSettings) { s.Max, s.IdleAfter = 1, idle })
		p.boot, p.slowest, p.Weather.Latency = time.Second, slowest, latency
		sim.Do(p.zone, func(c *branch.Core) { c.Grow(tier.Resize{Nodes: 1}) }, nil)
		p.RunUntil(time.Millisecond, time.Minute, func() bool { return p.zone.Tasks().Tree().Nodes == 1 })
		p.Run(idle + late)
		spec := sized("t", 1, time.Second)
		spec.Rerun = new(false)
		p.coordinator.Submit(spec)
		p.Run(20 * time.Second)
		p.wantTask("t", task.Success, "")
		outcomes[len(p.instances)] = true
	}
	if !outcomes[1] || !outcomes[2] || len(outcomes) > 2 {
		t.Errorf("the tasks were to fall on both sides of the stop, and these numbers of machines were started: %v", outcomes)
	}
}

func TestThePoolLearnsWhatANodeBrings(t *testing.T) {
	for name, declared := range map[string]task.Resources{"nothing": {}, "too much": sim.Cores(64)} {
		t.Run(name, func(t *testing.T) {
			p := newPoolTrial(t, routes.Wait, func(s *branch.PoolSettings) { s.Node = declared })
			p.coordinator.Submit(sized("huge", 32, time.Minute), sized("a", 4, 10*time.Minute), sized("b", 4, 10*time.Minute))
			p.Run(2*bootTime + time.Minute)
			p.wantMachines(2, 2)
			p.zone.Depose(time.Second)
			p.Run(30 * time.Minute)
			p.wantMachines(2, 0)
			p.wantTask("huge", task.Pending, task.ReasonUnsatisfiable)
		})
	}
}

func TestAGroupBuysANodeForEachMember(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, nil)
	for _, id := range []string{"a", "b", "c"} {
		spec := sized(id, 1, time.Hour)
		spec.Placement = &task.Placement{Group: "g"}
		p.coordinator.Submit(spec)
		p.Run(bootTime * 3 / 4)
	}
	p.Run(bootTime)
	p.wantTask("c", task.Running, "")
	p.wantMachines(3, 3)
}

func TestAFailingProviderIsTriedSeldomAndComesBack(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, nil)
	p.failure = 1
	p.coordinator.Submit(sized("t", 1, time.Minute))
	p.Run(30 * time.Minute)
	if failure := p.pool().Error; !strings.Contains(failure, "the cloud is down") || p.starts < 10 || p.starts > 25 {
		t.Errorf("after %d starts the error is %q", p.starts, failure)
	}
	p.failure = 0
	p.Run(10 * time.Minute)
	p.wantTask("t", task.Success, "")
	if p.wantMachines(1, 1); p.pool().Error != "" {
		t.Errorf("the error is still %q", p.pool().Error)
	}
}

func TestDemandMovesOnFromAFailingPool(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "prod"})
	a, b := newCloud(w, "az-a", top, nil), newCloud(w, "az-b", top, nil)
	p := &poolTrial{World: w, cloud: b, t: t, coordinator: grower(w, "c", top, routes.Fail)}
	a.failure = 1
	w.Run(time.Second)
	p.coordinator.Submit(sized("t", 1, time.Hour))
	w.Run(time.Minute)
	a.failure = 0
	w.Run(2 * bootTime)
	p.wantTask("t", task.Running, "")
	if p.wantMachines(1, 1); len(a.instances) > 0 {
		t.Error("the pool that recovered bought a node too")
	}
}

func TestASilentMachineIsReplacedButNotStoppedUntilItIsForgotten(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, func(s *branch.PoolSettings) { s.Min = 1 })
	p.Run(bootTime + time.Minute)
	p.instances[0].node.Links()[0].Cut(24*time.Hour, false)
	p.Run(p.ForgetAfter - time.Minute)
	p.wantMachines(2, 2)
	p.Run(2 * time.Minute)
	if p.wantMachines(2, 1); !p.instances[0].gone {
		t.Error("the wrong machine was stopped")
	}
}

// A provider may be slow to list a new machine, but that is no reason to wait for one whose node has come and gone.
func TestAMachineThatDiesAsItJoinsIsReplacedPromptly(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, nil)
	p.boot, p.slowest = 10*time.Millisecond, 0
	p.coordinator.Submit(sized("a", 1, time.Hour))
	p.RunUntil(time.Millisecond, time.Minute, func() bool { return len(p.zone.Core().(*branch.Core).Children()) > 0 })
	p.kill(p.instances[0])
	p.Run(20 * time.Second)
	p.wantMachines(2, 1)
}

func TestShrinkMovesAServiceAndTakesTheEmptiestNode(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, nil)
	p.coordinator.Submit(sized("a", 1, time.Hour), sized("b", 1, time.Hour), sized("short", 2, 5*time.Minute))
	p.Run(bootTime + time.Second)
	sim.Do(p.coordinator, func(c *coordinator.Core) {
		if _, err := c.PutService(sim.Admin, &task.Service{Name: "web", Task: *sized("", 1, 24*time.Hour), Replicas: new(1)}); err != nil {
			t.Error(err)
		}
	}, nil)
	p.Run(6 * time.Minute)
	p.wantMachines(2, 2)
	sim.Do(p.zone, func(c *branch.Core) { c.Shrink(tier.Resize{Nodes: 1}) }, nil)
	p.Run(time.Minute)
	if p.wantMachines(2, 1); p.instances[0].gone || len(p.instances[0].node.Machine.Running()) != 3 {
		t.Error("the first node does not run both tasks and the service")
	}
}

func TestALowerMaxDrainsTheExcess(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, func(s *branch.PoolSettings) { s.IdleAfter = 24 * time.Hour })
	p.coordinator.Submit(sized("a", 4, 10*time.Minute), sized("b", 4, 10*time.Minute), sized("c", 4, 10*time.Minute))
	p.Run(bootTime + time.Minute)
	p.settings.Max = 1
	p.zone.Crash(time.Second)
	p.Run(5 * time.Minute)
	p.wantMachines(3, 3)
	p.Run(5 * time.Minute)
	p.wantMachines(3, 1)
}

func TestALargePoolFillsItsOldestMachinesFirst(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, nil)
	sim.Do(p.zone, func(c *branch.Core) { c.Grow(tier.Resize{Nodes: 60}) }, nil)
	p.Run(2 * bootTime)
	p.wantMachines(60, 60)
	for range 3 * nodeCores {
		p.coordinator.Submit(sized("", 1, time.Hour))
		p.Run(time.Second)
	}
	p.Run(2 * idleTime)
	p.wantMachines(60, 3)
}
