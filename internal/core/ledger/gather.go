package ledger

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	// gatheringLife is how long seats are kept for an uplink that has gone silent. It is three of the
	// longest beats.
	gatheringLife = 30 * time.Second
	// maxAnswers bounds those that wait for one uplink, which gives up on old ones anyway.
	maxAnswers = maxUplinks
)

// Gathering is a tier.Gathering that is in force.
type Gathering struct {
	tier.Gathering
	// Until is when its gang can start, by this tier's clock, or zero if that is not known.
	Until time.Time
}

// Survey is a question from above. Its Path and Inherited take in this tier's own.
type Survey struct {
	tier.Survey
	asker string
}

// gathered is what an uplink has said and asked about gangs. None of it is stored.
type gathered struct {
	gatherings []Gathering
	// lapse is pending for as long as they are in force.
	lapse   *timer.Timer
	answers []*tier.Answer
}

func (l *Ledger[L]) takeGangOrders(u *uplink[L], orders *tier.GangOrders) {
	if orders.Gatherings != nil {
		l.takeGatherings(u, *orders.Gatherings)
	}
	for _, roster := range orders.Rosters {
		if roster != nil {
			l.takeRoster(u, roster)
		}
	}
	for _, asked := range orders.Surveys {
		if asked == nil || asked.Ranks < 1 || asked.Ranks > task.MaxGangRanks || asked.Needs.MilliCPU < 1 {
			continue
		}
		s := &Survey{Survey: *asked, asker: u.ID}
		if u.Kind == tier.Coordinator {
			s.Path, s.Inherited = l.settings.Name, l.settings.Labels
		} else {
			s.Path, s.Inherited = s.Path+"/"+l.settings.Name, summary.Inherit(s.Inherited, l.settings.Labels)
		}
		l.inbox.Surveys = append(l.inbox.Surveys, s)
	}
}

func (l *Ledger[L]) takeGatherings(u *uplink[L], gatherings []tier.Gathering) {
	l.inbox.Regathered = l.inbox.Regathered || len(gatherings)+len(u.gatherings) > 0
	u.gatherings = nil
	u.lapse.Stop()
	for _, g := range gatherings {
		if limit := u.caller.MaxPriority; (limit != nil && g.Gang.Priority > *limit) || g.Needs.MilliCPU < 1 {
			continue
		}
		u.gatherings = append(u.gatherings, Gathering{Gathering: g})
		if g.Wait > 0 {
			u.gatherings[len(u.gatherings)-1].Until = l.j.Now.Add(time.Duration(g.Wait))
		}
	}
	l.reviveGatherings(u)
}

// reviveGatherings puts in force those of an uplink that has just been heard from.
func (l *Ledger[L]) reviveGatherings(u *uplink[L]) {
	if len(u.gatherings) == 0 || u.lapse.Pending() {
		return
	}
	l.inbox.Regathered = true
	u.lapse = l.j.At(l.j.Now.Add(gatheringLife), func() {
		if u.lapse.Await(u.End.Heard().Add(gatheringLife)) {
			l.inbox.Regathered = true
		}
	})
}

// Gatherings returns those in force, in the order of their gangs. Inbox.Regathered says when they change.
func (l *Ledger[L]) Gatherings() []Gathering {
	var all []Gathering
	for _, u := range l.uplinks {
		if u.lapse.Pending() {
			all = append(all, u.gatherings...)
		}
	}
	slices.SortStableFunc(all, func(a, b Gathering) int { return a.Gang.Compare(&b.Gang) })
	return all
}

// Reply answers a survey. The answer is sent once, and the asker gives up on one that is lost.
func (l *Ledger[L]) Reply(s *Survey, answer *tier.Answer) {
	if u := l.uplink(s.asker); u != nil {
		answer.ID = s.ID
		u.answers = append(u.answers[max(len(u.answers)-maxAnswers+1, 0):], answer)
	}
}

// loadAnswers fills the rest of a message that holds so many bytes.
func (u *uplink[L]) loadAnswers(reports *tier.Reports, size int) {
	for len(u.answers) > 0 && size < budget.Message {
		size += budget.Size(u.answers[0])
		reports.Answers = append(reports.Answers, u.answers[0])
		u.answers[0], u.answers = nil, u.answers[1:]
	}
}
