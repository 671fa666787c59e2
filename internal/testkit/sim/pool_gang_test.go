package sim_test

import (
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/tier/branch"
)

func TestAPoolGrowsForAllOfAGangOrNotAtAll(t *testing.T) {
	p := newPoolTrial(t, routes.Wait, func(s *branch.PoolSettings) { s.Max = 3 })
	f := &gangFleet{World: p.World, t: t, front: p.coordinator}
	f.submit(gangOf("large", 3*nodeCores+1, time.Minute))
	f.Run(time.Minute)
	f.expect("large", "PENDING unsatisfiable")
	p.wantMachines(0, 0)
	f.submit(gangOf("fits", 2*nodeCores+1, time.Minute))
	f.expect("fits", "PENDING growing")
	f.Run(bootTime + 30*time.Second)
	f.expect("fits", "RUNNING")
	p.wantMachines(3, 3)
	f.Run(2*time.Minute + idleTime)
	p.wantMachines(3, 0)
}

func TestAGangWithinAZoneGrowsOnePool(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "prod", Level: "cluster"})
	small, large := newCloud(w, "az-a", top, func(s *branch.PoolSettings) { s.Max = 1 }), newCloud(w, "az-b", top, nil)
	f := &gangFleet{World: w, t: t, front: grower(w, "c", top, routes.Fail)}
	f.Run(3 * time.Second)
	f.submit(gangOf("g", 2*nodeCores, time.Second, within("branch")))
	f.Run(bootTime + 30*time.Second)
	if f.expect("g", "SUCCESS"); len(small.instances) != 0 || len(large.instances) != 2 {
		t.Errorf("the zones have started %d and %d machines", len(small.instances), len(large.instances))
	}
}
