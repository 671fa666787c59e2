// Package placement chooses where an attempt goes: it filters candidates by their summaries, then
// ranks those that are left. It knows nothing of cluster management, and does no I/O.
package placement

import (
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Request is an attempt that needs a place.
type Request struct {
	Needs    task.Resources
	Priority int
	Mode     tier.Mode
	// Placement's Apart is set only while a level of that name is yet to be passed.
	task.Placement
	// Requires is as in tier.Work.
	Requires []tier.Capability
	// Labels are the task's own, for rules to read.
	Labels map[string]string
	// Path names the tiers that the attempt has come through, and Inherited has their labels.
	Path      string
	Inherited map[string]string
	// Prefer, Avoid, Shun and Seat are as in tier.Offer.
	Prefer, Avoid, Shun, Seat string
	// Timeout, unless zero, may let it use room that is kept for a gang.
	Timeout task.Duration
}

// NewRequest describes an offer.
func NewRequest(w *tier.Work, o *tier.Offer) Request {
	r := Request{
		Needs: o.Needs(w), Priority: w.Priority, Mode: o.Mode, Labels: w.Spec.Labels, Requires: w.Requires,
		Path: w.Path, Inherited: w.Inherited, Prefer: o.Prefer, Avoid: o.Avoid, Shun: o.Shun, Seat: o.Seat,
		Timeout: w.Spec.Timeout,
	}
	if w.Spec.Image != "" {
		r.Requires = append(slices.Clip(r.Requires), summary.Images)
	}
	if w.Spec.Placement != nil {
		r.Placement = *w.Spec.Placement
	}
	if w.KeptApart || r.Apart == task.ApartNode || r.Apart == task.ApartTier {
		r.Apart = ""
	}
	if p := o.Partition; p != nil && p.Node != "" {
		r.Node = p.Node
	}
	if p := o.Partition; p != nil && p.Key != "" {
		r.Key = p.Key
	}
	r.Node = strings.Trim(r.Node, "/")
	return r
}

// Candidate is a tier that might take the attempt.
type Candidate struct {
	Peer *tier.Peer
	tier.Summary
}

// Rule is a user's own rule, which a branch applies after its built-in ones. It must be pure.
type Rule interface {
	// Filter returns the zero Verdict to let the candidate through.
	Filter(*Request, *Candidate) Verdict
	// Rank is added to the candidate's. The strategies rank within about 2 of zero.
	Rank(*Request, *Candidate) float64
}

// Verdict is why a candidate will not do. The zero Verdict means that it will.
type Verdict struct {
	// Reason is insufficient_resources for "full now", and unsatisfiable for "can never fit".
	Reason task.Reason
	// Lacks names what is missing, such as "CPU" or "disk=ssd".
	Lacks string
}

// OK reports whether the candidate will do.
func (v Verdict) OK() bool { return v.Reason == "" }

// pathOf returns the candidate's path from the tier that was asked.
func (r *Request) pathOf(c *Candidate) string {
	if r.Path == "" {
		return c.Peer.Name
	}
	return r.Path + "/" + c.Peer.Name
}

// leadsTo reports whether the candidate is on the way to the node at path.
func (r *Request) leadsTo(c *Candidate, path string) bool {
	return path != "" && strings.HasPrefix(path+"/", r.pathOf(c)+"/")
}
