package task

import "time"

// Job is a graph of stages. Its tasks are named JOB.STAGE.INDEX.
type Job struct {
	ID string `json:"id,omitempty"`
	// Open jobs take new stages and inputs until they are closed.
	Open bool `json:"open,omitempty"`
	// CloseAfter closes an open job that has had no change and no work for this long (1h).
	CloseAfter Duration `json:"close_after,omitempty"`
	Stages     []Stage  `json:"stages,omitempty"`
	// After names tasks and jobs, submitted before, that must succeed first.
	After []string `json:"after,omitempty"`
	// Labels are given to each of its tasks, whose own go first.
	Labels map[string]string `json:"labels,omitempty"`
	// Notify has the job's status POSTed when it ends.
	Notify *Notify `json:"notify,omitempty"`
}

// OnFailure says what a stage does when one of its tasks fails for good.
type OnFailure string

// The choices. Continue is the default; Stop ends the rest of the job.
const (
	Continue OnFailure = "continue"
	Stop     OnFailure = "stop"
)

// When says how the stages that a stage follows must end for it to run.
type When string

// The choices. WhenSuccess is the default, and WhenFailure needs only one of them to fail.
const (
	WhenSuccess When = "success"
	WhenFailure When = "failure"
	WhenAlways  When = "always"
)

// Stage is a set of like tasks: one, or Count, or one per partition, or its Inputs packed by size.
type Stage struct {
	// Name may be left out where the URL gives it.
	Name string `json:"name,omitempty"`
	Task Spec   `json:"task"`
	// After names the stages that must succeed first.
	After      []string    `json:"after,omitempty"`
	Count      *int        `json:"count,omitempty"`
	Partitions []Partition `json:"partitions,omitempty"`
	// Inputs are packed, in order, into tasks of up to TargetBytes and MaxInputs. A task has at
	// least MinInputs, but for the last of its key. With neither limit, each input is a task.
	Inputs      []Input `json:"inputs,omitzero"`
	TargetBytes Size    `json:"target_bytes,omitempty"`
	MaxInputs   int     `json:"max_inputs,omitempty"`
	MinInputs   int     `json:"min_inputs,omitempty"`
	// Sealed says that no more inputs will come. Closing the job seals every stage.
	Sealed bool `json:"sealed,omitempty"`
	// MaxParallel caps how many of the stage's tasks run at once.
	MaxParallel int       `json:"max_parallel,omitempty"`
	OnFailure   OnFailure `json:"on_failure,omitempty"`
	// Eager stages start in spare room once all that they follow has started.
	Eager bool `json:"eager,omitempty"`
	// Speculate gives a straggler a second attempt on another node. The first success wins.
	Speculate bool `json:"speculate,omitempty"`
	// Upstream gives each task TASK_UPSTREAM: the results of the After stages.
	Upstream bool `json:"upstream,omitempty"`
	// When is of the After stages.
	When When `json:"when,omitempty"`
	// AfterEach names stages of the same count. Task i waits only for task i of each.
	AfterEach []string `json:"after_each,omitempty"`
	// Gang, if set, starts all of the stage's tasks together or not at all.
	Gang *Gang `json:"gang,omitempty"`
	// Receive gives each task the outputs of the After stages, in in/STAGE/INDEX/.
	Receive bool `json:"receive,omitempty"`
}

// Packs reports whether the stage makes its tasks from inputs.
func (s *Stage) Packs() bool {
	// An empty list means that there is nothing to do, or nothing yet: not one task with no input.
	given := len(s.Inputs) > 0 || (s.Inputs != nil && s.Count == nil && s.Partitions == nil)
	return given || s.TargetBytes > 0 || s.MaxInputs > 0 || s.MinInputs > 0
}

// Partition is what sets one task of a stage apart from the others.
type Partition struct {
	// Inputs are the lines of TASK_INPUTS.
	Inputs []string `json:"inputs,omitempty"`
	// Node and Key replace those of the task's placement.
	Node string `json:"node,omitempty"`
	Key  string `json:"key,omitempty"`
	// Env is added to the task's, and Args to its command.
	Env  map[string]string `json:"env,omitempty"`
	Args []string          `json:"args,omitempty"`
	// Labels are added to the task's. They play no part in choosing its route.
	Labels map[string]string `json:"labels,omitempty"`
}

// Input is one piece of work for a stage to pack. Inputs of different keys never share a task.
type Input struct {
	Name  string `json:"name"`
	Bytes Size   `json:"bytes,omitempty"`
	Key   string `json:"key,omitempty"`
}

// Inputs is the body of POST /v1/jobs/{id}/stages/{name}/inputs. An input that the stage already
// has is passed over, so the call is safe to repeat.
type Inputs struct {
	Inputs []Input `json:"inputs,omitempty"`
	Sealed bool    `json:"sealed,omitempty"`
}

// Counts is how many tasks are in each state.
type Counts struct {
	Pending int `json:"pending"`
	Running int `json:"running"`
	Success int `json:"success"`
	Fail    int `json:"fail"`
	// Skipped tasks were not needed: their stage was finished early, or they had succeeded in the
	// job that this one retries.
	Skipped int `json:"skipped,omitempty"`
}

// JobStatus is a job as its coordinator reports it.
type JobStatus struct {
	ID          string        `json:"id"`
	State       State         `json:"state"`
	Reason      Reason        `json:"reason,omitempty"`
	Message     string        `json:"message,omitempty"`
	Open        bool          `json:"open,omitempty"`
	Owner       string        `json:"owner,omitempty"`
	Team        string        `json:"team,omitempty"`
	RetryOf     string        `json:"retry_of,omitempty"`
	Counts      Counts        `json:"counts"`
	Stages      []StageStatus `json:"stages"`
	SubmittedAt time.Time     `json:"submitted_at,omitzero"`
	FinishedAt  time.Time     `json:"finished_at,omitzero"`
	// RetriedAs lists, oldest first, the jobs in the history that are retries of this one.
	RetriedAs []string `json:"retried_as,omitempty"`
	// Cancelled is how many of Counts.Fail did not fail, but were ended with the reason terminated.
	Cancelled int               `json:"cancelled,omitempty"`
	After     []string          `json:"after,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Schedule names the one that it is a run of.
	Schedule string `json:"schedule,omitempty"`
	// Held means that no more of its tasks start until it is released.
	Held bool `json:"held,omitempty"`
	// Usage is nil until an attempt has started.
	Usage *JobUsage `json:"usage,omitempty"`
}

// StageStatus is one stage of a JobStatus.
type StageStatus struct {
	Name    string   `json:"name"`
	State   State    `json:"state"`
	Reason  Reason   `json:"reason,omitempty"`
	Message string   `json:"message,omitempty"`
	After   []string `json:"after,omitempty"`
	Counts  Counts   `json:"counts"`
	// Cancelled is as in JobStatus.
	Cancelled int `json:"cancelled,omitempty"`
	// Failures has the stage's first hundred failed tasks, with those that were only terminated
	// last. They outlive the tasks' history.
	Failures  []Failure   `json:"failures,omitempty"`
	When      When        `json:"when,omitempty"`
	AfterEach []string    `json:"after_each,omitempty"`
	Gang      *GangStatus `json:"gang,omitempty"`
}

// Failure is a failed task of a stage.
type Failure struct {
	Task     string `json:"task"`
	Index    int    `json:"index"`
	Reason   Reason `json:"reason"`
	Message  string `json:"message,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
}
