package coordinator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// load rebuilds the coordinator's state from its records, and derives the orders that are still owed.
func (c *Core) load(boot tier.Boot) error {
	var entries []*entry
	var orphan error
	err := cmp.Or(
		journal.Each(boot, boundPrefix, func(name string, id *string) { c.bound[name] = *id }),
		journal.Each(boot, routePrefix, func(name string, r *routes.Route) { c.routes[name] = &route{Route: *r} }),
		journal.Each(boot, servicePrefix, func(name string, s *service) { c.services[name] = s }),
		c.loadJobs(boot),
		journal.Each(boot, taskPrefix, func(id string, t *template) {
			entries = append(entries, &entry{id: id, template: t})
			c.enter(entries[len(entries)-1])
		}),
		journal.Each(boot, progressPrefix, func(id string, p *progress) {
			if s, index := c.stageOf(id); s != nil {
				e := &entry{id: id, template: s.Template, stage: s, index: index}
				c.tasks[id], s.tasks[index], entries = e, e, append(entries, e)
			}
			if c.tasks[id] == nil {
				orphan = fmt.Errorf("the stored task %s has lost its spec", id)
				return
			}
			c.tasks[id].progress = p
		}),
	)
	if err := cmp.Or(err, orphan); err != nil {
		return err
	}
	c.Reload(c.settings)
	c.listing.Sort()
	c.jobListing.Sort()
	c.resumeAll(entries)
	return nil
}

func (c *Core) loadJobs(boot tier.Boot) error {
	// Each of a stage's records is named JOB/STAGE, and some have a number after that.
	stageAt := func(key string) (*stage, int) {
		parts := append(strings.Split(key, "/"), "", "")
		n, _ := strconv.Atoi(parts[2])
		if jb := c.jobs[parts[0]]; jb != nil && jb.byName[parts[1]] != nil {
			return jb.byName[parts[1]], n
		}
		return &stage{}, n
	}
	return cmp.Or(
		journal.Each(boot, jobPrefix, func(_ string, jb *job) { c.enterJob(jb) }),
		journal.Each(boot, stagePrefix, func(key string, p *plan) {
			if id, _, _ := strings.Cut(key, "/"); c.jobs[id] != nil {
				c.enterStage(c.jobs[id], &stage{plan: *p, outcomes: outcomes{}})
			}
		}),
		journal.Each(boot, standingPrefix, func(key string, v *standing) { s, _ := stageAt(key); s.standing = *v }),
		journal.Each(boot, failuresPrefix, func(key string, v *[]task.Failure) { s, _ := stageAt(key); s.failures = *v }),
		journal.Each(boot, loosePrefix, func(key string, v *[]*bin) { s, _ := stageAt(key); s.bins = *v }),
		journal.Each(boot, resultPrefix, func(key string, v *json.RawMessage) { s, n := stageAt(key); s.results.add(n, *v) }),
		journal.Each(boot, outcomesPrefix, func(key string, ch *chunk) {
			if s, n := stageAt(key); s.outcomes != nil {
				s.outcomes[n] = ch
			}
		}),
		journal.Each(boot, partitionsPrefix, func(key string, v *[]task.Partition) {
			s, _ := stageAt(key)
			s.partitions, s.batches = append(s.partitions, *v...), append(s.batches, partitionsPrefix+key)
		}),
	)
}

func (c *Core) resumeAll(entries []*entry) {
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Or(cmp.Compare(a.Serial, b.Serial), a.index-b.index) })
	var ended, open []*entry
	for _, e := range entries {
		if e.final() {
			ended = append(ended, e)
		} else {
			open = append(open, e)
			c.recount(e)
		}
	}
	slices.SortStableFunc(ended, func(a, b *entry) int { return a.Outcome.FinishedAt.Compare(b.Outcome.FinishedAt) })
	for _, e := range ended {
		c.finished.Add(e, e.Outcome.FinishedAt, e.Spec.ID != "")
		if run := e.Outcome; e.stage != nil && run.State == task.Success && !run.StartedAt.IsZero() {
			e.stage.noteDuration(run.FinishedAt.Sub(run.StartedAt))
		}
	}
	c.resumeJobs()
	for _, name := range slices.Sorted(maps.Keys(c.services)) {
		c.stir(c.services[name])
	}
	for _, e := range open {
		c.resume(e)
	}
}

// recount enters an unfinished task in whatever counts or lists it.
func (c *Core) recount(e *entry) {
	if e.stage != nil {
		e.stage.activate(e)
	}
	if e.Instance != nil {
		s := c.services[e.Instance.Service]
		s.instances = append(s.instances, e)
	}
	if e.progress == nil {
		return
	}
	if e.LockToken > 0 {
		c.hold(e)
	}
	for _, a := range e.Live {
		c.track(e, a)
	}
	// The time was set by another machine's clock, perhaps.
	if latest := c.j.Now.Add(lastBackoff); e.ReadyAt.After(latest) {
		e.ReadyAt = latest
	}
}

func (c *Core) resumeJobs() {
	var ended []*job
	for _, jb := range c.jobListing.From(0) {
		slices.SortFunc(jb.stages, func(a, b *stage) int { return cmp.Compare(a.Template.Serial, b.Template.Serial) })
		for _, s := range jb.stages {
			done, succeeded := s.outcomes.count()
			s.succeeded, s.failed = succeeded-s.Skipped, done-succeeded-s.Dropped
		}
		if jb.Outcome != nil {
			ended = append(ended, jb)
		}
		c.rewire(jb)
	}
	slices.SortStableFunc(ended, func(a, b *job) int { return a.Outcome.FinishedAt.Compare(b.Outcome.FinishedAt) })
	for _, jb := range ended {
		c.finishedJobs.Add(jb, jb.Outcome.FinishedAt, jb.Named)
	}
}

func (c *Core) resume(e *entry) {
	if e.progress == nil {
		c.wait(e)
		return
	}
	for _, a := range slices.Clone(e.Live) {
		switch {
		case e.final():
		case c.j.Fresh:
			// Restored from a backup, under a new identity: no tier will report on it.
			a.Run = task.Run{
				State: task.Fail, Reason: task.ReasonLost, Message: "its coordinator was restored from a backup",
				Path: a.Run.Path, Node: a.Run.Node, StartedAt: a.Run.StartedAt, FinishedAt: c.j.Now,
			}
			c.remove(a)
			c.ended(a)
		case a.Cancel != nil:
			c.childOf(a).Cancel(*a.Cancel, false)
		case a.Run.State == task.Pending:
			c.send(a)
		}
	}
	c.reconcile(e)
}
