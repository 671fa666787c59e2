package task

import (
	"cmp"
	"encoding/json"
	"time"
)

const (
	// maxScheduleName leaves room in a job's id for -YYYYMMDDThhmmssZ.
	maxScheduleName  = maxPartName - len("-20060102T150405Z")
	maxScheduleBytes = 1 << 20
)

// Overlap says what a schedule does when a time comes and an earlier run has not ended.
type Overlap string

// The choices. OverlapSkip is the default.
const (
	OverlapSkip Overlap = "skip"
	// OverlapQueue has the run wait for those before it.
	OverlapQueue Overlap = "queue"
	// OverlapReplace ends those before it, and then runs.
	OverlapReplace Overlap = "replace"
	OverlapAllow   Overlap = "allow"
)

// Schedule runs a Job, or a Task, at set times. Each run is the job NAME-YYYYMMDDThhmmssZ.
type Schedule struct {
	// Name may be left out where the URL gives it.
	Name string `json:"name,omitempty"`
	// Cron has five fields, or is @daily or one of its kin, or @every and a duration.
	Cron string `json:"cron"`
	// Timezone is a name such as Europe/Berlin, by default UTC.
	Timezone string  `json:"timezone,omitempty"`
	Overlap  Overlap `json:"overlap,omitempty"`
	// CatchUp is how late the latest time that an outage missed may still run (1h).
	CatchUp *Duration `json:"catch_up,omitempty"`
	Paused  bool      `json:"paused,omitempty"`
	Job     *Job      `json:"job,omitempty"`
	Task    *Spec     `json:"task,omitempty"`
}

// ScheduleStatus is a schedule as its coordinator reports it, with its defaults spelt out. In a
// listing it has no Job or Task.
type ScheduleStatus struct {
	Name     string   `json:"name"`
	Cron     string   `json:"cron"`
	Timezone string   `json:"timezone"`
	Overlap  Overlap  `json:"overlap"`
	CatchUp  Duration `json:"catch_up"`
	Paused   bool     `json:"paused"`
	Job      *Job     `json:"job,omitempty"`
	Task     *Spec    `json:"task,omitempty"`
	Owner    string   `json:"owner,omitempty"`
	// Message says why a schedule that is not paused has no Next.
	Message string `json:"message,omitempty"`
	// Next is when it next runs. Upcoming starts with that time, and is left out of a listing.
	Next     time.Time   `json:"next,omitzero"`
	Upcoming []time.Time `json:"upcoming,omitempty"`
	// Runs has the latest, oldest first.
	Runs []ScheduleRun `json:"runs"`
}

// ScheduleRun is what became of one of a schedule's times.
type ScheduleRun struct {
	ScheduledAt time.Time `json:"scheduled_at"`
	// Job is the run's id, and State and Reason are that job's. One that was Skipped has none.
	Job    string `json:"job,omitempty"`
	State  State  `json:"state,omitempty"`
	Reason Reason `json:"reason,omitempty"`
	// Message says why it was skipped, or failed.
	Skipped bool   `json:"skipped,omitempty"`
	Message string `json:"message,omitempty"`
	// Manual means that a user asked for it.
	Manual bool `json:"manual,omitempty"`
}

// Validate returns a *FieldError for the first thing wrong with the schedule. It leaves the meaning
// of Cron and Timezone to the coordinator.
func (s *Schedule) Validate() error {
	switch {
	case len(s.Name) > maxScheduleName:
		return invalid("name", "must have at most %d characters, because it is part of each run's id", maxScheduleName)
	case s.Cron == "":
		return invalid("cron", `is required, such as "0 2 * * *" or "@every 10m"`)
	case s.Overlap != "" && s.Overlap != OverlapSkip && s.Overlap != OverlapQueue && s.Overlap != OverlapReplace && s.Overlap != OverlapAllow:
		return invalid("overlap", "%.140q is not one of skip, queue, replace and allow", s.Overlap)
	case s.CatchUp != nil && *s.CatchUp < 0:
		return invalid("catch_up", "is negative")
	}
	if err := cmp.Or(checkPartName("name", s.Name), s.checkWork()); err != nil {
		return err
	}
	// A Task is within its own, lower limit.
	if encoded, err := json.Marshal(s.Job); err != nil || len(encoded) > maxScheduleBytes {
		return invalid("job", "is %d bytes; the limit in a schedule is 1MiB", len(encoded))
	}
	return nil
}

func (s *Schedule) checkWork() error {
	switch {
	case s.Job == nil && s.Task == nil:
		return invalid("job", "is required, unless there is a task")
	case s.Job != nil && s.Task != nil:
		return invalid("task", "cannot be given with a job")
	case s.Task != nil:
		return checkTemplate(s.Task)
	case s.Job.ID != "":
		return invalid("job.id", "must be left out: the coordinator names each run")
	case s.Job.Open:
		return invalid("job.open", "must be left out: nothing would close a run")
	case len(s.Job.After) > 0:
		return invalid("job.after", "must be left out: every run would wait for the same work; make that a stage")
	}
	return Within("job", s.Job.Validate())
}
