// Package catalog owns the names under which a coordinator's tasks are found, and the order in which
// they are listed, whether or not their owners have made them yet.
package catalog

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
)

// TaskPrefix begins the key of a task that is stored by itself, and not as part of a Series.
const TaskPrefix = "task/"

// Series is an owner whose tasks are numbered, and are only an index until they are made.
type Series interface {
	scheduler.Owner
	// Name is what the ids of its tasks begin with, and TaskID one of them: NAME.INDEX.
	Name() string
	TaskID(index int) string
	Common() *scheduler.Template
	Size() int
	// Has reports whether any task may be in this state. An empty one matches all.
	Has(task.State) bool
	// Kept has, by index, the tasks that were made and have not left the history. It must not be changed.
	Kept() map[int]*scheduler.Task

	// IsUnmade reports whether a task has never been made, and Unmade counts those.
	IsUnmade(index int) bool
	Unmade() int
	// Fate is how the unmade tasks ended, or nil while they wait.
	Fate() *task.Run
	// LabelsVary reports whether any of its partitions has labels.
	LabelsVary() bool
	// WaitsVary reports whether its unmade tasks wait each for something of its own, unlike what PinOf says.
	WaitsVary() bool
	// PinOf returns the pin of a task's feed. The unmade tasks of one feed wait for one reason.
	PinOf(index int) string
	// Make makes an unmade task out of its turn.
	Make(index int) *scheduler.Task
}

// listed is one item of the listing: a task, or a series that stands for all of its own.
type listed struct {
	task   *scheduler.Task
	series Series
}

// Catalog is one coordinator's.
type Catalog struct {
	// ScheduleOf returns the schedule whose runs have names like this, or "".
	ScheduleOf func(name string) string

	j         *journal.Journal
	scheduler *scheduler.Scheduler
	listing   history.Index[listed]
	series    map[string]Series
	// reserved has, for each NAME, the kind of owner whose tasks are named NAME.something, and
	// prefixes counts the other tasks that are named so.
	reserved map[string]string
	prefixes map[string]int
}

// New returns an empty catalog.
func New(j *journal.Journal, s *scheduler.Scheduler) *Catalog {
	return &Catalog{j: j, scheduler: s, series: map[string]Series{}, reserved: map[string]string{}, prefixes: map[string]int{}}
}

// Add lists a task that is stored under TaskPrefix, and gives it to the scheduler.
func (c *Catalog) Add(t *scheduler.Task) {
	c.scheduler.Add(t)
	c.listing.Add(t.Serial, &listed{task: t})
	c.countPrefix(t, 1)
}

// Remove undoes Add, and deletes the task's record.
func (c *Catalog) Remove(t *scheduler.Task) {
	c.j.Delete(TaskPrefix + t.ID)
	c.listing.Remove(t.Serial)
	c.countPrefix(t, -1)
}

func (c *Catalog) countPrefix(t *scheduler.Task, n int) {
	if prefix, _, dotted := strings.Cut(t.ID, "."); dotted && t.Owner.Traits().Service == "" {
		if c.prefixes[prefix] += n; c.prefixes[prefix] == 0 {
			delete(c.prefixes, prefix)
		}
	}
}

// AddSeries lists all of a series' tasks.
func (c *Catalog) AddSeries(s Series) {
	c.series[s.Name()] = s
	c.listing.Add(s.Common().Serial, &listed{series: s})
}

// RemoveSeries undoes AddSeries.
func (c *Catalog) RemoveSeries(s Series) {
	delete(c.series, s.Name())
	c.listing.Remove(s.Common().Serial)
}

// Sort puts in order what was loaded in another.
func (c *Catalog) Sort() { c.listing.Sort() }

// Reserve keeps the ids that begin with a name and a dot for an owner of some kind, such as "job".
func (c *Catalog) Reserve(name, kind string) { c.reserved[name] = kind }

// Release undoes Reserve.
func (c *Catalog) Release(name string) { delete(c.reserved, name) }

// CheckUnreserved returns an error if an owner names its tasks as this id is named.
func (c *Catalog) CheckUnreserved(id string) error {
	if prefix, _, dotted := strings.Cut(id, "."); dotted && (c.reserved[prefix] != "" || c.ScheduleOf(prefix) != "") {
		return fmt.Errorf("%w: ids that begin %q are reserved for the job or service of that name", task.ErrConflict, prefix+".")
	}
	return nil
}

// CheckFree returns an error unless this name may be reserved.
func (c *Catalog) CheckFree(name string) error {
	if schedule := c.ScheduleOf(name); schedule != "" {
		return fmt.Errorf("%w: names like %q are kept for the runs of the schedule %s; choose another", task.ErrConflict, name, schedule)
	}
	return c.CheckUntaken(name)
}

// CheckUntaken is CheckFree for a schedule's run.
func (c *Catalog) CheckUntaken(name string) error {
	switch {
	case c.reserved[name] != "":
		return fmt.Errorf("%w: there is a %s named %q; choose another name", task.ErrConflict, c.reserved[name], name)
	case c.prefixes[name] > 0:
		return fmt.Errorf("%w: there are tasks whose ids begin %q, which this would reserve; choose another name", task.ErrConflict, name+".")
	}
	return nil
}

// FreshID returns an id that is no task's, and may be reserved.
func (c *Catalog) FreshID() string {
	for {
		if id := c.j.NewID(); c.scheduler.Task(id) == nil && c.CheckFree(id) == nil {
			return id
		}
	}
}

// Preview returns an unmade task as it would be. The scheduler does not have it.
func Preview(s Series, index int) *scheduler.Task {
	t := &scheduler.Task{ID: s.TaskID(index), Template: s.Common(), Owner: s, Index: index}
	if fate := s.Fate(); fate != nil {
		t.Progress = &scheduler.Progress{Version: 2, Outcome: fate}
	}
	return t
}

// SeriesOf reads an id of the form NAME.INDEX. It returns nil if no series has such a task.
func (c *Catalog) SeriesOf(id string) (Series, int) {
	dot := strings.LastIndexByte(id, '.')
	s := c.series[id[:max(dot, 0)]]
	index, err := strconv.Atoi(id[dot+1:])
	if s == nil || err != nil || index < 0 || index >= s.Size() || strconv.Itoa(index) != id[dot+1:] {
		return nil, 0
	}
	return s, index
}

// Find returns a task, or the Preview of an unmade one.
func (c *Catalog) Find(id string) (*scheduler.Task, error) {
	if t := c.scheduler.Task(id); t != nil {
		return t, nil
	}
	if s, index := c.SeriesOf(id); s != nil && s.IsUnmade(index) {
		return Preview(s, index), nil
	}
	return nil, reject.Unknown("task", id)
}

// Made returns a task that Find gave and that is not final, and has it made first if need be.
func (c *Catalog) Made(t *scheduler.Task) *scheduler.Task {
	if c.scheduler.Task(t.ID) != nil {
		return t
	}
	s, index := c.SeriesOf(t.ID)
	return s.Make(index)
}
