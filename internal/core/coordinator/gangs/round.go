package gangs

import (
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// standing is how far one rank's attempt has come.
type standing uint8

const (
	// An idle rank has no attempt. A placed one has its room, and a held one is ready.
	idle standing = iota
	offered
	placed
	held
	started
	standings
)

// census counts the ranks by their standing, so that news of one costs no look at the others.
type census struct {
	ranks  []standing
	counts [standings]int
	// troubled has the ranks that have been cancelled or are out of reach, until that is acted on.
	troubled []*scheduler.Task
	// rosterSent is whether this core has sent the roster.
	rosterSent bool
}

// atLeast counts the ranks that have come so far. Idle ones are not counted.
func (c *census) atLeast(s standing) (n int) {
	for _, count := range c.counts[s:] {
		n += count
	}
	return n
}

func standingOf(t *scheduler.Task) standing {
	switch live := t.Attempts(); {
	case len(live) == 0:
		return idle
	case live[0].Run.State == task.Running:
		return started
	case live[0].Hold != nil:
		return held
	case live[0].Run.Node != "":
		return placed
	}
	return offered
}

// Review implements scheduler.Gang.
func (g *Gang) Review(t *scheduler.Task) {
	if g.Phase == closed {
		return
	}
	if g.ranks == nil {
		g.ranks = make([]standing, g.stage.Size())
	}
	g.counts[g.ranks[t.Index]]--
	g.ranks[t.Index] = standingOf(t)
	g.counts[g.ranks[t.Index]]++
	if live := t.Attempts(); t.Cancel != nil || (len(live) > 0 && g.m.scheduler.Unreachable(live[0])) {
		g.troubled = append(g.troubled, t)
	}
	g.touch()
}

// rank returns the task of a rank, which it has made if need be, or nil if that is over.
func (g *Gang) rank(index int) *scheduler.Task {
	if g.stage.IsUnmade(index) && g.stage.Fate() == nil {
		return g.stage.Make(index)
	}
	if t := g.stage.Kept()[index]; t != nil && !t.Final() {
		return t
	}
	return nil
}

// offer begins a round: it numbers the ranks node by node, and offers each to its seat. All of that is
// one commit, so that no rebuilt core finds a gang half offered.
func (g *Gang) offer(at string, taken []tier.Seat) {
	g.Round, g.Tier, g.Nodes, g.Roster, g.Cause, g.rosterSent = g.m.j.NewID(), at, nil, nil, nil, false
	g.enter(holding)
	g.stage.Common().DropWork()
	index := 0
	for _, seat := range taken {
		g.Nodes = append(g.Nodes, task.GangNode{Path: seat.Path, FirstRank: index, Ranks: seat.Ranks})
		offer := tier.Offer{Seat: seat.Path, Number: g.Number + 1}
		if seat.Kind != tier.SeatFree {
			offer.Mode = tier.Preempt
		}
		for end := index + seat.Ranks; index < end; index++ {
			g.m.scheduler.OfferRank(g.rank(index), at, offer)
		}
	}
}

// start commits the roster of a gang whose ranks are all held.
func (g *Gang) start() {
	holdOf := func(index int) *tier.Hold { return g.stage.Kept()[index].Live[0].Hold }
	g.Roster = &tier.Roster{Round: g.Round, Port: holdOf(0).Port, Secret: holdOf(0).Secret}
	for _, node := range g.Nodes {
		g.Roster.Nodes = append(g.Roster.Nodes, tier.RosterNode{Host: holdOf(node.FirstRank).Host, Ranks: node.Ranks})
	}
	for index := 0; index < g.stage.Size() && holdOf(index).PMIPort != 0; index++ {
		g.Roster.PMIPorts = append(g.Roster.PMIPorts, holdOf(index).PMIPort)
	}
	g.beginGeneration()
	g.refusals, g.avoided, g.patience = 0, nil, patience{}
	g.enter(running)
}

// sendRoster also serves a rebuilt core, which cannot know whether the roster arrived.
func (g *Gang) sendRoster() {
	for index := 0; !g.rosterSent && index < g.stage.Size(); index++ {
		if t := g.stage.Kept()[index]; t != nil && len(t.Attempts()) > 0 {
			g.m.scheduler.StartRanks(t.Live[0], g.Roster)
			g.rosterSent = true
		}
	}
}

// release gives up a round that has not started. The gang keeps its place, and nothing is spent.
func (g *Gang) release(why string) {
	if g.Phase == holding {
		g.noteRefusal(why)
		g.enter(releasing)
	}
}

// advance does what the gang's phase calls for.
func (g *Gang) advance() {
	g.seeToTroubled()
	size, live := g.stage.Size(), g.atLeast(offered)
	switch g.Phase {
	case waiting, closed:
	case holding:
		if !g.wanted {
			g.enter(releasing)
		} else if g.counts[held] == size {
			g.start()
		}
	case running:
		if g.sendRoster(); live == 0 {
			g.conclude()
		}
	case releasing:
		if g.eachRank(g.endRank) && g.atLeast(offered) == 0 {
			g.enter(waiting)
		}
	case ending:
		if g.eachRank(g.endRank) && g.atLeast(offered) == 0 {
			g.conclude()
		}
	case clearing:
		if g.eachRank(g.clearRank) {
			g.Cause = nil
			g.enter(waiting)
		}
	case closing:
		g.close()
	}
}

// eachRank does a phase's work for the ranks, as many as the turn has room for. It reports whether it is
// done. A rebuilt core does all of it again.
func (g *Gang) eachRank(do func(index int)) bool {
	for g.next < g.stage.Size() {
		if g.m.j.Yield() {
			g.touch()
			return false
		}
		g.next++
		do(g.next - 1)
	}
	return true
}
