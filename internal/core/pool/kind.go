package pool

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// plenty stands for a CPU or memory that is not known yet. All demand then fits one node, which
// shows the truth when it joins.
const plenty = 1 << 49

// kind is what a new node brings.
type kind struct {
	Node   task.Resources    `json:"node"`
	Labels map[string]string `json:"labels,omitempty"`
	// Lacks is the capabilities of the branch that such a node does not have.
	Lacks []tier.Capability `json:"lacks,omitempty"`
	// NoImages means that such a node refuses tasks with an image.
	NoImages bool `json:"no_images,omitempty"`
	// From is the settings under which a node was seen to bring this.
	From *kind `json:"from,omitempty"`
}

// newNode returns what the next node is expected to bring. The last one to join corrects the
// settings, or a task that fits only on paper would buy node after node.
func (p *Pool) newNode() kind {
	s := &p.settings
	if seen := p.Sample; seen != nil && seen.From != nil && seen.From.Node.Equal(s.Node) && maps.Equal(seen.From.Labels, s.Labels) {
		return *seen
	}
	return kind{Node: s.Node, Labels: s.Labels}
}

// learnFrom takes a machine that has just joined as the sample. The caller saves the pool.
func (p *Pool) learnFrom(m *machine) {
	s, has := &p.settings, m.child.Profile
	seen := kind{Node: s.Node, Labels: maps.Clone(s.Labels), From: &kind{Node: s.Node, Labels: s.Labels}}
	seen.Node.MilliCPU, seen.Node.Memory = cmp.Or(s.Node.MilliCPU, has.Total.MilliCPU), cmp.Or(s.Node.Memory, has.Total.Memory)
	seen.Node = seen.Node.Minus(seen.Node.Minus(has.Total))
	maps.DeleteFunc(seen.Labels, func(name, value string) bool { return has.Labels[name+"="+value] == 0 && !has.MoreLabels })
	seen.Lacks = slices.DeleteFunc(slices.Clone(p.host.Capabilities), func(c tier.Capability) bool { return has.Capabilities[c] > 0 })
	seen.NoImages = has.Capabilities[summary.NoImages] > 0
	if !has.Total.Covers(s.Node) || len(seen.Labels) < len(s.Labels) {
		p.j.Warn("%s has less than pool.node says, in resources or labels; the pool now expects new nodes with %v and the labels %v", m.Name, seen.Node, seen.Labels)
	}
	p.Sample = &seen
}

func orPlenty(node task.Resources) task.Resources {
	node.MilliCPU, node.Memory = cmp.Or(node.MilliCPU, plenty), cmp.Or(node.Memory, plenty)
	return node
}
