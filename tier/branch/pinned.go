package branch

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/placement"
)

// refusePinned fails an attempt whose node will not take it. It speaks of that node alone.
func (c *Core) refusePinned(a *attempt, r *placement.Request) {
	absent := "there is no node " + r.Node
	a.Report.Refusals = slices.DeleteFunc(slices.Clone(a.Report.Refusals), func(refusal task.Refusal) bool {
		return refusal.Message == fmt.Sprintf("needs %v; %s", r.Needs, absent) || refusal.Message == "lacks the node "+r.Node
	})
	for _, child := range c.children.All() {
		if v := c.filter(a, r, child); !v.OK() && !slices.Contains(a.Local.Tried, child.Peer.ID) {
			if why := child.DescribePinned(r, v); why != absent {
				a.NoteRefusals(task.Refusal{Path: a.Work.Path + "/" + child.Peer.Name, Reason: v.Reason, Message: why})
			}
		}
	}
	told := task.Refusal{Reason: task.ReasonUnsatisfiable, Message: absent}
	for _, refusal := range a.Report.Refusals {
		if told.Reason == task.ReasonUnsatisfiable {
			told = refusal
		}
	}
	c.ledger.Refuse(a, told.Reason, fmt.Sprintf("needs %v; %s", r.Needs, told.Message))
}
