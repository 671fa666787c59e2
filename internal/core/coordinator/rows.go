package coordinator

import (
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
)

const (
	// maxPassed bounds the places of the listing that one call goes through, wanted or not.
	maxPassed = 20_000
	// After a gap of longGap indices in a stage, the next task is looked for among those it has.
	longGap = 4096
)

// Rows visits the tasks, oldest first, those of jobs that were never offered included.
func (c *Core) Rows(from row.Cursor, wants row.Wants, visit row.Visit) row.Cursor {
	w := &rowWalk{Core: c, wants: wants, visit: visit, ids: wants.Reads("task_id"), messages: wants.Reads("message")}
	w.visitEntry, w.attemptIDs = w.visitTask, wants.Reads("attempt_id")
	w.unborn = wants.Admits("node", "") && wants.Admits("path", "")
	return w.from(from)
}

// AttemptRows visits the attempts that a leaf tried to start.
func (c *Core) AttemptRows(from row.Cursor, wants row.Wants, visit row.Visit) row.Cursor {
	w := &rowWalk{Core: c, wants: wants, visit: visit}
	w.visitEntry = w.visitAttempts
	return w.from(from)
}

// rowWalk is one call's way through the listing.
type rowWalk struct {
	*Core
	wants      row.Wants
	visit      row.Visit
	visitEntry func(*entry) bool
	// unborn is whether tasks that were never offered may be wanted. The rest says which of the
	// fields that are dear to make are read.
	unborn, ids, attemptIDs, messages, specs bool

	row    row.Task
	passed int
	// lastFeed and lastWhy spare asking why each of a feed's tasks waits.
	lastFeed *feed
	lastWhy  task.Run
}

func (w *rowWalk) from(from row.Cursor) row.Cursor {
	w.specs = w.wants.Reads("cpu", "memory", "resources", "labels", "command")
	for serial, item := range w.listing.From(from.Serial) {
		first := 0
		if serial == from.Serial {
			first = from.Index
		}
		if item.stage != nil {
			if index, paused := w.through(item.stage, first); paused {
				return row.Cursor{Serial: serial, Index: index}
			}
		}
		if w.passed++; (item.entry != nil && !w.visitEntry(item.entry)) || w.passed > maxPassed {
			return row.Cursor{Serial: serial + 1}
		}
	}
	return row.Cursor{Done: true}
}

// through visits a stage's tasks from an index. If it pauses, it returns the index to go on from.
func (w *rowWalk) through(s *stage, first int) (next int, paused bool) {
	if !w.wants.Admits("job_id", s.job.ID) || !w.wants.Admits("stage", s.Spec.Name) {
		return 0, false
	}
	unbornState := task.Pending
	if s.Rest != nil {
		unbornState = task.Fail
	}
	unborn := w.unborn && s.unborns() > 0 && w.wants.Admits("state", string(unbornState))
	if !unborn && len(s.tasks) == 0 {
		return 0, false
	}
	for index, gap := first, 0; index < s.size(); index++ {
		goOn := true
		if e := s.tasks[index]; e != nil {
			goOn, gap = w.visitEntry(e), 0
		} else if unborn && !s.outcomes.ended(index) {
			goOn = w.visitUnborn(s, index)
		} else if gap++; !unborn && gap == longGap {
			return s.nextKept(index), true
		}
		if w.passed++; !goOn || w.passed > maxPassed {
			return index + 1, true
		}
	}
	return 0, false
}

// nextKept returns the first index after this that has an entry, or else the stage's size.
func (s *stage) nextKept(after int) int {
	next := s.size()
	for index := range s.tasks {
		if index > after {
			next = min(next, index)
		}
	}
	return next
}

