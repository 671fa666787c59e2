package branch

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/internal/core/seats"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// maxSurveyPatience bounds how long a survey is kept open, whatever its asker says.
const maxSurveyPatience = time.Minute

// inquiry is a survey that is being answered. Nodes are asked only where their summaries do not say enough.
type inquiry struct {
	asked *ledger.Survey
	// passed is the survey as it goes on downward. If its Within is still set, one child must take all.
	passed  *tier.Survey
	request placement.Request
	answer  tier.Answer
	// awaited has the children that were asked, each with what its summary says, should it not answer.
	awaited  map[*downlink.Child]tier.Answer
	deadline *timer.Timer
}

func (c *Core) survey(s *ledger.Survey) {
	if c.inquiries[s.ID] != nil {
		return
	}
	q := &inquiry{asked: s, passed: c.passOn(s.Survey), awaited: map[*downlink.Child]tier.Answer{}}
	q.request = seats.Request(q.passed)
	free := 0
	for _, child := range c.children.All() {
		guess, unsure := c.guess(q, child)
		if free += seats.Count(guess.Seats); unsure {
			q.awaited[child] = guess
		} else {
			q.add(&guess)
		}
	}
	enough := free >= s.Ranks && q.passed.Within == "" && q.request.Apart == ""
	for _, child := range c.children.All() {
		switch guess, awaited := q.awaited[child]; {
		case awaited && enough && child.Peer.Kind != tier.Branch:
			q.add(&guess)
			delete(q.awaited, child)
		case awaited:
			child.Survey(q.passed)
		}
	}
	c.inquiries[s.ID] = q
	if q.deadline = c.j.At(c.j.Now.Add(time.Duration(q.passed.Patience)*9/8), func() { c.conclude(q) }); len(q.awaited) == 0 {
		c.conclude(q)
	}
}

// passOn leaves out of a survey what this level sees to.
func (c *Core) passOn(s tier.Survey) *tier.Survey {
	if s.Within == c.settings.Level {
		s.Within = ""
	}
	if seats.MaxPer(&s.Placement, c.settings.Level) > 0 {
		s.Placement.Group, s.Placement.Apart = "", ""
	}
	if state, _ := c.ledger.State(); state != tier.Active {
		s.Kinds = nil
	}
	s.Patience = min(s.Patience, task.Duration(maxSurveyPatience)) * 3 / 4
	return &s
}

// guess answers for a child from its summary, and reports whether the child itself could say more.
func (c *Core) guess(q *inquiry, child *downlink.Child) (guess tier.Answer, unsure bool) {
	s, p, room := q.passed, child.View.Profile, &child.View.Room
	grows := seats.Wants(s, tier.SeatGrow) && placement.CanGrow(&q.request, p)
	if s.Within != "" && !slices.Contains(p.Levels, s.Within) {
		return tier.Answer{Lacks: "a level named " + s.Within}, false
	}
	if lacks := c.lacks(&q.request, child); lacks != "" && !grows {
		return tier.Answer{Lacks: lacks}, false
	}
	if child.Peer.Kind == tier.Branch {
		if guess.Capacity = seats.Fit(p.Total, s.Needs); grows {
			guess.Capacity = s.Ranks
		}
		return guess, child.Reachable()
	}
	guess.Capacity = min(seats.OnNode(s, p.Total), cmp.Or(seats.MaxPer(&s.Placement, child.Peer.Level), s.Ranks))
	if !child.Reachable() || p.State != tier.Active || !seats.Wants(s, tier.SeatFree) {
		return guess, false
	}
	if child.Regathering() {
		return guess, true
	}
	free := min(seats.OnNode(s, room.Free), guess.Capacity)
	if free > 0 {
		guess.Seats = []tier.Seat{{Path: s.Path + "/" + child.Peer.Name, Ranks: free}}
	}
	evicts := seats.Wants(s, tier.SeatPreempt) && len(room.Preemptible) > 0
	return guess, free < guess.Capacity && (seats.Wants(s, tier.SeatTimed) || len(room.Held) > 0 || evicts)
}

// lacks names what keeps every node of a child from ever taking a rank, or returns "".
func (c *Core) lacks(r *placement.Request, child *downlink.Child) string {
	v := placement.Suits(r, &child.View)
	for _, rule := range c.settings.Rules {
		if v.OK() {
			if ruled := rule.Filter(r, &child.View); ruled.Reason == task.ReasonUnsatisfiable {
				v = ruled
			}
		}
	}
	if !v.OK() || child.Peer.Kind == tier.Branch || len(r.Require) == 0 {
		return v.Lacks
	}
	// A node's own label outranks one that it inherits.
	for label := range child.View.Profile.Labels {
		name, value, _ := strings.Cut(label, "=")
		if want, required := r.Require[name]; required && want != value {
			v.Lacks = max(v.Lacks, name+"="+want)
		}
	}
	return v.Lacks
}

func (q *inquiry) add(part *tier.Answer) {
	whole := &q.answer
	whole.Lacks = cmp.Or(whole.Lacks, part.Lacks)
	if q.passed.Within == "" {
		whole.Capacity += part.Capacity
		whole.Seats = append(whole.Seats, part.Seats...)
		return
	}
	if whole.Capacity = max(whole.Capacity, part.Capacity); seats.Better(q.passed, part.Seats, whole.Seats) {
		whole.Seats = slices.Clone(part.Seats)
	}
}

// hear takes a child's answer.
func (c *Core) hear(child *downlink.Child, answer *tier.Answer) {
	q := c.inquiries[answer.ID]
	if q == nil {
		return
	}
	if _, awaited := q.awaited[child]; awaited {
		delete(q.awaited, child)
		child.Done(answer.ID)
		if q.add(answer); len(q.awaited) == 0 {
			c.conclude(q)
		}
	}
}

func (c *Core) conclude(q *inquiry) {
	q.deadline.Stop()
	delete(c.inquiries, q.asked.ID)
	for _, child := range c.children.All() {
		if guess, awaited := q.awaited[child]; awaited {
			child.Done(q.asked.ID)
			q.add(&guess)
		}
	}
	if q.passed.Within == "" && seats.Wants(q.passed, tier.SeatGrow) {
		q.add(c.growth(q))
	}
	if len(c.children.All()) == 0 {
		q.answer.Lacks = "nodes"
	}
	seats.Trim(q.passed, &q.answer)
	seats.Limit(&q.answer, seats.MaxPer(&q.asked.Placement, c.settings.Level))
	c.ledger.Reply(q.asked, &q.answer)
}

// growth answers for the nodes that this branch's pool could add.
func (c *Core) growth(q *inquiry) *tier.Answer {
	var own tier.Profile
	c.pool.AddGrowth(&own)
	summary.Label(&own, c.settings.Labels)
	var answer tier.Answer
	for i, g := range own.Growth {
		if placement.CanGrow(&q.request, &tier.Profile{Growth: own.Growth[i : i+1]}) {
			answer.Capacity += g.Nodes * seats.OnNode(q.passed, g.Node)
		}
	}
	if answer.Capacity > 0 {
		answer.Seats = []tier.Seat{{Path: q.passed.Path, Ranks: min(answer.Capacity, q.passed.Ranks), Kind: tier.SeatGrow}}
	}
	return &answer
}
