package leaf

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/internal/core/seats"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// moment is the time left to an attempt that is overdue, or has been told to end.
const moment = 100 * time.Millisecond

// timeLeft returns how long an attempt can last, if that is known.
func (c *Core) timeLeft(a *attempt) (left time.Duration, timed bool) {
	left = time.Duration(a.Work.Spec.Timeout)
	switch {
	case a.Local.dismissed:
		return moment, true
	case left > 0 && !a.Report.StartedAt.IsZero():
		return max(left-c.j.Now.Sub(a.Report.StartedAt), time.Nanosecond), true
	}
	return left, left > 0
}

// departure is room that a gang could come by, and how.
type departure struct {
	room task.Resources
	kind tier.SeatKind
	wait time.Duration
}

// departures lists the room that is in a gang's way, in the order in which it would come free. A
// service is left out, since it never ends.
func (c *Core) departures(s *tier.Survey, withheld task.Resources) []departure {
	waitsHere := !s.Roam && slices.ContainsFunc(c.keeps, func(k keep) bool { return k.gang.ID == s.Gang.ID })
	mayEvict := seats.Wants(s, tier.SeatPreempt) && withheld.IsZero()
	list := []departure{{withheld, tier.SeatUntimed, math.MaxInt64}}
	for _, a := range slices.Concat(c.launched, c.backlog) {
		d := departure{room: a.Needs(), kind: tier.SeatUntimed}
		evictable := mayEvict && a.Local.Launched && a.Work.Preemptible && a.Work.Priority < s.Gang.Priority
		switch left, timed := c.timeLeft(a); {
		case evictable && a.Work.Round != nil && !a.Local.dismissed:
			d.kind = tier.SeatPreemptGang
		case evictable:
			d.kind = tier.SeatPreempt
		case timed:
			d.kind, d.wait = tier.SeatTimed, left
		case a.Work.Service != "":
			continue
		case !waitsHere:
			// What has run for long is likely to run for long.
			d.wait = c.j.Now.Sub(cmp.Or(a.Report.StartedAt, c.j.Now)).Abs() + time.Nanosecond
		}
		list = append(list, d)
	}
	slices.SortStableFunc(list, func(a, b departure) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.wait, b.wait)) })
	return list
}

// survey says how many of a gang's ranks this node could take, and when.
func (c *Core) survey(asked *ledger.Survey) {
	s, answer := &asked.Survey, &tier.Answer{}
	defer c.ledger.Reply(asked, answer)
	if answer.Lacks = c.lacks(seats.Request(s)); s.Within != "" && s.Within != c.settings.Level {
		answer.Lacks = "a level named " + s.Within
	}
	if answer.Lacks != "" {
		return
	}
	answer.Capacity = min(seats.OnNode(s, c.capacity), cmp.Or(seats.MaxPer(&s.Placement, c.settings.Level), s.Ranks))
	if c.profile.State != tier.Active {
		return
	}
	withheld := c.withheld(rival{s.Gang.Priority, s.Timeout, &s.Gang})
	used := c.holdings.used.Plus(withheld)
	for _, a := range c.backlog {
		used = used.Plus(a.Needs())
	}
	seated := 0
	for _, d := range slices.Concat([]departure{{kind: tier.SeatFree}}, c.departures(s, withheld)) {
		if !seats.Wants(s, d.kind) {
			return
		}
		used = used.Minus(d.room)
		more := min(seats.Fit(c.capacity.Minus(used), s.Needs), answer.Capacity) - seated
		if last := len(answer.Seats) - 1; more > 0 && last >= 0 && answer.Seats[last].Kind == d.kind && answer.Seats[last].Wait == task.Duration(d.wait) {
			answer.Seats[last].Ranks += more
		} else if more > 0 {
			answer.Seats = append(answer.Seats, tier.Seat{Path: s.Path, Ranks: more, Kind: d.kind, Wait: task.Duration(d.wait)})
		}
		seated += more
	}
}
