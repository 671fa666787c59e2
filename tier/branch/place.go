package branch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/group"
	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

const (
	// settleTime is how long a rebuilt branch waits for its children before it refuses anything.
	settleTime = 5 * time.Second
	// sample is how many children with free room are compared for a plain spread. The best of so
	// many is nearly the best of all, and the cost does not grow with the pool.
	sample = 16
	// weightPinned outweighs any rank, and weightCrowding any strategy.
	weightPinned   = 1e7
	weightCrowding = 10
	maxPins        = 4096
)

// groupAt names a group below one child.
type groupAt struct{ group, child string }

// placer is what placement remembers.
type placer struct {
	members group.Census[groupAt]
	// pins has the child under which each pinned node was last found.
	pins map[string]string
	warm warmth
	// next is where the next sample starts.
	next int
	// In this turn, the first so many filled of the pool's line have no room for filledFor.
	filled    int
	filledFor task.Resources
}

func newPlacer() placer {
	return placer{members: group.Census[groupAt]{}, pins: map[string]string{}, warm: warmth{}}
}

func (c *Core) countMember(a *attempt, child *downlink.Child, n int) {
	if name := a.Group(); name != "" {
		c.members.Count(groupAt{name, child.Peer.ID}, a.Member(), n)
	}
	if n < 0 && a.Report.Node != "" {
		c.notePin(a, child)
	}
}

func (c *Core) notePin(a *attempt, child *downlink.Child) {
	if node := placement.NewRequest(a.Work, &a.Offer).Node; node != "" {
		if len(c.pins) >= maxPins {
			clear(c.pins)
		}
		c.pins[node] = child.Peer.ID
	}
}

// placeAll finds a child for each attempt that has none, highest priority first.
func (c *Core) placeAll() {
	c.filled = 0
	slices.SortStableFunc(c.unplaced, func(a, b *attempt) int { return cmp.Compare(b.Work.Priority, a.Work.Priority) })
	c.unplaced = slices.DeleteFunc(c.unplaced, c.place)
}

// place offers or ends an attempt. It returns false if that must wait for the children to report.
func (c *Core) place(a *attempt) bool {
	state, message := c.ledger.State()
	switch {
	case a.Final():
	case a.Cancel != nil:
		c.ledger.Drop(a)
	case a.Local.recalled:
		c.ledger.Refuse(a, task.ReasonInsufficientResources, "handed back at its owner's wish")
	case state != tier.Active:
		c.ledger.Refuse(a, task.ReasonInsufficientResources, message)
	case c.ledger.JoinGroup(a):
		if len(a.Local.Tried) > 1 && a.Offer.Mode == tier.Backlog {
			// It has waited enough here. Its owner has the better view.
			a.Offer.Mode = tier.Now
		}
		r := placement.NewRequest(a.Work, &a.Offer)
		if child := c.pick(a, &r); child != nil {
			a.Local.Child = child.Peer.ID
			c.ledger.Save(a)
			c.hold(a, child)
			child.Offer(a.Work, a.Offer)
		} else if c.settled() {
			c.refuse(a, &r)
		} else {
			return false
		}
	}
	return true
}

func (c *Core) settled() bool {
	unheard := func(child *downlink.Child) bool { return !child.Reported() && !child.Silent }
	if !c.settleBy.IsZero() && (!slices.ContainsFunc(c.children.All(), unheard) || c.j.Wake.Await(c.settleBy)) {
		c.settleBy = time.Time{}
	}
	return c.settleBy.IsZero()
}

// pick returns the best child that has not been tried, or nil.
func (c *Core) pick(a *attempt, r *placement.Request) *downlink.Child {
	all := c.children.All()
	first, enough := 0, len(all)
	plain := r.Key == "" && r.Node == "" && r.Prefer == "" && r.Strategy != task.Pack && len(c.settings.Rules) == 0
	if plain && len(all) > sample {
		first, enough = c.next%len(all), sample
	}
	// While there is free room anywhere, only children that have some count toward the sample.
	wantFree := enough < len(all) && summary.HasFree(&c.room, r.Needs)
	var best *downlink.Child
	var bestRank float64
	consider := func(child *downlink.Child, bonus float64) bool {
		if child == nil || !c.filter(a, r, child).OK() || slices.Contains(a.Local.Tried, child.Peer.ID) {
			return false
		}
		if rank := c.rank(a, r, child) + bonus; best == nil || rank > bestRank {
			best, bestRank = child, rank
		}
		return true
	}
	for i := 0; i < len(all) && enough > 0; i++ {
		if child := all[(first+i)%len(all)]; consider(child, 0) && (!wantFree || summary.HasFree(&child.View.Room, r.Needs)) {
			enough, c.next = enough-1, first+i+1
		}
	}
	if wantFree {
		// A sample may miss the machine that the pool fills first.
		for _, child := range c.unfilled(r.Needs) {
			if summary.HasFree(&child.View.Room, r.Needs) && consider(child, 0) {
				break
			}
		}
	}
	// A key or a group says better where the user wants it.
	if r.Key == "" && r.Group == "" {
		for _, id := range c.warm.children(a.Work.Spec) {
			consider(c.children.Child(id), weightWarm)
		}
	}
	return best
}

