// Package task owns what users submit and read back: tasks, jobs and services, their states, and
// the rules that make one valid. It does no I/O.
package task

import "time"

// Limits on what may be submitted.
const (
	MaxSpecBytes   = 256 << 10
	MaxBatchTasks  = 10_000
	MaxJobTasks    = 10_000_000
	MaxJobStages   = 10_000
	MaxResultBytes = 4 << 10
)

// Spec says what to run. Only Command is required.
type Spec struct {
	// ID is generated if empty. Submitting the same ID and spec again makes no second task.
	ID string `json:"id,omitempty"`
	// Command is passed byte for byte, with no shell.
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	// Dir is the working directory, by default TASK_DIR, a fresh one. A relative path is made below that.
	Dir string `json:"dir,omitempty"`
	// Image is the container image. A tier that runs the task without it says so in its message.
	Image     string            `json:"image,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Resources Request           `json:"resources,omitzero"`
	// Timeout limits each attempt, from its start.
	Timeout Duration `json:"timeout,omitempty"`
	// KillGrace is the time between SIGTERM and SIGKILL, by default ten seconds.
	KillGrace *Duration `json:"kill_grace,omitempty"`
	Route     string    `json:"route,omitempty"`
	// Priority and Preemptible default to the route's. A higher priority goes first.
	Priority    *int  `json:"priority,omitempty"`
	Preemptible *bool `json:"preemptible,omitempty"`
	// Preempt lets a task given directly to a tier master evict lower priorities.
	Preempt bool `json:"preempt,omitempty"`
	// Retries is spent on the task's own failures.
	Retries int `json:"retries,omitempty"`
	// Rerun, true by default, lets the task start again after a failure that was not its own.
	Rerun *bool `json:"rerun,omitempty"`
	// Fenced tasks never have two live copies. They are killed when their node is cut off.
	Fenced bool `json:"fenced,omitempty"`
	// Ports names the TCP ports that the node hands out, as TASK_PORT_<NAME>.
	Ports     []string   `json:"ports,omitempty"`
	Notify    *Notify    `json:"notify,omitempty"`
	Placement *Placement `json:"placement,omitempty"`
	// Locks are taken all or none, and make the task fenced. Tasks of one LockGroup share theirs.
	Locks     []Lock `json:"locks,omitempty"`
	LockGroup string `json:"lock_group,omitempty"`
	// After names tasks and jobs, submitted before or in the same batch, that must succeed first.
	After []string `json:"after,omitempty"`
	// Stdin has the task read what a caller streams to it, once. Such a task is never run again.
	Stdin bool `json:"stdin,omitempty"`
	// TTY, with Stdin, gives it a terminal. All that it prints is then in stdout.
	TTY bool `json:"tty,omitempty"`
	// Files are put in TASK_DIR, in order, before the task starts.
	Files []File `json:"files,omitempty"`
	// Setup is a command that a node runs once for all of an owner's tasks with the same files, image and
	// Setup. What it leaves in TASK_SETUP is there for each of them.
	Setup []string `json:"setup,omitempty"`
	// Outputs are patterns, below TASK_DIR, of the files to store when the command has ended.
	Outputs []string `json:"outputs,omitempty"`
}

// Notify has a task's status POSTed to URL, at least once, when it starts and when it ends.
type Notify struct {
	URL string `json:"url"`
	// Token is sent as a bearer token, and never shown again.
	Token string `json:"token,omitempty"`
}

// Strategy says how to choose among places that have room.
type Strategy string

// The strategies. Spread is the default.
const (
	Spread Strategy = "spread"
	Pack   Strategy = "pack"
)

// Values of Placement.Apart, beside the levels that a tree names.
const (
	ApartNode = "node"
	ApartTier = "tier"
)

// Placement constrains where a task runs.
type Placement struct {
	// Node pins the task to a node, by name, path or URL.
	Node string `json:"node,omitempty"`
	// Key is a soft, stable preference: tasks with one key go to one node while it has room.
	Key string `json:"key,omitempty"`
	// Require lists labels that the node must have.
	Require map[string]string `json:"require,omitempty"`
	// At most MaxPer (1) tasks of one owner's Group run in one Apart (a node).
	Group    string   `json:"group,omitempty"`
	Apart    string   `json:"apart,omitempty"`
	MaxPer   int      `json:"max_per,omitempty"`
	Strategy Strategy `json:"strategy,omitempty"`
}

// Needs returns the resources that the task takes, with defaults applied.
func (s *Spec) Needs() Resources { return s.Resources.withDefaults() }

// Grace returns KillGrace or its default.
func (s *Spec) Grace() time.Duration {
	if s.KillGrace == nil {
		return 10 * time.Second
	}
	return time.Duration(*s.KillGrace)
}

// MayRerun returns Rerun or its default.
func (s *Spec) MayRerun() bool { return !s.Stdin && (s.Rerun == nil || *s.Rerun) }

// IsFenced reports whether the task asks to be fenced, or holds locks.
func (s *Spec) IsFenced() bool { return s.Fenced || len(s.Locks) > 0 }

// Shown returns a copy fit for a reply: its resources spelt out, its notify token gone.
func (s *Spec) Shown() *Spec {
	shown := *s
	shown.Resources = Request(s.Needs())
	if s.Notify != nil {
		shown.Notify = &Notify{URL: s.Notify.URL}
	}
	return &shown
}
