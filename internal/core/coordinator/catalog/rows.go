package catalog

import (
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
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
func (c *Catalog) Rows(from row.Cursor, wants row.Wants, visit row.Visit) row.Cursor {
	w := &rowWalk{Catalog: c, wants: wants, visit: visit, ids: wants.Reads("task_id"), messages: wants.Reads("message")}
	w.visitKept, w.attemptIDs = w.visitTask, wants.Reads("attempt_id")
	w.unmade = wants.Admits("node", "") && wants.Admits("path", "")
	return w.from(from)
}

// AttemptRows visits the attempts that a leaf tried to start.
func (c *Catalog) AttemptRows(from row.Cursor, wants row.Wants, visit row.Visit) row.Cursor {
	w := &rowWalk{Catalog: c, wants: wants, visit: visit}
	w.visitKept = w.visitAttempts
	return w.from(from)
}

// feed names the unmade tasks that wait for one reason.
type feed struct {
	series Series
	pin    string
}

// rowWalk is one call's way through the listing.
type rowWalk struct {
	*Catalog
	wants     row.Wants
	visit     row.Visit
	visitKept func(*scheduler.Task) bool
	// unmade is whether tasks that were never offered may be wanted. The rest says which of the
	// fields that are dear to make are read.
	unmade, ids, attemptIDs, messages, specs bool

	row    row.Task
	passed int
	// lastFeed and lastWhy spare asking why each of a feed's tasks waits.
	lastFeed feed
	lastWhy  task.Run
}

func (w *rowWalk) from(from row.Cursor) row.Cursor {
	w.specs = w.wants.Reads("cpu", "memory", "resources", "labels", "command")
	for serial, item := range w.listing.From(from.Serial) {
		first := 0
		if serial == from.Serial {
			first = from.Index
		}
		if item.series != nil {
			if index, paused := w.through(item.series, first); paused {
				return row.Cursor{Serial: serial, Index: index}
			}
		}
		if w.passed++; (item.task != nil && !w.visitKept(item.task)) || w.passed > maxPassed {
			return row.Cursor{Serial: serial + 1}
		}
	}
	return row.Cursor{Done: true}
}

// through visits a stage's tasks from an index. If it pauses, it returns the index to go on from.
func (w *rowWalk) through(s Series, first int) (next int, paused bool) {
	if traits := s.Traits(); !w.wants.Admits("job_id", traits.Job) || !w.wants.Admits("stage", traits.Stage) {
		return 0, false
	}
	unmade := w.unmade && s.Unmade() > 0 && w.wants.Admits("state", string(unmadeState(s)))
	if !unmade && len(s.Kept()) == 0 {
		return 0, false
	}
	for index, gap := first, 0; index < s.Size(); index++ {
		goOn := true
		if t := s.Kept()[index]; t != nil {
			goOn, gap = w.visitKept(t), 0
		} else if unmade && s.IsUnmade(index) {
			goOn = w.visitUnmade(s, index)
		} else if gap++; !unmade && gap == longGap {
			return nextKept(s, index), true
		}
		if w.passed++; !goOn || w.passed > maxPassed {
			return index + 1, true
		}
	}
	return 0, false
}

// nextKept returns the first index after this that has a task, or else the stage's size.
func nextKept(s Series, after int) int {
	next := s.Size()
	for index := range s.Kept() {
		if index > after {
			next = min(next, index)
		}
	}
	return next
}

// describe starts a row with what all of a task's attempts share.
func (w *rowWalk) describe(t *scheduler.Task) *row.Task {
	r := &w.row
	*r = row.Task{ID: t.ID, Index: t.Index, Owner: t.User, Route: t.Route, Priority: t.Priority, SubmittedAt: t.SubmittedAt}
	if r.Team = t.Team; r.Team == "" {
		r.Team = w.scheduler.Settings().Teams.TeamOf(t.User)
	}
	if w.specs {
		r.Describe(t.Spec, t.Spec.Needs(), t.Partition())
	}
	traits := t.Owner.Traits()
	r.Job, r.Stage, r.Service = traits.Job, traits.Stage, traits.Service
	if w.specs && t.Progress != nil {
		r.Memory = max(r.Memory, t.Memory)
	}
	return r
}

func (w *rowWalk) visitTask(t *scheduler.Task) bool {
	r := w.describe(t)
	if t.Queued() && len(t.Attempts()) == 0 && !w.messages {
		r.State, r.Reason = task.Pending, w.scheduler.QueueReason(t)
	} else {
		r.Run, r.Tier = w.scheduler.Run(t)
	}
	if t.Progress == nil {
		return w.visit(r)
	}
	r.Number = t.Number
	for _, a := range t.Live {
		if a.Run.Node != "" {
			r.Number = max(r.Number, a.Offer.Number)
		}
	}
	if a := w.scheduler.Leading(t); a != nil {
		r.Attempt = a.Offer.ID
	}
	for i := 0; w.attemptIDs && t.Final() && i < len(t.Past); i++ {
		if past := &t.Past[i]; past.Path == r.Path && past.StartedAt.Equal(r.StartedAt) {
			r.Attempt = past.ID
		}
	}
	return w.visit(r)
}

func (w *rowWalk) visitUnmade(s Series, index int) bool {
	r := w.describe(&scheduler.Task{Template: s.Common(), Owner: s, Index: index})
	if w.ids {
		r.ID = s.TaskID(index)
	}
	if fate := s.Fate(); fate != nil {
		r.Run = *fate
		return w.visit(r)
	}
	if f := (feed{s, s.PinOf(index)}); f != w.lastFeed || w.messages || s.WaitsVary() {
		w.lastFeed, w.lastWhy = f, s.WhyUnmade(index)
	}
	r.Run = w.lastWhy
	return w.visit(r)
}

// visitAttempts does not pause between the attempts of one task.
func (w *rowWalk) visitAttempts(t *scheduler.Task) bool {
	if t.Progress == nil {
		return true
	}
	goOn := true
	for _, a := range w.scheduler.AttemptsOf(t) {
		r := w.describe(t)
		r.Attempt, r.Number, r.Tier, r.Run = a.ID, a.Number, a.Tier, a.Run
		goOn = w.visit(r) && goOn
	}
	return goOn
}
