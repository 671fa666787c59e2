package gangs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/seats"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	surveyPatience = 8 * time.Second
	// A gang that waits on tasks with no timeout picks its nodes afresh after a time that doubles from
	// firstStay. Once that is past longStay it also lets go of all for a rest, so that its holds expire.
	firstStay = 5 * time.Second
	longStay  = 5 * time.Minute
	rest      = 30 * time.Second
	// settling is how long a tier's summary may still change because a gang has started.
	settling = time.Second
)

// patience is how long a gang stays on the nodes that it waits on.
type patience struct {
	stay              time.Duration
	roamAt, restUntil time.Time
}

// desk is a coordinator's dealings about gangs with one tier. It has one survey out at a time, so that two
// gangs are never shown the same seats, and keeps seats for one gang: the first that had to wait.
type desk struct {
	m    *Manager
	name string

	asker    *Gang
	survey   *tier.Survey
	asked    *downlink.Child
	deadline *timer.Timer
	// turnover and profile are those of the tier's summary when it was asked.
	turnover uint64
	profile  *tier.Profile

	gatherer *Gang
	// plan is the gatherer's, and kept what keeper was last told to keep for it, until it can start.
	plan   seats.Plan
	kept   []tier.Seat
	keeper *downlink.Child
	until  time.Time
	courtesy
}

// courtesy keeps a line of gangs from shutting out the tasks that are ahead of them. Once one gang has
// jumped those, the next gathers only after room has been coming free for the route's reserve_after.
type courtesy struct {
	jumpedAt, movedAt time.Time
	settled           uint64
}

func (m *Manager) desk(name string) *desk {
	if m.desks[name] == nil {
		d := &desk{m: m, name: name}
		d.deadline = m.j.NewTimer(func() { d.conclude(nil) })
		m.desks[name] = d
	}
	return m.desks[name]
}

// welcomes reports whether the desk would keep seats for a gang.
func (d *desk) welcomes(g *Gang) bool {
	switch {
	case g.gathering != nil:
		return g.gathering == d
	case !d.m.again.Await(g.restUntil):
		return false
	case d.gatherer != nil:
		return g.question.Gang.Priority > d.gatherer.question.Gang.Priority
	}
	since := d.m.scheduler.OldestPassedOver(d.name)
	if since.IsZero() || !since.Before(d.jumpedAt) {
		return true
	}
	turnover := d.m.scheduler.Link(d.name).View.Room.Turnover
	if !d.m.again.Await(d.jumpedAt.Add(settling)) || d.settled == 0 {
		d.settled = turnover
	}
	if turnover != d.settled {
		d.movedAt = cmp.Or(d.movedAt, d.m.j.Now)
	}
	return !d.movedAt.IsZero() && d.m.again.Await(d.movedAt.Add(time.Duration(g.route().ReserveAfter)))
}

// ask surveys the tier for a gang, unless another's survey is out.
func (d *desk) ask(g *Gang, kinds []tier.SeatKind) {
	if d.asker != nil {
		return
	}
	survey := g.question
	survey.ID, survey.Kinds, survey.Patience = d.m.newSurveyID(), kinds, task.Duration(surveyPatience)
	survey.Roam = g.gathering == d && !d.m.j.Now.Before(g.roamAt)
	d.asker, d.survey, d.asked, g.asking = g, &survey, d.m.scheduler.Link(d.name), d
	d.turnover, d.profile = d.asked.View.Room.Turnover, d.asked.View.Profile
	d.deadline.Set(d.m.j.Now.Add(surveyPatience))
	d.asked.Survey(&survey)
	if whole := g.Whole(); d.asked.View.Room.Free.Covers(whole) {
		// What is behind it in line must not take the room before the answer comes.
		d.asked.SetAside(whole)
	}
}

func (d *desk) stopAsking() {
	d.deadline.Stop()
	d.asked.Done(d.survey.ID)
	d.asked.SetAside(task.Resources{})
	d.asker.asking, d.asker, d.survey = nil, nil, nil
	d.m.scheduler.Reconsider()
}

func (m *Manager) hear(answer *tier.Answer) {
	for _, d := range m.desks {
		if d.survey != nil && answer != nil && d.survey.ID == answer.ID {
			d.conclude(answer)
			return
		}
	}
}

