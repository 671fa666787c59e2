package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Filter says whether a candidate may take the attempt now, in the request's mode.
func Filter(r *Request, c *Candidate) Verdict {
	if v := Suits(r, c); !v.OK() {
		return v
	}
	full := Verdict{Reason: task.ReasonInsufficientResources}
	switch {
	case r.Node != "" && r.Seat == "" && c.Peer.Kind == tier.Branch && c.Profile.State == tier.Active && c.Profile.Active < c.Profile.Nodes:
		// Only the branch can say whether it is the pinned node that takes no work, and why.
		return Verdict{}
	case c.Profile.State != tier.Active || c.Profile.Active == 0:
		full.Lacks = "an active node"
	case c.Peer.Kind != tier.Branch && r.Shun != "" && r.pathOf(c) == r.Shun:
		full.Lacks = "a node without the other attempt"
	case r.Seat != "" && !r.leadsTo(c, r.Seat):
		full.Lacks = "the node " + r.Seat
	case r.Seat != "" || HasRoom(r, &c.Room):
		return Verdict{}
	default:
		full.Lacks = cmp.Or(c.Room.Free.Lacks(r.Needs), lacking(c.Room.Shapes, r.Needs))
	}
	return full
}

// HasRoom says whether the attempt's resources fit the room, in the request's mode.
func HasRoom(r *Request, room *tier.Room) bool {
	if summary.HasFree(room, r.Needs) || summary.HasBand(room, room.Held, r.Needs, r.Priority) || summary.HasBackfill(room, r.Needs, r.Timeout) {
		return true
	}
	switch r.Mode {
	case tier.Backlog:
		return room.Backlog.Covers(r.Needs)
	case tier.Preempt:
		return summary.HasBand(room, room.Preemptible, r.Needs, r.Priority)
	default:
		return r.Mode == tier.Reserve
	}
}

// Suits says whether a candidate could take the attempt if it were empty.
func Suits(r *Request, c *Candidate) Verdict {
	lacks := ""
	switch p := c.Profile; {
	case p.Nodes == 0:
		lacks = "nodes"
	case r.Node != "" && !holdsNode(r, c):
		lacks = "the node " + r.Node
	case r.Apart != "" && !slices.Contains(p.Levels, r.Apart):
		lacks = "a level named " + r.Apart
	default:
		lacks = cmp.Or(missingCapability(r, c), MissingLabel(r, p), lacking(p.Shapes, r.Needs))
	}
	if lacks == "" {
		return Verdict{}
	}
	return Verdict{Reason: task.ReasonUnsatisfiable, Lacks: lacks}
}

// missingCapability words a required capability that no node of the candidate has, or returns "".
func missingCapability(r *Request, c *Candidate) string {
	for _, capability := range r.Requires {
		if capability == summary.Images {
			if summary.TakesImages(c.Profile) {
				continue
			}
			return "a container runtime (node.runtime is none, or the node's log says why it does not work)"
		}
		if summary.Capable(c.Peer, c.Profile, capability) > 0 {
			continue
		}
		if old := summary.TooOld(c.Peer, c.Profile, capability); old != "" {
			return fmt.Sprintf("support for %s (%s is too old; upgrade it)", capability, old)
		}
		return "support for " + string(capability)
	}
	return ""
}

// MissingLabel returns a required "name=value" that no node of the profile has, or "".
func MissingLabel(r *Request, p *tier.Profile) string {
	missing := ""
	for name, value := range r.Require {
		label := name + "=" + value
		inherited, inherits := r.Inherited[name]
		if p.Labels[label] > 0 || p.MoreLabels || (inherits && inherited == value) {
			continue
		}
		if missing == "" || label < missing {
			missing = label
		}
	}
	return missing
}

// CanGrow reports whether a pool at or below the profile could add a node that suits the attempt.
func CanGrow(r *Request, p *tier.Profile) bool {
	return r.Node == "" && slices.ContainsFunc(p.Growth, func(g tier.Growth) bool {
		labels := summary.Inherit(r.Inherited, g.Labels)
		for name, want := range r.Require {
			if value, has := labels[name]; !has || value != want {
				return false
			}
		}
		missing := func(capability tier.Capability) bool {
			if capability == summary.Images {
				return slices.Contains(g.Capabilities, summary.NoImages)
			}
			return !slices.Contains(g.Capabilities, capability)
		}
		return g.Nodes > 0 && g.Node.Covers(r.Needs) && !slices.ContainsFunc(r.Requires, missing)
	})
}

// lacking names what the first shape lacks, unless some shape covers needs.
func lacking(shapes []task.Resources, needs task.Resources) string {
	switch {
	case summary.AnyCovers(shapes, needs):
		return ""
	case len(shapes) == 0:
		return "CPU"
	}
	return shapes[0].Lacks(needs)
}

// holdsNode reports whether the pinned node is, or may be below, the candidate. A path may start
// above or below the tier that was asked, so one must be the tail of the other.
func holdsNode(r *Request, c *Candidate) bool {
	isURL := strings.Contains(r.Node, "://")
	if c.Peer.Kind == tier.Branch {
		if isURL {
			return summary.MayHaveNode(c.Profile, r.Node)
		}
		return summary.MayHaveNode(c.Profile, r.Node[strings.LastIndexByte(r.Node, '/')+1:])
	}
	if isURL {
		return slices.Contains(c.Peer.URLs, r.Node)
	}
	path, pin := "/"+r.pathOf(c), "/"+r.Node
	return strings.HasSuffix(path, pin) || strings.HasSuffix(pin, path)
}
