package branch

import (
	"strings"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// gangs is what a branch remembers for gangs. None of it is stored.
type gangs struct {
	inquiries map[string]*inquiry
	// growFor is what the gatherings ask of this branch's own pool.
	growFor []tier.Demand
	// regather means that the children are to be told of the gatherings again.
	regather bool
}

// passGangsDown follows placement, so that a survey's answer reflects every offer that came before it.
func (c *Core) passGangsDown(inbox *ledger.Inbox[local]) {
	for _, a := range inbox.Started {
		c.start(a)
	}
	if inbox.Regathered || c.regather {
		c.shareGatherings()
	}
	for _, s := range inbox.Surveys {
		c.survey(s)
	}
}

// start passes on the roster of a rank that is not yet known to run, if it has one.
func (c *Core) start(a *attempt) {
	child := c.children.Child(a.Local.Child)
	if roster := c.ledger.Roster(a); roster != nil && child != nil && a.Report.State == task.Pending {
		child.Start(roster)
	}
}

// shareGatherings tells each child of the seats that are kept below it.
func (c *Core) shareGatherings() {
	c.growFor, c.regather = nil, false
	shares := map[string][]tier.Gathering{}
	for _, g := range c.ledger.Gatherings() {
		share := g.Gathering
		if share.Seats, share.Wait = nil, 0; g.Until.After(c.j.Now) {
			share.Wait = task.Duration(g.Until.Sub(c.j.Now))
		}
		for _, seat := range g.Seats {
			_, below, deeper := strings.Cut(seat.Path, "/")
			if !deeper {
				c.growFor = append(c.growFor, tier.Demand{
					Needs: g.Needs, Require: g.Require, Count: seat.Ranks, Priority: g.Gang.Priority, MaxPerNode: g.MaxPerNode, Grow: true,
				})
				continue
			}
			name, _, _ := strings.Cut(below, "/")
			if n := len(shares[name]); n == 0 || shares[name][n-1].Gang.ID != g.Gang.ID {
				shares[name] = append(shares[name], share)
			}
			last := &shares[name][len(shares[name])-1]
			seat.Path = below
			last.Seats = append(last.Seats, seat)
		}
	}
	for _, child := range c.children.All() {
		child.Gather(shares[child.Peer.Name])
	}
}

func (c *Core) takeAnswers(news *downlink.News) {
	for _, answer := range news.Answers {
		if answer != nil {
			c.hear(news.Child, answer)
		}
	}
}
