package branch

import (
	"reflect"
	"slices"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/tier"
)

// view is the branch's own summary, kept up at a cost that follows what changed.
type view struct {
	rooms summary.Rooms
	room  tier.Room
	seats map[*downlink.Child]seat
	// regrouped means that children have come or gone.
	regrouped bool
	// profile is nil when it must be made again.
	profile *tier.Profile
	// published is the last profile made. An equal one is not sent again.
	published *tier.Profile
	turnover  uint64
}

// seat is a child's index in rooms, and what the profile was made from.
type seat struct {
	index     int
	profile   *tier.Profile
	reachable bool
	silent    bool
}

func (c *Core) summarise() tier.Summary {
	moved := c.children.Moved()
	if c.regrouped || c.seats == nil {
		moved = c.children.All()
		c.rooms.Reset(len(moved))
		c.seats, c.regrouped, c.profile = make(map[*downlink.Child]seat, len(moved)), false, nil
		for i, child := range moved {
			c.seats[child] = seat{index: i}
		}
	}
	for _, child := range moved {
		was, seated := c.seats[child]
		if !seated {
			continue
		}
		c.rooms.Set(was.index, child.View.Room)
		if is := (seat{was.index, child.View.Profile, child.Reachable(), child.Silent}); is != was {
			c.seats[child], c.profile = is, nil
		}
	}
	if state, message := c.ledger.State(); c.profile == nil || c.profile.State != state || c.profile.Message != message {
		c.profile = c.mergeProfiles(state, message)
		if reflect.DeepEqual(c.profile, c.published) {
			c.profile = c.published
		} else {
			c.published = c.profile
			c.turnover++
		}
	}
	if c.room = c.rooms.Total(); c.profile.State != tier.Active {
		c.room = summary.Closed(&c.room)
	}
	if c.profile.State == tier.Benched {
		c.room = tier.Room{}
	}
	c.room.Turnover += c.turnover
	return tier.Summary{Profile: c.profile, Room: c.room}
}

func (c *Core) mergeProfiles(state tier.State, message string) *tier.Profile {
	p := &tier.Profile{State: state, Message: message, Levels: []string{c.settings.Level}}
	if state == tier.Benched {
		// It may be in a cycle, round which counts would grow for ever.
		return p
	}
	own := c.settings.Capabilities
	if !c.j.MayWrite(journal.CapableFormat) {
		// An older replica could take the lead, and would pass the stored works on without their new fields.
		for _, capability := range own {
			summary.NoteTooOld(p, capability, "a replica of "+c.settings.Name)
		}
		own = nil
	}
	for _, child := range c.children.All() {
		summary.Add(p, &child.Peer, child.View.Profile, state == tier.Active && child.Reachable())
		summary.AddCapabilities(p, own, &child.Peer, child.View.Profile)
	}
	if state == tier.Active {
		c.pool.AddGrowth(p)
	}
	for i, growth := range p.Growth {
		p.Growth[i].Capabilities = slices.DeleteFunc(slices.Clone(growth.Capabilities), func(has tier.Capability) bool { return !slices.Contains(own, has) })
	}
	summary.Label(p, c.settings.Labels)
	return p
}
