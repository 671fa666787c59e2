package summary

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/tasktier/tasktier/tier"
)

const (
	maxLabels = 64
	maxLevels = 32
	maxGrowth = 8
	// namesBytes tells a few hundred nodes apart. Past that the filter fills up, and a branch finds
	// a pinned node by asking its children in turn.
	namesBytes = 512
)

// Add counts a child into a branch's profile, which must be its caller's own.
func Add(into *tier.Profile, child *tier.Peer, p *tier.Profile, active bool) {
	into.Nodes += p.Nodes
	into.Total = into.Total.Plus(p.Total)
	for _, shape := range p.Shapes {
		into.Shapes = addShape(into.Shapes, shape)
	}
	if into.Labels == nil {
		into.Labels, into.Names = map[string]int{}, make([]byte, namesBytes)
	}
	for label, nodes := range p.Labels {
		into.Labels[label] += nodes
	}
	into.MoreLabels = into.MoreLabels || p.MoreLabels
	for _, level := range p.Levels {
		AddLevel(into, level)
	}
	addNames(into.Names, child, p)
	if active {
		into.Active += p.Active
		for _, growth := range p.Growth {
			AddGrowth(into, growth)
		}
	}
}

// AddLevel names a level in a profile that is its caller's own.
func AddLevel(into *tier.Profile, level string) {
	if i, known := slices.BinarySearch(into.Levels, level); !known && len(into.Levels) < maxLevels {
		into.Levels = slices.Insert(into.Levels, i, level)
	}
}

// AddGrowth counts a kind of node into a profile that is its caller's own.
func AddGrowth(into *tier.Profile, growth tier.Growth) {
	i := slices.IndexFunc(into.Growth, func(g tier.Growth) bool {
		return g.Node.Equal(growth.Node) && maps.Equal(g.Labels, growth.Labels) && slices.Equal(g.Capabilities, growth.Capabilities)
	})
	if i >= 0 {
		into.Growth[i].Nodes += growth.Nodes
		into.Growth[i].Booting += growth.Booting
	} else if len(into.Growth) < maxGrowth {
		into.Growth = append(into.Growth, growth)
	}
}

// Label gives a tier's own labels to every node of its profile, and then bounds the labels by
// keeping the commonest. A node that overrides a label is counted under both values.
func Label(into *tier.Profile, own map[string]string) {
	if into.Labels == nil {
		into.Labels = map[string]int{}
	}
	for name, value := range own {
		into.Labels[name+"="+value] = into.Nodes
	}
	for i, growth := range into.Growth {
		into.Growth[i].Labels = Inherit(own, growth.Labels)
	}
	if len(into.Labels) <= maxLabels {
		return
	}
	labels := slices.SortedFunc(maps.Keys(into.Labels), func(a, b string) int {
		return cmp.Or(cmp.Compare(into.Labels[b], into.Labels[a]), cmp.Compare(a, b))
	})
	for _, label := range labels[maxLabels:] {
		delete(into.Labels, label)
	}
	into.MoreLabels = true
}

// Inherit returns the labels of a tier that has its own, below one that has those above.
func Inherit(above, own map[string]string) map[string]string {
	if len(above) == 0 {
		return own
	}
	labels := maps.Clone(above)
	maps.Copy(labels, own)
	return labels
}

func addNames(filter []byte, child *tier.Peer, p *tier.Profile) {
	for i := range min(len(p.Names), len(filter)) {
		filter[i] |= p.Names[i]
	}
	if child.Kind == tier.Branch {
		return
	}
	for _, name := range append([]string{child.Name}, child.URLs...) {
		for _, bit := range nameBits(name) {
			filter[bit/8] |= 1 << (bit % 8)
		}
	}
}

// MayHaveNode reports whether a branch may have a node of this name or URL below it.
func MayHaveNode(p *tier.Profile, name string) bool {
	if len(p.Names) != namesBytes {
		return p.Nodes > 0
	}
	for _, bit := range nameBits(name) {
		if p.Names[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

func nameBits(name string) [3]uint64 {
	const bits = namesBytes * 8
	h := Hash(name, "")
	return [3]uint64{h % bits, (h >> 20) % bits, (h >> 40) % bits}
}

// Hash mixes two strings. Peers of different releases rely on it, so it must never change.
// It is FNV-1a, then the finaliser of SplitMix64, without which like names hash alike.
func Hash(a, b string) uint64 {
	h := uint64(14695981039346656037)
	for _, text := range [...]string{a, "\x00", b} {
		for i := range len(text) {
			h = (h ^ uint64(text[i])) * 1099511628211
		}
	}
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// Describe returns a tier as GET /v1/tree shows it, without its children.
func Describe(peer *tier.Peer, s tier.Summary) tier.Tree {
	tree := tier.Tree{
		Name: peer.Name, Kind: peer.Kind, Level: peer.Level, Version: peer.Version, Tier: peer.Tier,
		State: s.Profile.State, Message: s.Profile.Message, Nodes: s.Profile.Nodes,
		Capacity: tier.Capacity{Total: s.Profile.Total, Free: s.Profile.Total.Minus(s.Room.Used)},
		Running:  s.Room.Attempts - s.Room.Unstarted, Load: float64(s.Room.MilliLoad) / 1000, Children: []tier.Tree{},
	}
	if len(peer.URLs) > 0 {
		tree.URL = peer.URLs[0]
	}
	return tree
}

// Lacking words a count of nodes that lack something.
func Lacking(nodes int, what string) string {
	if nodes == 1 {
		return "1 node lacks " + what
	}
	return strconv.Itoa(nodes) + " nodes lack " + what
}
