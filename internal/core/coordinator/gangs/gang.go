// Package gangs owns the stages whose tasks start together: it surveys tiers for their seats, gathers
// room for the first that must wait, holds every rank before it starts any, and gives them one fate.
// The ranks are their stage's tasks, and the scheduler leaves to this package when they run.
package gangs

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/seats"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const recordPrefix = "gang/"

// phase is how far a gang has come. It goes round from waiting, and leaves by closing.
type phase string

const (
	waiting phase = ""
	// While holding, every rank has been offered. If one cannot be held, the gang is releasing the others.
	holding   phase = "holding"
	releasing phase = "releasing"
	// While running, the roster has been sent. Once a rank has failed, the gang is ending the others.
	running phase = "running"
	ending  phase = "ending"
	// Then no attempt is left, and it is clearing its ranks for another generation, or closing them for good.
	clearing phase = "clearing"
	closing  phase = "closing"
	closed   phase = "closed"
)

// record is what is stored of a gang. The rest is in its ranks' progress.
type record struct {
	Phase phase `json:"phase,omitempty"`
	// Round, Tier and Nodes are of the ranks that were last offered, and Roster is set once they may start.
	Round  string          `json:"round,omitempty"`
	Tier   string          `json:"tier,omitempty"`
	Nodes  []task.GangNode `json:"nodes,omitempty"`
	Roster *tier.Roster    `json:"roster,omitempty"`
	// Number is that of the last generation. Cause is why it is ending.
	Number      int               `json:"number,omitempty"`
	Cause       *cause            `json:"cause,omitempty"`
	Generations []task.Generation `json:"generations,omitempty"`
	// Spent, Mishaps and ReadyAt are as for a task.
	Spent   int       `json:"spent,omitempty"`
	Mishaps int       `json:"mishaps,omitempty"`
	ReadyAt time.Time `json:"ready_at,omitzero"`
}

// Gang is one stage's. It is the scheduler.Gang of its ranks, and the scheduler.Server of its one feed.
type Gang struct {
	record
	m     *Manager
	stage catalog.Series
	spec  task.Gang
	feed  scheduler.Feed
	// wanted is whether its stage would have it start.
	wanted bool
	dirty  bool
	census
	// next is the first rank that the phase's work has yet to reach.
	next int
	search
}

// Manager is one coordinator's gangs.
type Manager struct {
	j         *journal.Journal
	scheduler *scheduler.Scheduler
	// stored has the records whose stages have yet to ask for them.
	stored map[string]*record
	desks  map[string]*desk
	dirty  []*Gang
	// again asks for a pass, when a gang's pause is over.
	again *timer.Timer
}

// Open loads the gangs' records. Each of their stages must then call New.
func Open(j *journal.Journal, boot tier.Boot, s *scheduler.Scheduler) (*Manager, error) {
	m := &Manager{j: j, scheduler: s, stored: map[string]*record{}, desks: map[string]*desk{}, again: j.NewTimer(s.Reconsider)}
	return m, journal.Each(boot, recordPrefix, func(name string, r *record) { m.stored[name] = r })
}

// New returns the gang of a stage, as it was stored if it was.
func (m *Manager) New(stage catalog.Series, spec task.Gang) *Gang {
	g := &Gang{m: m, stage: stage, spec: spec}
	g.feed = scheduler.Feed{Template: stage.Common(), Owner: stage, Server: g}
	if r := m.stored[stage.Name()]; r != nil {
		g.record = *r
		delete(m.stored, stage.Name())
		g.touch()
	}
	return g
}

// Want says whether the gang's stage would have it start, if it has not.
func (g *Gang) Want(wanted bool) {
	g.wanted = wanted
	if !wanted {
		g.touch()
	}
	g.requeue()
}

// requeue has the gang in the queue for just as long as it waits.
func (g *Gang) requeue() {
	size := 0
	if g.wanted && g.Phase == waiting {
		size = g.stage.Size()
	}
	if size > 0 && !g.feed.Queued() {
		g.beginSearch()
	} else if size == 0 {
		g.pauseSearch()
	}
	g.m.scheduler.SetWeight(&g.feed, size, size)
}

// Queued reports whether the gang has a place in line.
func (g *Gang) Queued() bool { return g.feed.Queued() }

// Forget drops the gang of a stage that is being removed.
func (g *Gang) Forget() {
	g.Phase = closed
	g.Want(false)
	g.m.j.Delete(recordPrefix + g.stage.Name())
}

// Describe adds to the work of the gang's ranks.
func (g *Gang) Describe(w *tier.Work) {
	w.Round = &tier.Round{ID: g.Round, Gang: g.order(), MPI: g.spec.MPI}
	w.Requires = append(slices.Clip(w.Requires), capability.Gangs)
}

func (g *Gang) order() tier.Gang {
	t := g.stage.Common()
	return tier.Gang{ID: g.m.j.ID + "/" + g.stage.Name(), Priority: t.Priority, Submitted: t.SubmittedAt.UTC()}
}

// Whole implements scheduler.Server.
func (g *Gang) Whole() task.Resources {
	return seats.Times(g.stage.Common().Spec.Needs(), g.stage.Size())
}

func (g *Gang) enter(p phase) {
	g.Phase, g.next = p, 0
	g.save()
	g.requeue()
	g.touch()
}

func (g *Gang) save() {
	g.m.j.Put(recordPrefix+g.stage.Name(), &g.record)
	g.m.j.JobChanged(g.stage.Traits().Job)
}

// touch has the gang looked at by the next Tend.
func (g *Gang) touch() {
	if !g.dirty {
		g.dirty, g.m.dirty = true, append(g.m.dirty, g)
	}
}

// Tend moves on each gang that something has happened to. It comes before the scheduler's pass.
func (m *Manager) Tend() {
	for _, answer := range m.scheduler.TakeAnswers() {
		m.hear(answer)
	}
	for len(m.dirty) > 0 && !m.j.Yield() {
		g := m.dirty[0]
		m.dirty[0], m.dirty, g.dirty = nil, m.dirty[1:], false
		g.advance()
	}
	m.tendDesks()
}

// Busy reports whether Tend has work left.
func (m *Manager) Busy() bool { return len(m.dirty) > 0 }