// describe starts a row with what all of a task's attempts share.
func (w *rowWalk) describe(e *entry) *row.Task {
	r := &w.row
	*r = row.Task{ID: e.id, Index: e.index, Owner: e.Owner, Route: e.Route, Priority: e.Priority, SubmittedAt: e.SubmittedAt}
	if w.specs {
		r.Describe(e.Spec, e.Spec.Needs(), e.partition())
	}
	if e.stage != nil {
		r.Job, r.Stage = e.stage.job.ID, e.stage.Spec.Name
	}
	if e.Instance != nil {
		r.Service, r.Index = e.Instance.Service, e.Instance.Index
	}
	if w.specs && e.progress != nil {
		r.Memory = max(r.Memory, e.Memory)
	}
	return r
}

func (w *rowWalk) visitTask(e *entry) bool {
	r := w.describe(e)
	if e.waiter != nil && len(e.live()) == 0 && !w.messages {
		r.State, r.Reason = task.Pending, w.explain(e.waiter.class).reason
	} else {
		r.Run, r.Tier = w.run(e)
	}
	if e.progress == nil {
		return w.visit(r)
	}
	r.Number = e.Number
	for _, a := range e.Live {
		if a.Run.Node != "" {
			r.Number = max(r.Number, a.Offer.Number)
		}
	}
	if a := w.leading(e); a != nil {
		r.Attempt = a.Offer.ID
	}
	for i := 0; w.attemptIDs && e.final() && i < len(e.Past); i++ {
		if past := &e.Past[i]; past.Path == r.Path && past.StartedAt.Equal(r.StartedAt) {
			r.Attempt = past.ID
		}
	}
	return w.visit(r)
}

func (w *rowWalk) visitUnborn(s *stage, index int) bool {
	r := w.describe(&entry{template: s.Template, stage: s, index: index})
	if w.ids {
		r.ID = s.taskID(index)
	}
	if s.Rest != nil {
		r.Run = *s.Rest
		return w.visit(r)
	}
	if f := s.feedOf(index); f == nil || f != w.lastFeed || w.messages {
		w.lastFeed, w.lastWhy = f, w.whyUnborn(s, index)
	}
	r.Run = w.lastWhy
	return w.visit(r)
}

// visitAttempts does not pause between the attempts of one task.
func (w *rowWalk) visitAttempts(e *entry) bool {
	if e.progress == nil {
		return true
	}
	goOn := true
	for _, a := range w.attemptsOf(e) {
		r := w.describe(e)
		r.Attempt, r.Number, r.Tier, r.Run = a.ID, a.Number, a.Tier, a.Run
		goOn = w.visit(r) && goOn
	}
	return goOn
}

// Tallies counts each route's unfinished work. Its cost follows what runs, not what is queued.
func (c *Core) Tallies() map[string]*row.Tally {
	tallies := make(map[string]*row.Tally, len(c.routes))
	for name, r := range c.routes {
		tallies[name] = &row.Tally{Tasks: row.Live{Pending: r.pending}}
	}
	for _, a := range c.attempts {
		if e := a.entry; a == e.Live[0] {
			tasks := &tallies[e.Route].Tasks
			if tasks.Add(c.state(e), 1); e.waiting {
				tasks.Pending--
			}
		}
	}
	for _, jb := range c.jobListing.From(0) {
		if jb.Outcome == nil {
			jb.tally(tallies)
		}
	}
	return tallies
}

// tally counts the job, and puts the tasks that it never offered in the place of their feeds.
func (jb *job) tally(tallies map[string]*row.Tally) {
	for i, s := range jb.stages {
		tally := tallies[s.Template.Route]
		if i == 0 {
			tally.Jobs.Add(jb.state(), 1)
		}
		if s.Rest == nil {
			tally.Tasks.Pending += s.unborns()
		}
		for _, f := range s.feeds {
			if f.waiter != nil {
				tally.Tasks.Pending--
			}
		}
	}
	if len(jb.stages) == 0 {
		if tallies[""] == nil {
			tallies[""] = &row.Tally{}
		}
		tallies[""].Jobs.Pending++
	}
}
