package usage

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
)

// Snapshot is the totals at one moment. It shares nothing that changes, so it may be added up on any goroutine.
type Snapshot struct {
	// Running has the attempts that have not ended, as far as they have come.
	Running []Attempt

	first, end date
	labels     []string
	days       map[date][]*row
}

// Snapshot returns the days from one and before another. A zero time is no bound.
func (b *Book) Snapshot(from, to time.Time) *Snapshot {
	s := &Snapshot{first: max(dateOf(from), b.firstKept()), end: lastDate, labels: b.settings.Labels, days: map[date][]*row{}}
	if !to.IsZero() {
		s.end = dateOf(to)
	}
	for d, p := range b.pages {
		if d >= s.first && d < s.end {
			s.days[d] = slices.Clone(p.rows)
		}
	}
	return s
}

// Everything returns the finest grouping that there is.
func (s *Snapshot) Everything() []string {
	by := []string{"day", "team", "owner", "route"}
	for _, key := range s.labels {
		by = append(by, "label:"+key)
	}
	return by
}

// group is what one line of a report is of. What the report is not by is left empty.
type group struct {
	day date
	Account
}

// grouping says which fields of a group count.
type grouping struct {
	day, team, owner, route bool
	labels                  []string
	// narrowed has, for an account's labels, those that count. seen has the keys that were met.
	narrowed map[string]string
	seen     map[string]bool
}

func newGrouping(by []string) (*grouping, error) {
	g := &grouping{team: len(by) == 0, narrowed: map[string]string{}, seen: map[string]bool{}}
	fields := map[string]*bool{"day": &g.day, "team": &g.team, "owner": &g.owner, "route": &g.route}
	if len(by) > maxBy {
		return nil, reject.Field("by", "has %d names; the limit is %d", len(by), maxBy)
	}
	for _, name := range by {
		switch key, isLabel := strings.CutPrefix(name, "label:"); {
		case isLabel && key != "":
			g.labels = append(g.labels, key)
		case fields[name] != nil:
			*fields[name] = true
		default:
			return nil, reject.Field("by", "%.140q is none of team, owner, route, day and label:KEY", name)
		}
	}
	return g, nil
}

const maxBy = 16

func keep[T any](counts bool, value T) (kept T) {
	if counts {
		return value
	}
	return kept
}

func (g *grouping) of(d date, a Account) group {
	labels, known := g.narrowed[a.Labels]
	if !known && len(g.labels) > 0 {
		values, _ := url.ParseQuery(a.Labels) // Book.Labels encoded it.
		maps.DeleteFunc(values, func(key string, _ []string) bool { return !slices.Contains(g.labels, key) })
		for key := range values {
			g.seen[key] = true
		}
		labels = values.Encode()
		g.narrowed[a.Labels] = labels
	}
	return group{keep(g.day, d), Account{keep(g.team, a.Team), keep(g.owner, a.Owner), keep(g.route, a.Route), labels}}
}

// Report adds the snapshot up by any of team, owner, route, day and label:KEY, or else by team.
// Its lines are in order of day, team, owner, route and labels, and all name the same resources.
func (s *Snapshot) Report(by []string) ([]task.Usage, error) {
	g, err := newGrouping(by)
	if err != nil {
		return nil, err
	}
	sums, named := map[group]total{}, map[string]float64{}
	add := func(d date, account Account, part total) {
		key := g.of(d, account)
		sums[key] = sums[key].plus(part, 1)
		for name := range part.Seconds.Named {
			named[name] = 0
		}
	}
	for _, d := range slices.Sorted(maps.Keys(s.days)) {
		for _, r := range s.days[d] {
			add(d, r.Account, r.total)
		}
	}
	for i := range s.Running {
		for d, part := range s.Running[i].byDay(s.first, s.end) {
			add(d, s.Running[i].Account, part)
		}
	}
	for _, key := range g.labels {
		if !g.seen[key] && !slices.Contains(s.labels, key) {
			return nil, reject.Field("by", "usage is not kept by the label %.140q; add it to the coordinator's usage.labels", key)
		}
	}
	lines := make([]task.Usage, 0, len(sums))
	for _, key := range slices.SortedFunc(maps.Keys(sums), compareGroups) {
		lines = append(lines, g.line(key, sums[key].plus(total{Seconds: seconds{Named: named}}, 1)))
	}
	return lines, nil
}

func compareGroups(a, b group) int {
	return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.Team, b.Team), cmp.Compare(a.Owner, b.Owner),
		cmp.Compare(a.Route, b.Route), cmp.Compare(a.Labels, b.Labels))
}

func (g *grouping) line(key group, sum total) task.Usage {
	line := task.Usage{
		Team: key.Team, Owner: key.Owner, Route: key.Route, Day: keep(g.day, key.day.start().Format(time.DateOnly)),
		Attempts: sum.Attempts, Estimated: sum.Estimated, Seconds: sum.Seconds.shown(),
	}
	if len(g.labels) > 0 {
		values, _ := url.ParseQuery(key.Labels) // grouping.of encoded it.
		line.Labels = map[string]string{}
		for _, name := range g.labels {
			line.Labels[name] = values.Get(name)
		}
	}
	return line
}
