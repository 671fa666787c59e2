package metrics

import (
	"maps"
	"slices"

	"github.com/tasktier/tasktier/tier"
)

// maxResources bounds the named resources that are shown for a tier.
const maxResources = 32

var states = []tier.State{tier.Active, tier.Draining, tier.Benched, tier.Unreachable}

var (
	ownState   = describe("state", "1 for the state that this tier master is in.", "state")
	children   = describe("children", "A branch's direct children, by state.", "state")
	tierState  = describe("tier_state", "1 for the state that a coordinator's tier is in.", "tier", "state")
	nodes      = describe("nodes", "Leaves at or below the tier.", "tier")
	cpu        = describe("capacity_cpu_cores", "CPU at or below the tier.", "tier")
	cpuFree    = describe("free_cpu_cores", "CPU that no attempt holds.", "tier")
	memory     = describe("capacity_memory_bytes", "Memory at or below the tier.", "tier")
	memoryFree = describe("free_memory_bytes", "Memory that no attempt holds.", "tier")
	named      = describe("capacity_resources", "Units of a named resource at or below the tier.", "tier", "resource")
	namedFree  = describe("free_resources", "Units of a named resource that no attempt holds.", "tier", "resource")
	load       = describe("load_cores", "Measured load at or below the tier.", "tier")
)

// addTree shows a coordinator's tiers one by one, since its settings bound them. A branch's
// children are only counted.
func (r *reading) addTree(tree tier.Tree) {
	if tree.Kind == tier.Coordinator {
		for _, child := range tree.Children {
			r.addCapacity(child.Tier, child)
			for _, state := range states {
				r.add(tierState, oneIf(child.State == state), child.Tier, string(state))
			}
		}
		return
	}
	r.addCapacity("", tree)
	for _, state := range states {
		r.add(ownState, oneIf(tree.State == state), string(state))
	}
	if tree.Kind == tier.Branch {
		zeroes(r, children, states...)
	}
	for _, child := range tree.Children {
		if slices.Contains(states, child.State) {
			r.add(children, 1, string(child.State))
		}
	}
}

func (r *reading) addCapacity(name string, tree tier.Tree) {
	total, free := tree.Capacity.Total, tree.Capacity.Free
	r.add(nodes, float64(tree.Nodes), name)
	r.add(load, tree.Load, name)
	r.add(cpu, float64(total.MilliCPU)/1000, name)
	r.add(cpuFree, float64(free.MilliCPU)/1000, name)
	r.add(memory, float64(total.Memory), name)
	r.add(memoryFree, float64(free.Memory), name)
	resources := slices.Sorted(maps.Keys(total.Named))
	for _, resource := range resources[:min(len(resources), maxResources)] {
		r.add(named, float64(total.Named[resource]), name, resource)
		r.add(namedFree, float64(free.Named[resource]), name, resource)
	}
}
