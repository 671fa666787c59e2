package summary

import (
	"slices"

	"github.com/tasktier/tasktier/tier"
)

// AddCapabilities counts a child's into a branch's profile, which must be its caller's own. Only those
// that the branch itself has are counted.
func AddCapabilities(into *tier.Profile, own []tier.Capability, child *tier.Peer, p *tier.Profile) {
	for _, capability := range own {
		if old := TooOld(child, p, capability); old != "" && into.TooOld[capability] == "" {
			NoteTooOld(into, capability, old)
		}
		if nodes := Capable(child, p, capability); nodes > 0 {
			CountCapable(into, capability, nodes)
		}
	}
}

// CountCapable adds nodes that have a capability to a profile that is its caller's own.
func CountCapable(into *tier.Profile, capability tier.Capability, nodes int) {
	if into.Capabilities == nil {
		into.Capabilities = map[tier.Capability]int{}
	}
	into.Capabilities[capability] += nodes
}

// NoteTooOld names, in a profile that is its caller's own, a tier that does not know of a capability.
func NoteTooOld(into *tier.Profile, capability tier.Capability, name string) {
	if into.TooOld == nil {
		into.TooOld = map[tier.Capability]string{}
	}
	into.TooOld[capability] = name
}

// Capable counts the nodes at or below a child that can be given work which requires a capability.
// The greeting outranks the profile, which may be from before an older replica took the lead.
func Capable(child *tier.Peer, p *tier.Profile, capability tier.Capability) int {
	if !slices.Contains(child.Capabilities, capability) {
		return 0
	}
	return p.Capabilities[capability]
}

// TooOld names a tier at or below a child that does not know of a capability, or returns "".
func TooOld(child *tier.Peer, p *tier.Profile, capability tier.Capability) string {
	if !slices.Contains(child.Capabilities, capability) {
		return child.Name
	}
	return p.TooOld[capability]
}
