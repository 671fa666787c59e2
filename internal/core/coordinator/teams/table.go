package teams

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	pastPrefix = "share/"
	// Past use is weighed, and stored, so many times in a half-life, but at most once a second.
	weighings = 1440
	// credit is how much of a half-life each team counts as having had exactly its share, so that
	// the first minutes of a fleet's life move nobody's weight.
	credit = 0.1
)

// pastUse is what is stored of a team.
type pastUse struct {
	Seconds float64   `json:"seconds"`
	At      time.Time `json:"at"`
}

// Table is one coordinator's teams.
type Table struct {
	j        *journal.Journal
	settings Settings
	teams    map[string]*Team
	fleet    task.Resources
	weighing *timer.Timer
	onMove   func(*Team)
}

// Open loads the teams' past use. OnMove is told of each team whose Standing may have changed.
func Open(j *journal.Journal, boot tier.Boot, onMove func(*Team)) (*Table, error) {
	table := &Table{j: j, teams: map[string]*Team{}, onMove: onMove}
	table.weighing = j.At(j.Now, table.weigh)
	return table, journal.Each(boot, pastPrefix, func(name string, past *pastUse) {
		t := table.Team(name)
		if t.past = past.Seconds; past.At.Before(j.Now) {
			t.pastAt = past.At
		}
	})
}

// Team returns the team of a name, which need not be in the settings.
func (table *Table) Team(name string) *Team {
	t := table.teams[name]
	if t == nil {
		t = &Team{Name: name, table: table, limits: table.settings.Limits[name], pastAt: table.j.Now, factor: 1}
		table.teams[name] = t
	}
	return t
}

func (table *Table) sorted() []*Team {
	var all []*Team
	for _, name := range slices.Sorted(maps.Keys(table.teams)) {
		all = append(all, table.teams[name])
	}
	return all
}

// Reload puts new settings in force. What is held stays, whatever the quotas now are.
func (table *Table) Reload(settings Settings) {
	table.settings = settings
	for name := range settings.Limits {
		table.Team(name)
	}
	for _, name := range settings.Members {
		table.Team(name)
	}
	for _, t := range table.teams {
		t.limits = settings.Limits[t.Name]
	}
	table.weighing.Set(table.j.Now)
}

// SetFleet says what all the tiers have.
func (table *Table) SetFleet(fleet task.Resources) {
	if fleet.Equal(table.fleet) {
		return
	}
	all := table.sorted()
	for _, t := range all {
		t.accrue()
	}
	table.fleet = fleet
	for _, t := range all {
		table.onMove(t)
	}
}

func (table *Table) moved(t *Team) {
	if table.onMove(t); table.settings.HalfLife > 0 && !table.weighing.Pending() {
		table.weighing.Set(table.j.Now.Add(max(table.settings.HalfLife/weighings, time.Second)))
	}
}

// accrue brings the team's past use up to now.
func (t *Team) accrue() {
	now, halfLife := t.table.j.Now, t.table.settings.HalfLife.Seconds()
	if passed := now.Sub(t.pastAt).Seconds(); passed > 0 && halfLife > 0 {
		kept := math.Exp2(-passed / halfLife)
		t.past = t.past*kept + t.Used()*(1-kept)*halfLife/math.Ln2
	}
	t.pastAt = now
}

// weigh moves each team's weight by how its past use compares with its share, among those that want
// the fleet now: to twice for one that has had nothing, and to half for one that has had double or more.
func (table *Table) weigh() {
	all, prior := table.sorted(), credit*table.settings.HalfLife.Seconds()
	shares, past, busy := 0.0, 0.0, false
	for _, t := range all {
		if t.accrue(); t.Pending > 0 || !t.held.IsZero() {
			shares, past, busy = shares+t.Share(), past+t.past, busy || !t.held.IsZero()
		}
	}
	for _, t := range all {
		if t.factor = 1; prior > 0 && shares > 0 {
			due := t.Share() / shares
			had := (t.past + due*prior) / (past + prior)
			t.factor = max(math.Exp2(1-had/due), 0.5)
		}
		if t.past > 0 {
			table.j.PutLater(pastPrefix+t.Name, pastUse{t.past, t.pastAt})
		}
		if busy {
			table.moved(t)
		} else {
			table.onMove(t)
		}
	}
}

// Describe returns every team by name, given how many of each one's tasks wait.
func (table *Table) Describe(waiting map[string]int) []task.Team {
	for name := range waiting {
		table.Team(name)
	}
	list, shares := []task.Team{}, 0.0
	for _, t := range table.sorted() {
		shown := task.Team{Name: t.Name, Share: t.Share(), Max: task.Quota(t.limits.Max), Running: t.held, Waiting: waiting[t.Name], Used: t.Used()}
		if shown.Waiting > 0 || !t.held.IsZero() {
			shown.Entitled, shares = t.Share(), shares+t.Share()
		}
		list = append(list, shown)
	}
	for i := range list {
		if list[i].Entitled > 0 {
			list[i].Entitled /= shares
		}
	}
	return list
}

// Shares sums the shares of the teams that run or wait.
func (table *Table) Shares() (sum float64) {
	for _, t := range table.sorted() {
		if t.Pending > 0 || !t.held.IsZero() {
			sum += t.Share()
		}
	}
	return sum
}
