package downlink

import (
	"fmt"
	"time"

	"github.com/tasktier/tasktier/internal/core/sequence"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// Child is one link downward. Its exported fields are for reading.
type Child struct {
	Peer    tier.Peer     `json:"peer"`
	End     sequence.End  `json:"end"`
	Profile *tier.Profile `json:"profile,omitempty"`
	// Silent is whether its attempts have been reported unreachable.
	Silent bool `json:"silent,omitempty"`
	// LongestLease is the longest grant that it was ever given.
	LongestLease task.Duration `json:"longest_lease,omitempty"`

	// View is its summary, less what has been offered since. It shows no room unless Reachable.
	View placement.Candidate `json:"-"`

	set  *Set
	room tier.Room
	// current is whether it has reported on this connection, and reported whether to this core at all.
	current, reported bool
	suspected         bool
	busy, moved       bool

	// orders has, by attempt, what is in queue or in flight.
	orders        map[string]*order
	queue, flight []*order
	// unfit has the offers that wait for the child to greet as a release that can read them.
	unfit []*order
	// told is the standing orders that were last sent, or nil if the child may have lost them.
	standing tier.Standing
	told     *tier.Standing
	// gatherings is what it was last told to keep for gangs, and aside what View leaves out of its free room.
	gatherings []tier.Gathering
	aside      task.Resources
	lastSent   time.Time
	ping       time.Duration
	grants
}

var unknownProfile = &tier.Profile{State: tier.Unreachable}

// Reachable reports whether the child is worth an offer.
func (c *Child) Reachable() bool { return c.current && c.End.Responsive() && !c.suspected && !c.Silent }

// Reported reports whether the child has said anything to this core yet.
func (c *Child) Reported() bool { return c.reported }

// Suspect stops offers until the child is next heard from, and asks it for a sign of life.
func (c *Child) Suspect() {
	c.suspected, c.told = true, nil
	c.wake()
	c.refresh()
}

// Silence marks the child silent if it has not been heard from for this long, and reports whether
// that is new.
func (c *Child) Silence(after time.Duration) bool {
	if c.Silent || !c.set.j.Wake.Await(c.End.Heard().Add(after)) {
		return false
	}
	c.Silent = true
	c.setWantLease(false)
	c.set.j.Put(childPrefix+c.Peer.ID, c)
	c.refresh()
	return true
}

// wake has the child looked at by the next Step.
func (c *Child) wake() {
	if !c.busy {
		c.busy, c.set.busy = true, append(c.set.busy, c)
	}
}

func (c *Child) move() {
	if !c.moved {
		c.moved, c.set.moved = true, append(c.set.moved, c)
	}
}

// refresh works the view out again.
func (c *Child) refresh() {
	c.View = placement.Candidate{Peer: &c.Peer, Summary: tier.Summary{Profile: c.Profile, Room: c.room}}
	c.move()
	if c.Profile == nil {
		c.View.Profile = unknownProfile
	}
	if !c.Reachable() {
		c.View.Room = summary.Closed(&c.room)
		return
	}
	for _, list := range [...][]*order{c.flight, c.queue} {
		for _, o := range list {
			if o.offer != nil {
				summary.Take(&c.View.Room, o.offer.Needs(o.work), o.work.Priority, o.offer.Mode)
			}
		}
	}
	c.View.Room.Free = c.View.Room.Free.Minus(c.aside)
}

// Filter is placement.Filter, for a child that may be out of reach.
func (c *Child) Filter(r *placement.Request) placement.Verdict {
	if c.Reachable() {
		return placement.Filter(r, &c.View)
	}
	if v := placement.Suits(r, &c.View); !v.OK() && c.Profile != nil {
		return v
	}
	return placement.Verdict{Reason: task.ReasonInsufficientResources, Lacks: "a working link"}
}

// Tree describes the child, without its own children.
func (c *Child) Tree() tier.Tree {
	tree := summary.Describe(&c.Peer, c.View.Summary)
	if !c.Reachable() {
		tree.State = tier.Unreachable
		tree.Message = fmt.Sprintf("not heard from for %v", task.Duration(c.set.j.Now.Sub(c.End.Heard()).Round(time.Second)))
	}
	return tree
}
