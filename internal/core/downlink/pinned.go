package downlink

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// DescribePinned words why the child will not do for a request that is pinned to a node, as news of that node.
func (c *Child) DescribePinned(r *placement.Request, v placement.Verdict) string {
	p, node := c.View.Profile, r.Node
	if c.Peer.Kind != tier.Branch {
		node = c.Peer.Name
	}
	switch {
	case v.Lacks == "the node "+r.Node:
		return "there is no node " + r.Node
	case v.Reason == task.ReasonUnsatisfiable:
		return node + " lacks " + v.Lacks
	case !c.Reachable():
		return c.Peer.Name + " does not answer"
	case p.State != tier.Active:
		if state, isState := strings.CutPrefix(p.Message, "it "); isState {
			return c.Peer.Name + " " + state
		}
		return fmt.Sprintf("%s takes no work: %s", c.Peer.Name, cmp.Or(p.Message, string(p.State)))
	case strings.HasPrefix(v.Lacks, "a "):
		return node + " lacks " + v.Lacks
	}
	return node + " has no free " + v.Lacks
}
