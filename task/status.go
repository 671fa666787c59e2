package task

import (
	"encoding/json"
	"time"
)

// State is where a task, attempt, stage or job stands.
type State string

// The states. Success and Fail are final: they never change.
const (
	Pending State = "PENDING"
	Running State = "RUNNING"
	Success State = "SUCCESS"
	Fail    State = "FAIL"
)

// Final reports whether s can no longer change.
func (s State) Final() bool { return s == Success || s == Fail }

// Reason says why a task failed or waits. Clients must tolerate reasons that they do not know.
type Reason string

// A task's own failures, which spend its retries.
const (
	ReasonExitCode    Reason = "exit_code"
	ReasonSignal      Reason = "signal"
	ReasonTimeout     Reason = "timeout"
	ReasonOutOfMemory Reason = "out_of_memory"
	ReasonStartFailed Reason = "start_failed"
	// ReasonOutputFailed ends a task that succeeded, but whose outputs cannot be stored.
	ReasonOutputFailed Reason = "output_failed"
)

// Failures that are not the task's own, after which it may be rerun.
const (
	ReasonPreempted   Reason = "preempted"
	ReasonLockRevoked Reason = "lock_revoked"
	ReasonDeadhand    Reason = "deadhand"
	ReasonLost        Reason = "lost"
	ReasonNodeFault   Reason = "node_fault"
)

// Failures that are never retried.
const (
	ReasonTerminated       Reason = "terminated"
	ReasonDependencyFailed Reason = "dependency_failed"
	// ReasonUnhealthy ends an instance of a service that fails its health check.
	ReasonUnhealthy Reason = "unhealthy"
)

// Refusals: a task fails or waits with these.
const (
	// ReasonInsufficientResources means that there is no room now.
	ReasonInsufficientResources Reason = "insufficient_resources"
	// ReasonUnsatisfiable means that no node would do, even when empty.
	ReasonUnsatisfiable Reason = "unsatisfiable"
)

// Other reasons to wait.
const (
	ReasonStarting        Reason = "starting"
	ReasonGrowing         Reason = "growing"
	ReasonLock            Reason = "lock"
	ReasonDependency      Reason = "dependency"
	ReasonBackoff         Reason = "backoff"
	ReasonTierUnreachable Reason = "tier_unreachable"
	// ReasonPreparing means that a node holds room for the task, and gets its files, image or set-up.
	ReasonPreparing Reason = "preparing"
	// ReasonQuota means that the task's team may hold no more.
	ReasonQuota Reason = "quota"
	// ReasonHeld means that the task, or its job, waits to be released.
	ReasonHeld Reason = "held"
)

// Run is what is known of one run of a command. What is unknown is left empty.
type Run struct {
	State   State  `json:"state"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// ExitCode is nil unless the process is known to have exited by itself.
	ExitCode *int `json:"exit_code,omitempty"`
	// Signal is the number of the signal that ended the process.
	Signal int `json:"signal,omitempty"`
	// Result is the JSON that the task wrote to TASK_RESULT.
	Result json.RawMessage `json:"result,omitempty"`
	// Outputs is set for a finished run that made any of the outputs which its spec asks for.
	Outputs *Outputs `json:"outputs,omitempty"`
	// Path runs from the tier that was asked down to the leaf, whose name is Node.
	Path        string `json:"path,omitempty"`
	Node        string `json:"node,omitempty"`
	PID         int    `json:"pid,omitempty"`
	DeadhandURL string `json:"deadhand_url,omitempty"`
	// TaskDir is TASK_DIR on the node. A finished run that left nothing in it has none.
	TaskDir string `json:"task_dir,omitempty"`
	// ImageDigest is what the spec's image stood for, if the node ran it in a container.
	ImageDigest string `json:"image_digest,omitempty"`
	// Addresses has host:port for each of the task's named ports.
	Addresses map[string]string `json:"addresses,omitempty"`
	// Healthy is whether an instance of a service passes its health check.
	Healthy bool `json:"healthy,omitempty"`
	// Suspect means that the way to an instance of a service has not answered for some seconds, so
	// that it is sent no requests. It is not replaced unless it becomes Unreachable.
	Suspect bool `json:"suspect,omitempty"`
	// Unreachable means that the node has gone silent. The task may well be running still.
	Unreachable bool      `json:"unreachable,omitempty"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	FinishedAt  time.Time `json:"finished_at,omitzero"`
	// CPUTimeMS and PeakRSSBytes are what a finished run used.
	CPUTimeMS    int64 `json:"cpu_time_ms,omitempty"`
	PeakRSSBytes int64 `json:"peak_rss_bytes,omitempty"`
}

// Status is a task as a daemon reports it. Its Run is that of the attempt that counts.
type Status struct {
	ID string `json:"id"`
	Run
	// Version rises with every change.
	Version uint64 `json:"version"`
	// Owner is the submitting user or, for a coordinator's attempt at a tier, the coordinator.
	Owner string `json:"owner,omitempty"`
	// Team is, on a coordinator, the team that the owner was in when it submitted the task.
	Team string `json:"team,omitempty"`
	// Task is, for a coordinator's attempt at a tier, the id that the coordinator knows.
	Task    string `json:"task,omitempty"`
	Job     string `json:"job,omitempty"`
	Stage   string `json:"stage,omitempty"`
	Service string `json:"service,omitempty"`
	// Route and Priority are those in force, which the spec may have left to defaults.
	Route       string    `json:"route,omitempty"`
	Priority    int       `json:"priority,omitempty"`
	Tier        string    `json:"tier,omitempty"`
	SubmittedAt time.Time `json:"submitted_at,omitzero"`
	Spec        *Spec     `json:"spec,omitempty"`
	Refusals    []Refusal `json:"refusals,omitempty"`
	// Placed says why a coordinator's task ran where it did.
	Placed string `json:"placed,omitempty"`
	// Attempts lists those that a leaf tried to start.
	Attempts []Attempt `json:"attempts,omitempty"`
}

// Attempt is one try at running a task.
type Attempt struct {
	// Number counts from 1.
	Number int `json:"number"`
	// ID is the attempt's id at the tier masters.
	ID   string `json:"id,omitempty"`
	Tier string `json:"tier,omitempty"`
	Run
}

// Refusal says who would not take a task, and why.
type Refusal struct {
	Path    string `json:"path"`
	Reason  Reason `json:"reason"`
	Message string `json:"message,omitempty"`
}

// Filter selects a page of tasks, oldest first. Empty fields match everything.
type Filter struct {
	State  State
	Owner  string
	Job    string
	Limit  int
	Cursor string
	// Since selects tasks that were submitted at that time or later.
	Since time.Time
	// Label is KEY=VALUE.
	Label string
}

// Page is the reply of GET /v1/tasks. Next is the cursor of the next page, if there may be one.
type Page struct {
	Tasks []Status `json:"tasks"`
	Next  string   `json:"next,omitempty"`
}

// Waiting is one user's tasks of one route, priority and shape that wait for one reason.
type Waiting struct {
	Route     string    `json:"route"`
	Priority  int       `json:"priority"`
	Owner     string    `json:"owner,omitempty"`
	Team      string    `json:"team,omitempty"`
	Resources Resources `json:"resources"`
	Count     int       `json:"count"`
	Reason    Reason    `json:"reason"`
	Message   string    `json:"message,omitempty"`
	Since     time.Time `json:"since,omitzero"`
}
