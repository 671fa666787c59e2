// Package jobs owns jobs: graphs of stages, each of which makes its tasks as the scheduler asks for
// them, and keeps two bits of each once it has left the history.
package jobs

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/depend"
	"github.com/tasktier/tasktier/internal/core/coordinator/gangs"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Manager is one coordinator's jobs.
type Manager struct {
	// RunEnded is told how each job that a schedule made ends.
	RunEnded func(schedule, id string, outcome *task.Run)

	gates     *depend.Table
	j         *journal.Journal
	scheduler *scheduler.Scheduler
	catalog   *catalog.Catalog

	gangs        *gangs.Manager
	jobs         map[string]*job
	jobListing   history.Index[job]
	finishedJobs history.Queue[*job]
	// unsettled has the stages that may be due a change of state, and eager the jobs that run
	// tasks ahead of their inputs.
	unsettled []*stage
	eager     []*job
	// deferring has the jobs with stages that max_pending keeps out of the queue.
	deferring []*job
	shown     shownJob
	// postponed has the stages that had more to do than this turn had room for.
	postponed []*stage
}

// Open loads the jobs. ResumeJobs must follow, once the scheduler has restored their tasks.
func Open(j *journal.Journal, boot tier.Boot, s *scheduler.Scheduler, names *catalog.Catalog, gates *depend.Table) (*Manager, error) {
	m := &Manager{j: j, scheduler: s, catalog: names, gates: gates, jobs: map[string]*job{}}
	var err error
	if m.gangs, err = gangs.Open(j, boot, s); err != nil {
		return nil, err
	}
	err = m.loadJobs(boot)
	m.jobListing.Sort()
	// An earlier release may have led meanwhile, which forgets a job and leaves its totals.
	for _, id := range s.Book().Jobs() {
		if m.jobs[id] == nil {
			s.Book().ForgetJob(id)
		}
	}
	return m, err
}

// TendJobs follows the scheduler's pass: it makes way for tasks that found no room, and trims the history.
func (m *Manager) TendJobs() {
	for _, s := range m.postponed {
		m.unsettle(s)
	}
	m.postponed = nil
	m.admitDeferred()
	if m.makeWayForUpstream(); len(m.unsettled) > 0 || m.gangs.Busy() {
		m.j.Wake.SetBy(m.j.Now)
	}
	m.finishedJobs.Evict(m.j, m.scheduler.Settings().History, m.forgetJob)
}

func (m *Manager) loadJobs(boot tier.Boot) error {
	// Each of a stage's records is named JOB/STAGE, and some have a number after that.
	stageAt := func(key string) (*stage, int) {
		parts := append(strings.Split(key, "/"), "", "")
		n, _ := strconv.Atoi(parts[2])
		if jb := m.jobs[parts[0]]; jb != nil && jb.byName[parts[1]] != nil {
			return jb.byName[parts[1]], n
		}
		return &stage{}, n
	}
	return cmp.Or(
		journal.Each(boot, jobPrefix, func(_ string, jb *job) { m.enterJob(jb) }),
		journal.Each(boot, stagePrefix, func(key string, p *plan) {
			if id, _, _ := strings.Cut(key, "/"); m.jobs[id] != nil {
				m.enterStage(m.jobs[id], &stage{plan: *p, outcomes: outcomes{}})
			}
		}),
		journal.Each(boot, standingPrefix, func(key string, v *standing) { s, _ := stageAt(key); s.standing = *v }),
		journal.Each(boot, failuresPrefix, func(key string, v *[]task.Failure) { s, _ := stageAt(key); s.failures = *v }),
		journal.Each(boot, loosePrefix, func(key string, v *[]*bin) { s, _ := stageAt(key); s.bins = *v }),
		journal.Each(boot, outputsPrefix, func(key string, v *string) { s, n := stageAt(key); s.addOutputs(n, *v) }),
		journal.Each(boot, resultPrefix, func(key string, v *json.RawMessage) { s, n := stageAt(key); s.results.add(n, *v) }),
		journal.Each(boot, outcomesPrefix, func(key string, ch *chunk) {
			if s, n := stageAt(key); s.outcomes != nil {
				s.outcomes[n] = ch
			}
		}),
		journal.Each(boot, partitionsPrefix, func(key string, b *partitions.Batch) {
			s, _ := stageAt(key)
			s.partitions.Append(b)
			s.batches = append(s.batches, partitionsPrefix+key)
		}),
	)
}

// ResumeJobs works out where each stage stands.
func (m *Manager) ResumeJobs() {
	var ended []*job
	for _, jb := range m.jobListing.From(0) {
		slices.SortFunc(jb.stages, func(a, b *stage) int { return cmp.Compare(a.Template.Serial, b.Template.Serial) })
		for _, s := range jb.stages {
			done, succeeded := s.outcomes.count()
			s.succeeded, s.failed = succeeded-s.Skipped, done-succeeded-s.Dropped
		}
		m.linkRetry(jb)
		if jb.Outcome != nil {
			ended = append(ended, jb)
		}
		m.await(jb, m.gates.Gate(jb.ref()))
		m.rewire(jb)
	}
	slices.SortStableFunc(ended, func(a, b *job) int { return a.Outcome.FinishedAt.Compare(b.Outcome.FinishedAt) })
	for _, jb := range ended {
		m.finishedJobs.Add(jb, jb.Outcome.FinishedAt, jb.Named)
	}
}