// unfilled returns the pool's line from its first child that has room.
func (c *Core) unfilled(needs task.Resources) []*downlink.Child {
	if !needs.Covers(c.filledFor) {
		c.filled = 0
	}
	line := c.pool.Line()
	for c.filledFor = needs; c.filled < len(line) && !summary.HasFree(&line[c.filled].View.Room, needs); {
		c.filled++
	}
	return line[c.filled:]
}

func (c *Core) filter(a *attempt, r *placement.Request, child *downlink.Child) placement.Verdict {
	v := child.Filter(r)
	if v.OK() && ledger.KeepsApart(a.Work, child.Peer.Kind, child.Peer.Level) && a.Crowded(c.members[groupAt{a.Group(), child.Peer.ID}]) {
		return placement.Verdict{Reason: task.ReasonInsufficientResources, Lacks: "a place in group " + r.Group}
	}
	for _, rule := range c.settings.Rules {
		if v.OK() {
			v = rule.Filter(r, &child.View)
		}
	}
	return v
}

func (c *Core) rank(a *attempt, r *placement.Request, child *downlink.Child) float64 {
	rank := placement.Rank(r, &child.View)
	if r.Node != "" && c.pins[r.Node] == child.Peer.ID {
		rank += weightPinned
	}
	if r.Group != "" && r.Key == "" && r.Strategy != task.Pack {
		rank -= weightCrowding * float64(len(c.members[groupAt{a.Group(), child.Peer.ID}])) / float64(max(child.View.Profile.Active, 1))
	}
	if c.pool.Exists() {
		rank += c.pool.Rank(r, &child.View)
	}
	for _, rule := range c.settings.Rules {
		rank += rule.Rank(r, &child.View)
	}
	return rank
}

// refuse fails an attempt that no child will take, and says who would not, and why.
func (c *Core) refuse(a *attempt, r *placement.Request) {
	if r.Node != "" {
		c.refusePinned(a, r)
		return
	}
	full := a.Local.Full || placement.CanGrow(r, c.summarise().Profile)
	lacking, inactive := map[string]int{}, 0
	for _, child := range c.children.All() {
		if slices.Contains(a.Local.Tried, child.Peer.ID) {
			continue
		}
		v := c.filter(a, r, child)
		full = full || v.Reason == task.ReasonInsufficientResources
		p := child.View.Profile
		nodes := max(p.Nodes, 1)
		if v.Reason == task.ReasonInsufficientResources && p.Active > 0 {
			// A node that takes no work may have room to spare.
			nodes, inactive = p.Active, inactive+p.Nodes-p.Active
		}
		lacking[v.Lacks] += nodes
		a.NoteRefusals(task.Refusal{Path: a.Work.Path + "/" + child.Peer.Name, Reason: v.Reason, Message: "lacks " + v.Lacks})
	}
	var parts []string
	if len(a.Local.Tried) > 0 && len(a.Report.Refusals) > 0 {
		first := a.Report.Refusals[0]
		parts = append(parts, first.Path+" refused: "+first.Message)
	}
	for _, what := range slices.Sorted(maps.Keys(lacking)) {
		parts = append(parts, summary.Lacking(lacking[what], what))
	}
	if inactive > 0 {
		parts = append(parts, fmt.Sprintf("%d draining, benched or unreachable", inactive))
	}
	if len(parts) == 0 {
		parts = append(parts, c.settings.Name+" has no nodes")
	}
	reason := task.ReasonUnsatisfiable
	if full {
		reason = task.ReasonInsufficientResources
	}
	c.ledger.Refuse(a, reason, fmt.Sprintf("needs %v; %s", r.Needs, strings.Join(parts, ", ")))
}
