package coordinator

import (
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	taskPrefix     = "task/"
	progressPrefix = "progress/"
)

// template is what was submitted, with the route's defaults fixed. A stage's tasks share one.
type template struct {
	Serial      uint64     `json:"serial"`
	SubmittedAt time.Time  `json:"submitted_at"`
	Spec        *task.Spec `json:"spec"`
	Owner       string     `json:"owner"`
	Route       string     `json:"route"`
	Priority    int        `json:"priority,omitempty"`
	Preemptible bool       `json:"preemptible,omitempty"`
	// Instance is set for a service's task.
	Instance *instance `json:"instance,omitempty"`

	// work is made when it is first offered.
	work *tier.Work
}

// entry is one task.
type entry struct {
	id string
	*template
	// stage and index are set for a job's task.
	stage *stage
	index int
	// progress is nil until something has happened to the task, as with most of a long queue.
	*progress
	// waiter is set while it is in the queue. Waiting is whether it counts against max_pending.
	waiter  *waiter
	waiting bool
}

// progress is what has happened to a task.
type progress struct {
	Version uint64 `json:"version"`
	// Live has the attempts that have not ended, oldest first. Past has the latest of those that a
	// leaf tried to start, and Number the highest number among them.
	Live     []*attempt     `json:"live,omitempty"`
	Past     []task.Attempt `json:"past,omitempty"`
	Number   int            `json:"number,omitempty"`
	Refusals []task.Refusal `json:"refusals,omitempty"`
	// Cancel is the order to end the task. Outcome is its final state, at Tier.
	Cancel  *tier.Cancel `json:"cancel,omitempty"`
	Outcome *task.Run    `json:"outcome,omitempty"`
	Tier    string       `json:"tier,omitempty"`
	// Spent counts the retries used, and Mishaps the attempts that the fleet lost.
	Spent   int `json:"spent,omitempty"`
	Mishaps int `json:"mishaps,omitempty"`
	// ReadyAt is when its backoff ends, and its wait for room begins.
	ReadyAt time.Time `json:"ready_at,omitzero"`
	// Memory is what it asks for after running out.
	Memory int64 `json:"memory,omitempty"`
	// LockToken is set while it holds its locks.
	LockToken uint64 `json:"lock_token,omitempty"`
	// RetireAt is when an instance that discovery no longer shows is ended.
	RetireAt time.Time `json:"retire_at,omitzero"`

	// tried has where it was refused, on a route that then fails.
	tried []way
	// holds counts its reservations, and speculations its tries at a second attempt.
	holds, speculations int
	claims              []claim
	// backingOff and lockWaiting say where it waits, if not in the queue.
	backingOff, lockWaiting bool
	// running is whether its stage counts it so.
	running bool
}

func (e *entry) final() bool { return e.progress != nil && e.Outcome != nil }

func (e *entry) live() []*attempt {
	if e.progress == nil {
		return nil
	}
	return e.Live
}

// touch gives the entry its progress.
func (e *entry) touch() *progress {
	if e.progress == nil {
		e.progress = &progress{Version: 1}
	}
	return e.progress
}

// readySince is when the task's present wait for room began.
func (e *entry) readySince() time.Time {
	if e.progress != nil && !e.ReadyAt.IsZero() {
		return e.ReadyAt
	}
	return e.SubmittedAt
}

func (e *entry) partition() *task.Partition {
	if e.stage == nil || e.index >= len(e.stage.partitions) {
		return nil
	}
	return &e.stage.partitions[e.index]
}

// save stores a change to the task.
func (c *Core) save(e *entry) {
	e.touch().Version++
	c.j.Put(progressPrefix+e.id, e.progress)
	c.j.TaskChanged(e.id)
	if e.Instance != nil {
		c.stir(c.services[e.Instance.Service])
	}
}

// enter indexes a task that is not a job's.
func (c *Core) enter(e *entry) {
	c.tasks[e.id] = e
	c.listing.Add(e.Serial, &listed{entry: e})
	c.countPrefix(e, 1)
}

func (c *Core) countPrefix(e *entry, n int) {
	if prefix, _, dotted := strings.Cut(e.id, "."); dotted && e.stage == nil && e.Instance == nil {
		if c.prefixes[prefix] += n; c.prefixes[prefix] == 0 {
			delete(c.prefixes, prefix)
		}
	}
}

// finish gives a task that has no live attempt its final state.
func (c *Core) finish(e *entry, run task.Run, at string) {
	if run.FinishedAt.IsZero() {
		run.FinishedAt = c.j.Now
	}
	c.stopWaiting(e)
	c.releaseLocks(e)
	e.touch().Outcome, e.Tier = &run, at
	c.save(e)
	c.j.Count(tier.Event{Kind: tier.Ended, Route: e.Route, Reason: run.Reason})
	if e.Spec.Notify != nil {
		c.notices.Post(e.Spec.Notify, c.status(e))
	}
	if e.stage != nil {
		c.noteStageTask(e)
	} else {
		e.work = nil
	}
	c.finished.Add(e, c.j.Now, e.Spec.ID != "")
}

// forget drops a task that has left the history.
func (c *Core) forget(e *entry) {
	if c.tasks[e.id] != e {
		return
	}
	delete(c.tasks, e.id)
	c.j.Delete(progressPrefix + e.id)
	if e.stage != nil {
		delete(e.stage.tasks, e.index)
		return
	}
	c.j.Delete(taskPrefix + e.id)
	c.listing.Remove(e.Serial)
	c.countPrefix(e, -1)
}
