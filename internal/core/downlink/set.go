// Package downlink is the half of a parent that faces its children, the same in a coordinator and a
// branch. It owns the links, the orders that are yet to be acknowledged, the view of each child's
// room, silence, and the leases that were granted. It does no I/O.
package downlink

import (
	"cmp"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/wire"
	"github.com/tasktier/tasktier/tier"
)

const (
	childPrefix = "child/"
	// A child's mark changes with each report, and the rest of its record seldom. So from CapableFormat
	// on it is also stored apart, and the later of the two holds.
	markPrefix = "mark/"
)

// Set is one parent's children.
type Set struct {
	j        *journal.Journal
	children map[string]*Child
	// sorted is by name, then id.
	sorted  []*Child
	orphans orphans
	// busy has the children for which a message may be due, and moved those whose view has changed.
	busy, moved []*Child
	wanting     int
	lease       Lease
}

// Open loads the children. None is connected, and the silence of each is counted from now.
func Open(j *journal.Journal, boot tier.Boot) (*Set, error) {
	s := &Set{j: j, children: map[string]*Child{}}
	err := cmp.Or(
		s.orphans.load(boot),
		journal.Each(boot, childPrefix, func(_ string, c *Child) {
			// The leader before may have granted a lease just now.
			c.leasedUntil = j.Now.Add(time.Duration(c.LongestLease))
			s.add(c)
		}),
	)
	if err != nil {
		return nil, err
	}
	return s, journal.Each(boot, markPrefix, func(id string, mark *wire.Stamp) { s.children[id].End.Restore(tier.Stamp(*mark)) })
}

func (s *Set) add(c *Child) {
	c.set, c.orders = s, map[string]*order{}
	c.End.Open(s.j)
	s.children[c.Peer.ID] = c
	i, _ := slices.BinarySearchFunc(s.sorted, c, compareChildren)
	s.sorted = slices.Insert(s.sorted, i, c)
	for _, o := range s.orphans.of(c.Peer.ID) {
		c.Cancel(o.Cancel, o.Fenced)
	}
	c.refresh()
}

func compareChildren(a, b *Child) int {
	return cmp.Or(cmp.Compare(a.Peer.Name, b.Peer.Name), cmp.Compare(a.Peer.ID, b.Peer.ID))
}

// Child returns the child with this id, or nil.
func (s *Set) Child(id string) *Child { return s.children[id] }

// All returns the children by name. The list must not be modified, nor kept past a change.
func (s *Set) All() []*Child { return s.sorted }

// Connected takes a connection to a child, which may be new.
func (s *Set) Connected(peer tier.Peer) *Child {
	c := s.children[peer.ID]
	if c == nil {
		c = &Child{Peer: peer}
		s.add(c)
		// One that was forgotten may still keep seats for a gang that has long since started.
		c.tellGatherings(nil)
	}
	renamed := c.Peer.Name != peer.Name
	if c.Peer = peer; renamed {
		slices.SortFunc(s.sorted, compareChildren)
	}
	c.End.Connect()
	c.told, c.suspected, c.queue, c.unfit = nil, false, append(c.queue, c.unfit...), nil
	s.j.Put(childPrefix+peer.ID, c)
	c.wake()
	c.refresh()
	return c
}

// Disconnected stops offers to a child. Its attempts stay as they are.
func (s *Set) Disconnected(id string) {
	if c := s.children[id]; c != nil {
		c.End.Disconnect()
		c.current = false
		c.refresh()
	}
}

// Remove forgets a child, whose attempts must have been abandoned.
func (s *Set) Remove(c *Child) {
	c.setWantLease(false)
	c.End.Disconnect()
	delete(s.children, c.Peer.ID)
	s.sorted = slices.DeleteFunc(s.sorted, func(other *Child) bool { return other == c })
	s.j.Delete(childPrefix + c.Peer.ID)
	s.j.Delete(markPrefix + c.Peer.ID)
	s.j.Confirm()
	s.j.Emit(tier.Hangup{Peer: c.Peer.ID})
}

// News is what a message told the parent.
type News struct {
	Child   *Child
	Reports []tier.Report
	Answers []*tier.Answer
	// Returned means that the child had been marked silent.
	Returned bool
}

// Receive takes a message. Its News has no Child if there is nothing to act on.
func (s *Set) Receive(from string, m *tier.Message) News {
	c := s.children[from]
	if c == nil {
		return News{}
	}
	arrival := c.End.Take(c.Peer.Name, true, m)
	c.wake()
	if !arrival.Fresh {
		return News{}
	}
	news := News{Child: c, Returned: c.Silent}
	if arrival.Acked {
		c.acknowledged()
	}
	if arrival.Reborn {
		c.told, c.lastGrant = nil, time.Time{}
		c.Gather(c.gatherings)
		s.j.PutLater(childPrefix+from, c)
	}
	if c.suspected = false; c.Silent {
		c.Silent = false
		s.j.Put(childPrefix+from, c)
	}
	if m.Room != nil {
		c.room = *m.Room
	}
	if r := m.Reports; r != nil {
		news.Reports, news.Answers, c.reported = r.Attempts, r.Answers, true
		c.setWantLease(r.WantLease)
		if r.Profile != nil {
			c.Profile = r.Profile
		}
		c.current = c.Profile != nil
		switch {
		case r.Profile == nil && len(r.Attempts) == 0:
		case r.Profile == nil && s.j.MayWrite(journal.CapableFormat):
			s.j.PutLater(markPrefix+from, (*wire.Stamp)(&c.End.Mark))
		default:
			s.j.PutLater(childPrefix+from, c)
		}
	}
	c.refresh()
	return news
}

// Moved returns the children whose view has changed since it was last called.
func (s *Set) Moved() []*Child {
	moved := s.moved
	s.moved = nil
	for _, c := range moved {
		c.moved = false
	}
	return moved
}

// Step sends what is due.
func (s *Set) Step() {
	s.busy = slices.DeleteFunc(s.busy, func(c *Child) bool {
		c.send()
		c.busy = c.End.Waiting() || (c.End.Connected() && c.ping > 0)
		return !c.busy
	})
}
