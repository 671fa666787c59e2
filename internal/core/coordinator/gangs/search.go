package gangs

import (
	"cmp"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/seats"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

const (
	// A tier that had no room is surveyed again once it reports a change, or else after a pause that doubles.
	firstPause = 100 * time.Millisecond
	lastPause  = 30 * time.Second
	// maxRefusals is how many rounds a gang may lose on a route that fails.
	maxRefusals = 3
	// maxAvoided bounds the nodes that a gang remembers as having refused it.
	maxAvoided = 64
)

// search is how a gang's wait for room stands. None of it is stored.
type search struct {
	// question is its surveys, but for what differs between them. Each of its Ranks stands for each of the
	// gang's, or for all of them if they must share a node.
	question tier.Survey
	request  placement.Request
	each     int
	findings map[string]*finding
	// asking is the desk whose survey is this gang's, and gathering the one that keeps seats for it.
	asking, gathering *desk
	// since is when it began to wait, and deadline its route's max_wait.
	since    time.Time
	deadline *timer.Timer
	// refusals counts the rounds lost since it last started, of which refusal explains the last.
	refusals int
	refusal  string
	retryAt  time.Time
	// avoided has the paths of the nodes that did not hold a rank in those rounds.
	avoided []string
	patience
}

// finding is a tier's last answer to a gang.
type finding struct {
	// turnover and profile are those of the tier's summary when it was asked.
	turnover uint64
	profile  *tier.Profile
	at       time.Time
	pause    time.Duration
	kinds    []tier.SeatKind
	// answered is false if the survey timed out.
	answered bool
	capacity int
	lacks    string
	step     seats.Step
	free     int
}

func (g *Gang) route() *routes.Route { return g.m.scheduler.RouteOf(g.stage.Common()) }

func (g *Gang) has(step routes.Step) bool { return slices.Contains(g.route().WhenFull, step) }

func (g *Gang) beginSearch() {
	work := g.m.scheduler.WorkOf(catalog.Preview(g.stage, 0))
	g.request, g.findings, g.each = placement.NewRequest(work, &tier.Offer{}), map[string]*finding{}, 1
	g.question = tier.Survey{
		Gang: g.order(), Ranks: g.stage.Size(), Needs: g.request.Needs, Placement: *cmp.Or(work.Spec.Placement, &task.Placement{}),
		Requires: g.request.Requires, Timeout: g.request.Timeout, Labels: g.request.Labels, Within: g.spec.Within,
	}
	if q := &g.question; q.Within == task.ApartNode {
		g.each, q.Ranks, q.Needs, q.Within = q.Ranks, 1, g.Whole(), ""
	}
	now := g.m.j.Now
	// The time was set by another machine's clock, perhaps.
	g.ReadyAt = now.Add(min(max(g.ReadyAt.Sub(now), 0), time.Minute))
	g.since = cmp.Or(g.since, g.ReadyAt)
	g.deadline = g.m.j.NewTimer(g.watchDeadline)
	g.deadline.Set(now)
}

// pauseSearch follows a gang's leaving the queue. One that is only between two tries keeps what it has gathered.
func (g *Gang) pauseSearch() {
	g.deadline.Stop()
	if g.asking != nil {
		g.asking.stopAsking()
	}
	if g.gathering != nil && (!g.wanted || (g.Phase != holding && g.Phase != releasing)) {
		g.gathering.stopGathering()
	}
}

func (g *Gang) watchDeadline() {
	if limit := g.route().MaxWait; limit > 0 && g.deadline.Await(g.since.Add(time.Duration(limit))) {
		why := g.m.scheduler.ExplainFeed(&g.feed, 0)
		g.giveUp(task.ReasonInsufficientResources, "waited for "+limit.String()+"; "+why.Message)
	}
}

func (g *Gang) giveUp(reason task.Reason, message string) {
	g.fail(cause{Rank: nobody, Final: true, Run: task.Run{State: task.Fail, Reason: reason, Message: message}})
}

// choose keeps away from nodes that have refused a rank, if the gang can start without them. A survey
// does not know of all that a node may refuse for, such as its ports, or other members of a group.
func (g *Gang) choose(s *tier.Survey, all []tier.Seat) seats.Plan {
	if len(g.avoided) > 0 {
		others := slices.DeleteFunc(slices.Clone(all), func(seat tier.Seat) bool { return slices.Contains(g.avoided, seat.Path) })
		if plan := seats.Choose(s, others); plan.Step == seats.Take {
			return plan
		}
	}
	return seats.Choose(s, all)
}

func (g *Gang) avoid(rank int) {
	i := slices.IndexFunc(g.Nodes, func(node task.GangNode) bool { return rank < node.FirstRank+node.Ranks })
	if i >= 0 && !slices.Contains(g.avoided, g.Nodes[i].Path) {
		g.avoided = append(g.avoided[max(len(g.avoided)-maxAvoided+1, 0):], g.Nodes[i].Path)
	}
}

func (g *Gang) noteRefusal(why string) {
	g.refusal, g.retryAt = why, g.m.j.Now.Add(min(firstPause/8<<min(g.refusals, 16), lastPause))
	g.refusals++
}

func (g *Gang) ready() bool {
	return g.feed.Queued() && g.asking == nil && g.m.again.Await(g.ReadyAt) && g.m.again.Await(g.retryAt)
}

// Serve implements scheduler.Server. It only asks: what is to be done follows from the answer.
func (g *Gang) Serve() bool {
	tiers, complete := g.m.scheduler.TiersOf(g.stage.Common())
	if !g.ready() || !complete {
		return false
	}
	if !g.deadline.Pending() {
		// The route may have been given a max_wait.
		if g.watchDeadline(); !g.feed.Queued() {
			return true
		}
	}
	// Free room in any of the route's tiers comes before what its steps could make in the first.
	hopeful := func(name string) bool { return g.suits(name) && g.worthAsking(name, []tier.SeatKind{tier.SeatFree}) }
	if i := slices.IndexFunc(tiers, hopeful); i >= 0 && len(tiers) > 1 {
		g.m.desk(tiers[i]).ask(g, []tier.SeatKind{tier.SeatFree})
		return false
	}
	for _, name := range tiers {
		if d := g.m.desk(name); d != g.gathering && g.suits(name) {
			if kinds := g.kindsAt(d); g.worthAsking(name, kinds) {
				d.ask(g, kinds)
				return false
			}
		}
	}
	if g.has(routes.Fail) && (g.refusals >= maxRefusals || !slices.ContainsFunc(tiers, g.mayYetTake)) {
		why := g.Why()
		if why.Reason != task.ReasonUnsatisfiable {
			why.Reason = task.ReasonInsufficientResources
		}
		g.giveUp(why.Reason, why.Message)
		return true
	}
	return false
}

// lacking names what a tier's summary shows that no node has, or can get.
func (g *Gang) lacking(child *downlink.Child) string {
	switch p := child.View.Profile; {
	case g.question.Within != "" && !slices.Contains(p.Levels, g.question.Within):
		return "a level named " + g.question.Within
	case g.has(routes.Grow) && placement.CanGrow(&g.request, p):
		return ""
	}
	return placement.Suits(&g.request, &child.View).Lacks
}

func (g *Gang) suits(name string) bool {
	child := g.m.scheduler.Link(name)
	return child != nil && child.Reachable() && g.lacking(child) == ""
}

// mayYetTake reports whether a gang whose route fails has still to hear a tier's last word.
func (g *Gang) mayYetTake(name string) bool {
	if !g.suits(name) {
		return g.m.scheduler.MayAnswer(name)
	}
	f := g.findings[name]
	return f == nil || !f.answered || f.step != seats.Nothing
}

// kindsAt returns the kinds of seat that the gang could use in a tier, in its route's order.
func (g *Gang) kindsAt(d *desk) []tier.SeatKind {
	kinds := []tier.SeatKind{tier.SeatFree}
	for _, step := range g.route().WhenFull {
		switch {
		case step == routes.Preempt:
			kinds = append(kinds, tier.SeatPreempt, tier.SeatPreemptGang)
		case step == routes.Grow:
			kinds = append(kinds, tier.SeatGrow)
		case step == routes.Wait && d.welcomes(g):
			kinds = append(kinds, tier.SeatTimed, tier.SeatUntimed)
		}
	}
	return kinds
}

// worthAsking reports whether a survey for these kinds of seat could tell the gang something that it can use.
func (g *Gang) worthAsking(name string, kinds []tier.SeatKind) bool {
	d, f, child := g.m.desk(name), g.findings[name], g.m.scheduler.Link(name)
	fits := g.seemsToFit(d, child, kinds)
	if f == nil {
		// The first survey also finds whether it could ever fit.
		return fits || slices.Equal(kinds, g.kindsAt(d))
	}
	if f.answered && f.capacity < g.question.Ranks && slices.Contains(f.kinds, tier.SeatGrow) == g.has(routes.Grow) {
		return f.profile != child.View.Profile && g.m.again.Await(f.at.Add(f.pause/16))
	}
	gathers := slices.Contains(kinds, tier.SeatTimed) || (slices.Contains(kinds, tier.SeatGrow) && d.welcomes(g))
	switch {
	case slices.ContainsFunc(kinds, func(k tier.SeatKind) bool { return !slices.Contains(f.kinds, k) }), gathers && f.step == seats.Grow && d != g.gathering:
		return true
	case !fits && !gathers && f.answered:
		return false
	case f.profile == child.View.Profile && f.turnover == child.View.Room.Turnover:
		// Waiting longer can change nothing for one that keeps its seats, unless they are given up.
		return (d != g.gathering || fits || !f.answered) && g.m.again.Await(f.at.Add(f.pause))
	case fits:
		return g.m.again.Await(f.at.Add(min((f.pause-firstPause)/16, time.Second)))
	}
	// Such a survey may reach every node.
	return g.m.again.Await(f.at.Add(max(500*time.Millisecond, time.Duration(child.View.Profile.Nodes)*2*time.Millisecond)))
}

// seemsToFit reports whether a tier's summary shows room for the whole gang now.
func (g *Gang) seemsToFit(d *desk, child *downlink.Child, kinds []tier.SeatKind) bool {
	room, priority := &child.View.Room, g.question.Gang.Priority
	behind := d.gatherer != nil && d.gatherer.question.Gang.Compare(&g.question.Gang) < 0
	if !behind {
		// Room that is held at its own priority may be kept for itself, or for a later gang.
		priority++
	}
	more := summary.BandFor(room.Held, priority).Total
	if slices.Contains(kinds, tier.SeatPreempt) {
		more = more.Plus(summary.BandFor(room.Preemptible, g.question.Gang.Priority).Total)
	}
	timeout := g.question.Timeout
	if b := room.Backfill; b != nil && timeout > 0 && timeout <= b.For && (!behind || time.Duration(timeout) <= d.until.Sub(g.m.j.Now)) {
		more = more.Max(b.Total)
	}
	return room.Free.Plus(more).Covers(seats.Times(g.question.Needs, g.question.Ranks))
}
