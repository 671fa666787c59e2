// Package row owns the shape in which cores show their tasks to SQL and to metrics. A row has no
// spec, so nothing that reads one can show a task's environment or tokens. It does no I/O.
package row

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
)

// Task is a task or one attempt of it. Its maps and slices are the core's, and never change.
type Task struct {
	ID string `json:"id"`
	// Attempt is the id of the attempt that Run is of, and Number its number, or 0 if there is none.
	Attempt string `json:"attempt,omitempty"`
	Number  int    `json:"number,omitempty"`
	Job     string `json:"job,omitempty"`
	Stage   string `json:"stage,omitempty"`
	Service string `json:"service,omitempty"`
	// Index is TASK_INDEX, in a job or service.
	Index    int    `json:"index,omitempty"`
	Owner    string `json:"owner,omitempty"`
	Team     string `json:"team,omitempty"`
	Route    string `json:"route,omitempty"`
	Priority int    `json:"priority,omitempty"`
	Tier     string `json:"tier,omitempty"`
	task.Run
	MilliCPU    int64             `json:"milli_cpu,omitempty"`
	Memory      int64             `json:"memory,omitempty"`
	Named       map[string]int64  `json:"named,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Command     []string          `json:"command,omitempty"`
	SubmittedAt time.Time         `json:"submitted_at,omitzero"`
	// Direct means that a user gave it to a tier master, and not to a coordinator.
	Direct bool `json:"direct,omitempty"`
	// Inherited means that it came to the tier master that shows it through another, which shows it too.
	Inherited bool `json:"-"`
	// Orphaned means that it is live, and came from a branch that is no longer the parent. The
	// tier masters that are now above may or may not know of it.
	Orphaned bool `json:"orphaned,omitempty"`
}

// Describe sets what a row takes from a spec, given what the task needs. The partition may be nil.
func (t *Task) Describe(spec *task.Spec, needs task.Resources, partition *task.Partition) {
	t.MilliCPU, t.Memory, t.Named, t.Labels, t.Command = needs.MilliCPU, needs.Memory, needs.Named, spec.Labels, spec.Command
	if partition == nil {
		return
	}
	if t.Labels = partitions.Overlay(t.Labels, partition.Labels); len(partition.Args) > 0 {
		t.Command = slices.Concat(t.Command, partition.Args)
	}
}

// Cursor is how far a walk through a core's rows has come. The zero Cursor is its start. One stays
// good while the core changes: a row that exists all through a walk is visited once.
type Cursor struct {
	Serial uint64
	Index  int
	Done   bool
}

// Visit takes a row, which it may change and must not keep. After false the walk soon pauses.
type Visit func(*Task) bool

// Source is a core, as far as its rows go.
type Source interface {
	// Rows visits a coordinator's tasks or a tier master's attempts, and returns where to go on.
	Rows(from Cursor, wants Wants, visit Visit) Cursor
}

// Wants lets a core pass over rows, and leave fields empty, where that saves it work. It need not.
// Columns are named as in SQL.
type Wants interface {
	// Admits reports whether a row with this value in a column may be wanted.
	Admits(column, value string) bool
	// Reads reports whether any of these columns is read.
	Reads(columns ...string) bool
}

// All wants every row, whole.
type All struct{}

// Admits implements Wants.
func (All) Admits(string, string) bool { return true }

// Reads implements Wants.
func (All) Reads(...string) bool { return true }

// Tally counts what is not finished on one of a coordinator's routes.
type Tally struct{ Tasks, Jobs Live }

// Live is how many of something wait, and how many run.
type Live struct{ Pending, Running int }

// Add counts n in a state. A final state is not counted.
func (l *Live) Add(state task.State, n int) {
	switch state {
	case task.Pending:
		l.Pending += n
	case task.Running:
		l.Running += n
	}
}
