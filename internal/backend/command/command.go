// Package command is the cluster manager that an operator describes with programs. It serves both
// tier.kind=command and pool.provider=command. Every value goes in the programs' environment.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/program"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/task"
)

// The exit codes that mean something. After any other, what the program did is unknown.
const (
	// exitNotNow is start's "no room, and nothing was made", and stop's "too late to withdraw".
	exitNotNow = 75
	// exitNever is start's "this cannot be run here, and nothing was made".
	exitNever = 65
)

// Config is the operator's programs. A leaf has Status and Logs, and a pool has List.
type Config struct {
	Start, Status, List, Stop, Logs string
	Env                             map[string]string
	Timeout                         time.Duration
}

// Manager implements managed.Manager.
type Manager struct {
	config Config
	// prefix begins the name of each unit.
	prefix string
}

// New returns the manager of owner's units.
func New(c Config, owner string) *Manager { return &Manager{config: c, prefix: owner + "-"} }

func (m *Manager) call(path string, env ...string) program.Call {
	all := program.Environ()
	for name, value := range m.config.Env {
		all = append(all, name+"="+value)
	}
	return program.Call{Path: path, Env: append(append(all, "UNIT_PREFIX="+m.prefix), env...), Timeout: m.config.Timeout}
}

func (m *Manager) callOn(u managed.Unit, path string, env ...string) program.Call {
	return m.call(path, append(env, "UNIT_NAME="+m.prefix+u.Name, "UNIT_ID="+u.ID)...)
}

// Create runs the start program.
func (m *Manager) Create(ctx context.Context, w managed.Work) error {
	dir, err := os.MkdirTemp("", "tasktier-unit-")
	if err != nil {
		return managed.NoRoom("%v", err)
	}
	defer os.RemoveAll(dir)
	env, err := describe(w, dir)
	if err != nil {
		return managed.NoRoom("%v", err)
	}
	err = m.callOn(managed.Unit{Name: w.Attempt}, m.config.Start, env...).Run(ctx, io.Discard)
	switch failure, failed := errors.AsType[*program.Error](err); {
	case !failed:
	case !failure.Started || failure.Code == exitNotNow:
		return managed.NoRoom("%s", managed.Clip(err.Error()))
	case failure.Code == exitNever:
		return managed.Never("%s", managed.Clip(err.Error()))
	}
	return err
}

// describe returns the start program's variables, and writes the files that they name into dir.
func describe(w managed.Work, dir string) ([]string, error) {
	path := filepath.Join(dir, "script")
	env := []string{
		"UNIT_SCRIPT=" + path, "UNIT_IMAGE=" + w.Image,
		"UNIT_CPU=" + strconv.FormatFloat(float64(w.Resources.MilliCPU)/1000, 'f', -1, 64),
		fmt.Sprint("UNIT_CORES=", managed.Cores(w.Resources)), fmt.Sprint("UNIT_MEMORY_MIB=", managed.MiB(w.Resources)),
		fmt.Sprintf("UNIT_TIMEOUT_SECONDS=%.0f", w.Timeout.Seconds()+0.499),
	}
	for name, units := range w.Resources.Named {
		env = append(env, fmt.Sprintf("UNIT_RESOURCE_%s=%d", task.Variable(name), units))
	}
	err := os.WriteFile(path, script.Render(w, script.Options{Isolate: true}), 0o700)
	if err == nil && w.Properties != "" {
		path = filepath.Join(dir, "node.properties")
		env, err = append(env, "UNIT_CONFIG="+path), os.WriteFile(path, []byte(w.Properties), 0o600)
	}
	return env, err
}

// List runs the status program, or a pool's list program. Each line is NAME [STATE [ID]].
func (m *Manager) List(ctx context.Context) ([]managed.Unit, error) {
	path := cmp.Or(m.config.Status, m.config.List)
	out, err := m.call(path).Output(ctx)
	if err != nil {
		return nil, err
	}
	var units []managed.Unit
	for line := range strings.Lines(out) {
		fields := append(strings.Fields(line), "", "", "")
		name, ours := strings.CutPrefix(fields[0], m.prefix)
		if !ours || task.CheckName("name", name) != nil {
			continue
		}
		u, known := unitIn(cmp.Or(fields[1], "running"))
		if !known {
			return nil, fmt.Errorf("%s printed %q; the state must be queued, running, ended, out_of_memory, timeout, preempted, cancelled or lost", path, managed.Clip(line))
		}
		u.Name, u.ID = name, fields[2]
		units = append(units, u)
	}
	return units, nil
}

func unitIn(state string) (u managed.Unit, known bool) {
	u.State = managed.Ended
	switch state {
	case "queued":
		u.State = managed.Queued
	case "running":
		u.State = managed.Running
	case "ended":
		// Not imposed, so that a verdict of the script's always comes first.
		u.Ending = managed.Failed(task.ReasonLost, "the unit ended and its script left no verdict")
	case "cancelled":
		u.Ending = managed.Imposed(task.ReasonTerminated, "it was cancelled in the cluster manager")
	case "out_of_memory", "timeout", "preempted", "lost":
		u.Ending = managed.Imposed(task.Reason(state), "the cluster manager ended it: "+state)
	default:
		return u, false
	}
	return u, true
}

func (m *Manager) stop(ctx context.Context, u managed.Unit, action string) error {
	return m.callOn(u, m.config.Stop, "UNIT_ACTION="+action).Run(ctx, io.Discard)
}

// Withdraw cannot be certain of a unit that is not listed, which may have run and been forgotten.
func (m *Manager) Withdraw(ctx context.Context, u managed.Unit) (bool, error) {
	if u.State == managed.Absent {
		return false, nil
	}
	err := m.stop(ctx, u, "withdraw")
	if program.ExitCode(err) == exitNotNow {
		return false, nil
	}
	return err == nil, err
}

// Signal runs the stop program.
func (m *Manager) Signal(ctx context.Context, u managed.Unit, force bool) error {
	if force {
		return m.stop(ctx, u, "kill")
	}
	return m.stop(ctx, u, "term")
}

// Release runs the stop program, if the unit is listed.
func (m *Manager) Release(ctx context.Context, u managed.Unit) error {
	if u.State == managed.Absent {
		return nil
	}
	return m.stop(ctx, u, "remove")
}

// Outcome reads the script's files through the logs program.
func (m *Manager) Outcome(ctx context.Context, u managed.Unit) (managed.Ending, error) {
	end, err := script.Outcome(ctx, m, u)
	end.Imposed = end.Imposed || end.Reason == task.ReasonLost
	return end, err
}

// Open runs the logs program, which a pool does not have.
func (m *Manager) Open(ctx context.Context, u managed.Unit, file string, _ bool) (io.ReadCloser, error) {
	if m.config.Logs == "" {
		return nil, fs.ErrNotExist
	}
	return m.callOn(u, m.config.Logs, "UNIT_FILE="+file).Open(ctx), nil
}

// Nodes knows of none: the settings give the capacity.
func (*Manager) Nodes(context.Context) ([]task.Resources, error) { return nil, nil }

// KeepsTime is true, because the script does.
func (*Manager) KeepsTime() bool { return true }
