package pools

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const booting, active, draining = tier.MachineBooting, tier.MachineActive, tier.MachineDraining

func TestABurstGrowsThePoolFromZeroAndBack(t *testing.T) {
	const idleAfter = 700 * time.Millisecond
	r := newRig(t)
	zone := harness.Replicas(3, r.Branch, "az", r.pooled("pool.max=8", "pool.idle_after="+idleAfter.String())...)
	coordinator := r.coordinator("c", "grow", zone...)
	r.Start()
	r.awaitEmpty(zone...)

	ids := r.submit(coordinator, "burst", 6, "burst")
	r.awaitReason(coordinator, ids[5], task.ReasonGrowing)
	r.wantBoots(3)
	harness.Leader(zone...).Kill()
	harness.Eventually(t, "the new leader to know the demand", func() bool { return r.pool(zone...).Demand == 6 })
	r.awaitMachines(zone, booting, booting, booting)

	r.letBoot()
	for _, id := range ids {
		coordinator.Await(id, task.Running)
	}
	r.wantBoots(3)
	r.write("burst", "")
	for _, id := range ids {
		coordinator.Await(id, task.Success)
	}

	// Each of these finds its node idle, draining or just stopped.
	for late := -40 * time.Millisecond; late <= 160*time.Millisecond; late += 40 * time.Millisecond {
		time.Sleep(idleAfter + late)
		ids = append(ids, coordinator.Run(r.once(fmt.Sprint("late", len(ids)), "burst")).ID)
	}
	r.awaitEmpty(zone...)
	if ran := r.lines("ran"); !slices.Equal(slices.Sorted(slices.Values(ran)), slices.Sorted(slices.Values(ids))) {
		t.Errorf("these ran: %v; want each of %v once", ran, ids)
	}
}

func TestDemandAddsUpAndPassesDownOnce(t *testing.T) {
	r := newRig(t)
	top := r.Branch("prod", "tier.labels.site=east")
	zone := func(name string, more ...string) []*harness.Daemon {
		return []*harness.Daemon{r.Branch(name, r.pooled(append(more, harness.Under(top))...)...)}
	}
	a, b, c := zone("az-a", "pool.max=1"), zone("az-b", "pool.max=4"), zone("az-c", "pool.max=4", "pool.node.set.tier.labels.disk=ssd")
	first, second := r.coordinator("first", "grow", top), r.coordinator("second", "grow", top)
	for _, d := range slices.Concat([]*harness.Daemon{top}, a, b, c) {
		d.Start()
	}
	harness.Eventually(t, "the zones to join", func() bool { return len(r.pool(top).Children) == 3 })
	r.Start()

	huge, picky := r.once("huge", "end"), r.once("picky", "end")
	huge.Resources.MilliCPU = 3000
	picky.Resources.MilliCPU = 2000
	picky.Placement = &task.Placement{Require: map[string]string{"disk": "ssd", "site": "east"}}
	r.awaitReason(first, first.Submit(huge), task.ReasonUnsatisfiable)
	ofFirst, ofSecond := append(r.submit(first, "a", 3, "end"), first.Submit(picky)), r.submit(second, "b", 3, "end")
	r.wantBoots(4)

	r.letBoot()
	for d, ids := range map[*harness.Daemon][]string{first: ofFirst, second: ofSecond} {
		for _, id := range ids {
			d.Await(id, task.Running)
		}
	}
	r.awaitMachines(a, active)
	r.awaitMachines(b, active, active)
}

func TestAFullPoolSendsTheRouteToItsNextStep(t *testing.T) {
	r := newRig(t)
	zone := r.Branch("az", r.pooled("pool.max=1")...)
	coordinator := r.coordinator("c", "grow,fail", zone)
	r.letBoot()
	r.Start()
	for _, id := range r.submit(coordinator, "fits", 2, "end") {
		coordinator.Await(id, task.Running)
	}
	if status := coordinator.Await(coordinator.Submit(r.once("more", "end")), task.Fail); status.Reason != task.ReasonInsufficientResources {
		t.Errorf("it failed with %s", status.Reason)
	}
	r.wantBoots(1)
}
