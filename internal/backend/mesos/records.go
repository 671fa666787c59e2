package mesos

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

// format is the version of each file.
const format = 1

// record is a task whose launch may have been sent.
type record struct {
	Format int `json:"format"`
	// Status is the last that was heard. Before the first it has no State.
	Status status `json:"status"`
	// Sandbox is the URL of the sandbox's files, but for a file's name.
	Sandbox   string    `json:"sandbox,omitempty"`
	HeardAt   time.Time `json:"heard_at"`
	StartedAt time.Time `json:"started_at,omitzero"`
	// Released means that the task is killed whenever it is heard to live, and its end acknowledged.
	Released bool `json:"released,omitempty"`
}

// framework counts the frameworks of this owner that Mesos has removed, whose ids it will not take again.
type framework struct {
	Format  int `json:"format"`
	Removed int `json:"removed"`
}

// records is a directory, with a file for the framework and one for each task.
type records struct {
	dir       string
	framework framework
	tasks     map[string]record
}

func openRecords(dir, owner string) (*records, error) {
	rs := &records{dir: filepath.Join(dir, owner), tasks: map[string]record{}}
	if err := os.MkdirAll(rs.dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(rs.dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		var r record
		switch name := file.Name(); {
		case name == "framework":
			err = rs.read(name, &rs.framework, &rs.framework.Format)
		case strings.HasSuffix(name, ".task"):
			err = rs.read(name, &r, &r.Format)
			rs.tasks[r.Status.TaskID.Value] = r
		}
		if err != nil {
			return nil, err
		}
	}
	return rs, nil
}

func (rs *records) read(name string, into any, version *int) error {
	path := filepath.Join(rs.dir, name)
	text, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(text, into) != nil || *version != format) {
		return fmt.Errorf("%s is damaged, or from a newer release", path)
	}
	return err
}

func (rs *records) write(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return managed.WriteFile(filepath.Join(rs.dir, name), text)
}

func (rs *records) put(r record) error {
	r.Format = format
	err := rs.write(r.Status.TaskID.Value+".task", r)
	if err == nil {
		rs.tasks[r.Status.TaskID.Value] = r
	}
	return err
}

func (rs *records) remove(taskID string) error {
	delete(rs.tasks, taskID)
	if err := os.Remove(filepath.Join(rs.dir, taskID+".task")); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (rs *records) named(name string) (found []record) {
	for taskID, r := range rs.tasks {
		if nameOf(taskID) == name {
			found = append(found, r)
		}
	}
	return found
}

func nameOf(taskID string) string { return taskID[:max(strings.LastIndexByte(taskID, '.'), 0)] }

// final is false of a task that is unreachable or unknown, which may yet come back.
func (s status) final() bool {
	return slices.Contains([]string{"TASK_FINISHED", "TASK_FAILED", "TASK_KILLED", "TASK_ERROR", "TASK_DROPPED", "TASK_GONE"}, s.State)
}

func (s status) time() time.Time {
	if s.Timestamp == 0 {
		return time.Now()
	}
	return time.UnixMilli(int64(s.Timestamp * 1000))
}

// hear takes an update. An answer to reconciliation has no cause in it, so it replaces neither an
// update of the same state nor an end.
func (r record) hear(s status) (_ record, news bool) {
	if s.UUID == nil && (r.Status.final() || r.Status.State == s.State) {
		return r, false
	}
	if s.State == "TASK_RUNNING" || s.State == "TASK_KILLING" || s.State == "TASK_FINISHED" {
		r.StartedAt = cmp.Or(r.StartedAt, s.time())
	}
	s.AgentID, s.Message = cmp.Or(s.AgentID, r.Status.AgentID), managed.Clip(s.Message)
	r.Status, r.HeardAt = s, time.Now()
	return r, true
}

// unit counts a state that is not known here as running, so that no task ends on a guess.
func (r record) unit() managed.Unit {
	s := r.Status
	u := managed.Unit{Name: nameOf(s.TaskID.Value), ID: s.TaskID.Value, Address: r.Sandbox, Message: s.Message, StartedAt: r.StartedAt}
	switch s.State {
	case "", "TASK_STAGING", "TASK_STARTING":
		u.State = managed.Starting
	case "TASK_DROPPED", "TASK_ERROR":
		u.State, u.Unplaceable = managed.Withdrawn, s.State == "TASK_ERROR"
	case "TASK_FINISHED", "TASK_FAILED", "TASK_KILLED", "TASK_GONE", "TASK_GONE_BY_OPERATOR", "TASK_UNREACHABLE", "TASK_UNKNOWN", "TASK_LOST":
		u.State, u.Ending = managed.Ended, s.ending()
		u.Ending.FinishedAt = s.time()
	default:
		u.State = managed.Running
	}
	return u
}

func (s status) ending() managed.Ending {
	said := fmt.Sprintf("Mesos says %s: %s", s.State, s.Message)
	switch {
	case s.State == "TASK_FINISHED":
		return managed.Exited(0)
	case s.Reason == "REASON_CONTAINER_LIMITATION_MEMORY":
		return managed.Imposed(task.ReasonOutOfMemory, said)
	case s.Reason == "REASON_CONTAINER_LIMITATION_DISK":
		end := managed.Imposed(task.ReasonSignal, said)
		end.Signal = int(syscall.SIGKILL)
		return end
	case s.Reason == "REASON_CONTAINER_PREEMPTED", s.Reason == "REASON_AGENT_DRAINING":
		return managed.Imposed(task.ReasonPreempted, said)
	case s.State == "TASK_KILLED":
		return managed.Imposed(task.ReasonTerminated, said)
	case s.State == "TASK_FAILED":
		// Not imposed, so that a verdict of the script's comes first.
		return managed.Failed(task.ReasonNodeFault, said)
	}
	return managed.Imposed(task.ReasonLost, said)
}
