package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/coordinator/teams"
)

// namedTeams is how many of the teams that go first an explanation names.
const namedTeams = 3

// survey is who goes before whom. It is worked out when someone asks, at most once a turn.
type survey struct {
	turn uint64
	// first has the first few teams that could start something, for each route at each priority.
	first map[contest][]*teams.Team
	// shares sums those of the teams that run or wait.
	shares float64
}

type contest struct {
	route    *route
	priority int
}

// surveyOrder gives each line its Ahead: the tasks that want one of its tiers, and have a higher
// priority or are its user's own and older. Those of other users take turns with it.
func (s *Scheduler) surveyOrder() {
	if s.survey.turn == s.turn && s.survey.first != nil {
		return
	}
	s.survey = survey{turn: s.turn, first: map[contest][]*teams.Team{}, shares: s.teams.Shares()}
	rivals := s.rivalRoutes()
	higher, level, own := map[*route]int{}, map[*route]int{}, map[*route]int{}
	var last *line
	for l := range s.queue.Lines(false) {
		if last != nil && (last.Class.Key.Priority != l.Class.Key.Priority || last.Class.Key.Spare != l.Class.Key.Spare) {
			for r, n := range level {
				higher[r] += n
			}
			clear(level)
			clear(own)
		} else if last != nil && last.User() != l.User() {
			clear(own)
		}
		r := l.Class.Data.route
		if last, l.Ahead = l, higher[r]+own[r]; s.overQuota(l) {
			continue
		}
		for _, rival := range rivals[r] {
			level[rival] += l.Count()
			own[rival] += l.Count()
			at, team := contest{rival, l.Class.Key.Priority}, s.teamOf(l)
			if first := s.survey.first[at]; len(first) <= namedTeams && !slices.Contains(first, team) {
				s.survey.first[at] = append(first, team)
			}
		}
	}
}

// rivalRoutes lists, for each route, those that share a tier with it.
func (s *Scheduler) rivalRoutes() map[*route][]*route {
	rivals := map[*route][]*route{}
	for _, r := range s.routes {
		for _, other := range s.routes {
			if slices.ContainsFunc(s.tiersOf(other), func(name string) bool { return slices.Contains(s.tiersOf(r), name) }) {
				rivals[r] = append(rivals[r], other)
			}
		}
	}
	return rivals
}

// whoGoesFirst names the teams that are further below their share than the line's, or returns "".
func (s *Scheduler) whoGoesFirst(l *line) string {
	s.surveyOrder()
	team := s.teamOf(l)
	var names []string
	for _, other := range s.survey.first[contest{l.Class.Data.route, l.Class.Key.Priority}] {
		if other == team {
			break
		}
		names = append(names, other.Name)
	}
	if len(names) == 0 {
		return ""
	}
	first := "team " + names[0] + " goes"
	if last := len(names) - 1; last > 0 {
		if last == namedTeams {
			names[last] = "others"
		}
		first = "teams " + strings.Join(names[:last], ", ") + " and " + names[last] + " go"
	}
	return fmt.Sprintf("; team %s has %.0f%% of the fleet and a share of %.0f%%; %s first", team.Name, 100*team.Used(), 100*team.Share()/s.survey.shares, first)
}
