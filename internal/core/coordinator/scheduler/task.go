package scheduler

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const progressPrefix = "progress/"

// Template is what was submitted, with the route's defaults fixed. A stage's tasks share one.
type Template struct {
	Serial      uint64     `json:"serial"`
	SubmittedAt time.Time  `json:"submitted_at"`
	Spec        *task.Spec `json:"spec"`
	User        string     `json:"owner"`
	Team        string     `json:"team,omitempty"`
	Route       string     `json:"route"`
	Priority    int        `json:"priority,omitempty"`
	Preemptible bool       `json:"preemptible,omitempty"`

	// Receives is set by an owner whose tasks are given the outputs of others.
	Receives bool `json:"-"`
	// work is made when it is first offered.
	work *tier.Work
	// like, if set, is the template whose work it shares.
	like *Template
}

// Task is one task.
type Task struct {
	ID string
	*Template
	Owner Owner
	// Index is TASK_INDEX.
	Index int
	// Progress is nil until something has happened to the task, as with most of a long queue.
	*Progress
	// place is set while it is in the queue. Waiting is whether it counts against max_pending.
	place   *place
	waiting bool
}

// Final reports whether the task has ended.
func (t *Task) Final() bool { return t.Progress != nil && t.Outcome != nil }

// Attempts returns those that have not ended.
func (t *Task) Attempts() []*Attempt {
	if t.Progress == nil {
		return nil
	}
	return t.Live
}

// Touch gives the task its Progress.
func (t *Task) Touch() *Progress {
	if t.Progress == nil {
		t.Progress = &Progress{Version: 1}
	}
	return t.Progress
}

// readySince is when the task's present wait for room began.
func (t *Task) readySince() time.Time {
	if t.Progress != nil && !t.ReadyAt.IsZero() {
		return t.ReadyAt
	}
	return t.SubmittedAt
}

// Partition returns what sets the task apart from its owner's others, or nil.
func (t *Task) Partition() *task.Partition { return t.Owner.Partition(t.Index) }

// DropWork has the next attempt's work made afresh, since what the owner describes has changed.
func (t *Template) DropWork() { t.work = nil }

// ShareWork has the template's attempts use the work of another, which its owner must describe alike.
func (t *Template) ShareWork(like *Template) { t.like = like }

// Task returns a task that has been added and has not left the history, or nil.
func (s *Scheduler) Task(id string) *Task { return s.tasks[id] }

// Add takes a task from its owner, which must then have it wait, or cancel it.
func (s *Scheduler) Add(t *Task) {
	s.tasks[t.ID] = t
	s.Team(t.Template)
}

// Save stores a change to the task.
func (s *Scheduler) Save(t *Task) {
	t.Touch().Version++
	s.j.Put(progressPrefix+t.ID, t.Progress)
	s.j.TaskChanged(t.ID)
	t.Owner.Changed(t)
}

// finish gives a task that has no live attempt its final state.
func (s *Scheduler) finish(t *Task, run task.Run, at string) {
	if run.FinishedAt.IsZero() {
		run.FinishedAt = s.j.Now
	}
	s.stopWaiting(t)
	s.releaseLocks(t)
	t.Touch().Outcome, t.Tier = &run, at
	run.Message, t.Refusals = budget.Clip(run.Message), budget.ClipRefusals(t.Refusals)
	s.Save(t)
	s.j.Count(tier.Event{Kind: tier.Ended, Route: t.Route, Reason: run.Reason})
	if t.Spec.Notify != nil {
		s.notices.Post(t.Spec, t.Partition(), s.Status(t))
	}
	s.countRunning(t)
	s.Announce(t)
	t.Owner.Ended(t)
	s.finished.Add(t, s.j.Now, t.Spec.ID != "")
}

// Forget drops a task that is final, or whose owner is being removed.
func (s *Scheduler) Forget(t *Task) {
	if s.tasks[t.ID] != t {
		return
	}
	delete(s.tasks, t.ID)
	s.j.Delete(progressPrefix + t.ID)
	t.Owner.Forget(t)
}
