// Package scheduler owns a coordinator's tasks from when an owner makes them until they are final: their
// wait for locks and room, their attempts, and whether they go again. It allocates no room itself: it
// offers attempts to tiers, and believes what they report. It knows owners only through Owner.
package scheduler

import (
	"cmp"
	"container/list"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/events"
	"github.com/tasktier/tasktier/internal/core/coordinator/files"
	"github.com/tasktier/tasktier/internal/core/coordinator/locks"
	"github.com/tasktier/tasktier/internal/core/coordinator/queue"
	"github.com/tasktier/tasktier/internal/core/coordinator/teams"
	"github.com/tasktier/tasktier/internal/core/coordinator/usage"
	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/group"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/notify"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Settings describes a coordinator.
type Settings struct {
	Name, URL, Version string
	Routes             routes.Table
	Tiers              map[string]Tier
	// Cron reads a schedule's times; see package cron. Submitters has, by name, the users who may submit.
	Cron       func(expression, timezone string, anchor time.Time) (next func(after time.Time) time.Time, err error)
	Submitters map[string]tier.Caller
	History    tier.History
	Teams      teams.Settings
	Usage      usage.Settings
	Files      files.Settings
}

// Tier is a tier master that the coordinator may use.
type Tier struct {
	URLs []string
	// LostAfter is how long it may be silent before its attempts are unreachable.
	LostAfter time.Duration
}

// Scheduler is one coordinator's.
type Scheduler struct {
	j        *journal.Journal
	settings Settings
	born     time.Time
	notices  *notify.Outbox
	events   *events.Log
	files    *files.Index
	book     *usage.Book

	children *downlink.Set
	// bound has the id of the tier master that last answered to each tier's name.
	bound  map[string]string
	routes map[string]*route

	// tasks has every task that its owner has made. attempts has the live ones.
	tasks    map[string]*Task
	attempts map[string]*Attempt
	finished history.Queue[*Task]
	groups   group.Census[groupAt]
	locks    locks.Table[*Task]

	queue queue.Queue[waiter, *class]
	// stale means that a pass over the queue may place something. NextPass makes it so.
	stale    bool
	nextPass *timer.Timer
	// nextWaking paces the passes that only wake lines.
	nextWaking *timer.Timer
	fleet      []fleetMark
	sampling
	survey survey
	// aside has the tasks that wait outside the queue, and feeds counts each owner's feeds in it.
	aside map[waitKey]*list.List
	feeds map[Owner]int

	teams *teams.Table
	// lastServed is the team that was last given room.
	lastServed *teams.Team
	// firstMissed is the first line of this pass that only lacked CPU or memory.
	firstMissed *line
	leaving     map[string]*leaver

	// reserved has the attempts for which a node is being emptied.
	reserved []*Attempt
	// answers has those to surveys, until the gangs take them. roomless is for OldestPassedOver.
	answers  []*tier.Answer
	roomless map[string]time.Time
	// turn changes whenever an explanation may have.
	turn uint64
}

// Open loads a scheduler's tiers and routes. Its tasks follow, through Restore and Resume.
func Open(j *journal.Journal, boot tier.Boot, settings Settings) (*Scheduler, error) {
	s := &Scheduler{
		j: j, born: j.Now, bound: map[string]string{}, routes: map[string]*route{},
		tasks: make(map[string]*Task, len(boot.Records)), attempts: map[string]*Attempt{}, groups: group.Census[groupAt]{},
		aside: map[waitKey]*list.List{}, feeds: map[Owner]int{}, leaving: map[string]*leaver{},
	}
	s.nextPass = j.NewTimer(func() { s.stale = true })
	s.nextWaking, s.resample = j.NewTimer(func() {}), j.NewTimer(func() { s.stale = true })
	var noticesErr, childrenErr, bookErr, teamsErr, eventsErr error
	s.teams, teamsErr = teams.Open(j, boot, func(t *teams.Team) { s.queue.SetStanding(t.Name, t.Standing(task.Resources{})) })
	s.notices, noticesErr = notify.Open(j, boot)
	s.events, eventsErr = events.Open(j, boot)
	s.children, childrenErr = downlink.Open(j, boot)
	s.book, bookErr = usage.Open(j, boot)
	var filesErr error
	s.files, filesErr = files.Open(j, boot, &s.settings.Files)
	err := cmp.Or(filesErr, noticesErr, childrenErr, bookErr, teamsErr, eventsErr,
		journal.Each(boot, leavingPrefix, s.restoreLeaver),
		journal.Each(boot, boundPrefix, func(name string, id *string) { s.bound[name] = *id }),
		journal.Each(boot, routePrefix, func(name string, r *routes.Route) { s.routes[name] = &route{Route: *r} }),
	)
	s.Reload(settings)
	return s, err
}

// Settings returns those in force.
func (s *Scheduler) Settings() *Settings { return &s.settings }

// Notified takes the outcome of a tier.Notify.
func (s *Scheduler) Notified(key string, delivered bool) { s.notices.Notified(key, delivered) }

// Begin starts a turn.
func (s *Scheduler) Begin(now time.Time) {
	s.j.Now = now
	s.turn++
}

// Schedule grants locks, and offers what is queued. Owners have made their tasks by now.
func (s *Scheduler) Schedule() {
	s.locks.Grant(s.takeLocks, s.revokeLocks)
	s.schedule()
}

// EndTurn trims the history, and sends what is due.
func (s *Scheduler) EndTurn() {
	if s.locks.Changed() {
		s.j.Wake.SetBy(s.j.Now)
	}
	s.finished.Evict(s.j, s.settings.History, s.Forget)
	s.files.Step()
	s.notices.Step()
	s.events.EndTurn(s.settings.History)
	s.children.Step()
	s.turn++
}

// Tallies counts, for each route, the unfinished tasks that owners have made. Its cost follows what
// runs, not what is queued.
func (s *Scheduler) Tallies() map[string]*row.Tally {
	tallies := make(map[string]*row.Tally, len(s.routes))
	for name, r := range s.routes {
		tallies[name] = &row.Tally{Tasks: row.Live{Pending: r.pending - r.feeds}}
	}
	for _, a := range s.attempts {
		if t := a.task; a == t.Live[0] {
			tasks := &tallies[t.Route].Tasks
			if tasks.Add(s.State(t), 1); t.waiting {
				tasks.Pending--
			}
		}
	}
	return tallies
}