// conclude acts on the answer to the desk's survey, which is nil if none came in time.
func (d *desk) conclude(answer *tier.Answer) {
	g, s := d.asker, d.survey
	d.stopAsking()
	f := &finding{turnover: d.turnover, profile: d.profile, at: d.m.j.Now, pause: firstPause, kinds: s.Kinds, answered: answer != nil}
	if was := g.findings[d.name]; was != nil && (answer == nil || g.seemsToFit(d, d.asked, s.Kinds) || g.gathering != d) {
		f.pause = min(2*was.pause, lastPause)
	}
	// The settings may have dropped the tier meanwhile.
	if g.findings[d.name] = f; answer == nil || d.m.scheduler.Link(d.name) != d.asked {
		return
	}
	// The answer may be shared with its sender.
	own := *answer
	seats.Limit(&own, seats.MaxPer(&s.Placement, task.ApartTier))
	plan := g.choose(s, own.Seats)
	f.capacity, f.lacks, f.step, f.free = own.Capacity, own.Lacks, plan.Step, plan.Free*g.each
	switch {
	case !g.mayStart():
	case plan.Step == seats.Take:
		d.take(g, plan)
	case plan.Step != seats.Nothing && d.welcomes(g):
		d.gather(g, plan, s.Roam)
	case d.gatherer == g && slices.Contains(s.Kinds, tier.SeatFree) && slices.Equal(s.Kinds, g.kindsAt(d)):
		d.stopGathering()
	}
}

// mayStart reports whether the gang's team can afford it, and no rank has just been cancelled.
func (g *Gang) mayStart() bool {
	return len(g.troubled) == 0 && g.m.scheduler.Team(g.stage.Common()).Allows(g.Whole())
}

func (d *desk) take(g *Gang, plan seats.Plan) {
	if d.gatherer == g {
		d.courtesy = courtesy{jumpedAt: d.m.j.Now}
	}
	if g.gathering != nil {
		g.gathering.stopGathering()
	}
	if g.refusals > 0 && d.gatherer == nil {
		// It has lost these seats once, perhaps to another coordinator's gang. Now the earlier will win.
		d.gather(g, plan, false)
	}
	taken := slices.Clone(plan.Seats)
	for i := range taken {
		taken[i].Ranks *= g.each
	}
	g.offer(d.name, taken)
}

func (d *desk) gather(g *Gang, plan seats.Plan, roamed bool) {
	now := d.m.j.Now
	if d.gatherer != g {
		if d.gatherer != nil {
			d.stopGathering()
		}
		d.gatherer, g.gathering, g.stay = g, d, max(g.stay, firstStay)
		g.roamAt = now.Add(g.stay)
	}
	if roamed {
		g.stay *= 2
		if g.roamAt = now.Add(g.stay); g.stay > 2*longStay && plan.Step == seats.Gather && plan.Wait == 0 {
			g.restUntil = now.Add(rest)
			d.stopGathering()
			return
		}
	}
	var until time.Time
	if plan.Wait > 0 {
		until = now.Add(time.Duration(plan.Wait))
	}
	kept := slices.Clone(plan.Seats)
	for i := range kept {
		if kept[i].Wait = 0; kept[i].Kind != tier.SeatGrow {
			kept[i].Kind = tier.SeatFree
		}
	}
	slices.SortFunc(kept, func(a, b tier.Seat) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Ranks, b.Ranks)) })
	if d.plan = plan; d.keeper == d.asked && slices.Equal(kept, d.kept) && until.Sub(d.until).Abs() < time.Second/10 {
		return
	}
	d.kept, d.keeper, d.until = kept, d.asked, until
	q := &g.question
	d.keeper.Gather([]tier.Gathering{{
		Gang: q.Gang, Needs: q.Needs, Require: q.Placement.Require, MaxPerNode: seats.MaxPer(&q.Placement, task.ApartNode), Seats: kept, Wait: plan.Wait,
	}})
}

func (d *desk) stopGathering() {
	if d.keeper != nil {
		d.keeper.Gather(nil)
	}
	d.gatherer.gathering, d.gatherer, d.kept, d.keeper, d.until = nil, nil, nil, nil, time.Time{}
	d.m.scheduler.Reconsider()
}

// tendDesks has each gatherer look again, ahead of the gangs that the pass will come to.
func (m *Manager) tendDesks() {
	if len(m.desks) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(m.desks)) {
		d := m.desks[name]
		switch g := d.gatherer; {
		case g == nil:
		case g.Phase != waiting:
			if g.Phase == holding && g.atLeast(placed) == g.stage.Size() {
				d.stopGathering()
			}
		case !g.mayStart() || !g.suits(name) && !m.scheduler.MayAnswer(name):
			d.stopGathering()
		case g.ready() && g.suits(name):
			overdue := !d.until.IsZero() && m.again.Await(d.until.Add(time.Second)) && m.again.Await(g.findings[name].after(time.Second))
			if kinds := g.kindsAt(d); overdue || (d.until.IsZero() && m.again.Await(g.roamAt)) || g.worthAsking(name, kinds) {
				d.ask(g, kinds)
			}
		}
	}
}

// after returns when so long will have passed since the finding, which may be nil.
func (f *finding) after(d time.Duration) time.Time {
	if f == nil {
		return time.Time{}
	}
	return f.at.Add(d)
}

// newSurveyID needs no commit to be unique, since no two cores have one term.
func (m *Manager) newSurveyID() string {
	stamp := m.j.Stamp()
	return fmt.Sprintf("%s/%d/%d", m.j.ID, stamp.Term, stamp.Seq)
}
