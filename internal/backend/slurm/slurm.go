// Package slurm runs units as Slurm batch jobs, through sbatch, squeue, scancel and sinfo. It needs
// no accounting database: each job has a directory on a shared file system, where its script leaves
// the verdict, so a job that Slurm has forgotten still has its result.
package slurm

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/program"
	"github.com/tasktier/tasktier/internal/backend/script"
)

//go:embed batch.sh
var batchScript string

// Config is how jobs are submitted.
type Config struct {
	Dir, Partition, Bin, Conf string
	Options                   []string
}

// Manager implements managed.Manager and managed.Remover.
type Manager struct {
	config Config
	// prefix begins the name of each job, and root has each job's directory.
	prefix, root string
	env          []string
}

// New returns the manager of owner's jobs.
func New(c Config, owner string) (*Manager, error) {
	m := &Manager{config: c, prefix: owner + "-", root: filepath.Join(c.Dir, owner), env: []string{"SLURM_TIME_FORMAT=%s"}}
	for _, name := range []string{"sbatch", "squeue", "scancel", "sinfo"} {
		if _, err := exec.LookPath(filepath.Join(c.Bin, name)); err != nil {
			return nil, fmt.Errorf("%w; install Slurm's client programs, or set slurm.bin to their directory", err)
		}
	}
	// A job inherits the environment of sbatch, and SBATCH_ or SQUEUE_ variables would change what the programs do.
	for _, name := range []string{"PATH", "HOME", "USER", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER"} {
		if value, set := os.LookupEnv(name); set {
			m.env = append(m.env, name+"="+value)
		}
	}
	if c.Conf != "" {
		m.env = append(m.env, "SLURM_CONF="+c.Conf)
	}
	if err := os.MkdirAll(m.root, 0o700); err != nil {
		return nil, fmt.Errorf("slurm.dir: %w", err)
	}
	return m, nil
}

func (m *Manager) call(name string, args ...string) program.Call {
	return program.Call{Path: filepath.Join(m.config.Bin, name), Args: args, Env: m.env, Timeout: time.Minute}
}

// Create submits a job. The script stays in the job's directory, so that Slurm holds no secret and
// its limits on a script's size and line ends do not apply.
func (m *Manager) Create(ctx context.Context, w managed.Work) error {
	if err := m.prepare(w); err != nil {
		return managed.NoRoom("slurm.dir: %v", err)
	}
	sbatch := m.call("sbatch", m.arguments(w)...)
	sbatch.Stdin = []byte("#!/bin/sh\ncd " + script.Quote(m.path(w.Attempt)) + " && ln -s " + gateStarted + " " + gateFile + " || exit\n" + batchScript)
	_, err := sbatch.Output(ctx)
	failure, failed := errors.AsType[*program.Error](err)
	if !failed {
		return nil
	}
	// sbatch exits with 1 whatever went wrong, so its words choose the reason. The gate alone gives certainty.
	if failure.Started && (failure.Code < 0 || says(failure.Said, `timed out|zero bytes|(send|receive|shutdown) failure`)) {
		return err
	}
	if closed, _ := m.closeGate(w.Attempt); !closed {
		return err
	}
	_ = m.Remove(w.Attempt)
	if refusedForEver(failure.Said) {
		return managed.Never("%s", managed.Clip(err.Error()))
	}
	return managed.NoRoom("%s", managed.Clip(err.Error()))
}

func says(text, pattern string) bool { return regexp.MustCompile("(?i)" + pattern).MatchString(text) }

// refusedForEver reads what sbatch said. Of an association's or a QOS's limits, it checks the job
// alone against all but those on the number of jobs submitted.
func refusedForEver(said string) bool {
	return !says(said, `authenticat|credential|munge|(Max|Grp)Submit`) &&
		says(said, `(QOS|Assoc)(Max|Min)|invalid|not available$|can ?not be satisfied|unrecognized|denied|not permitted|more processors|exceeds`)
}

// waitsForEver reads why a job is pending. Unless it is told to deny them, Slurm queues jobs that break a limit.
func waitsForEver(reason string) bool {
	return says(reason, `^(PartitionTimeLimit|QOSMin|(QOS|Assoc)Max\w+Per(Job|Node))`)
}

// arguments has the operator's first, so that they cannot undo the rest.
func (m *Manager) arguments(w managed.Work) []string {
	args := append(slices.Clone(m.config.Options),
		"--job-name="+m.prefix+w.Attempt, "--no-requeue", "--export=ALL", "--nodes=1", "--ntasks=1",
		"--chdir="+m.path(w.Attempt), "--output=slurm.out", fmt.Sprint("--cpus-per-task=", managed.Cores(w.Resources)))
	if m.config.Partition != "" {
		args = append(args, "--partition="+m.config.Partition)
	}
	if w.Resources.Memory > 0 {
		args = append(args, fmt.Sprintf("--mem=%dM", managed.MiB(w.Resources)))
	}
	if w.Timeout > 0 {
		// Slurm counts in minutes. The script keeps the exact time.
		args = append(args, fmt.Sprintf("--time=%d", (w.Timeout+w.KillGrace)/time.Minute+1))
	}
	var gres []string
	for _, name := range slices.Sorted(maps.Keys(w.Resources.Named)) {
		if units := w.Resources.Named[name]; units > 0 {
			gres = append(gres, fmt.Sprintf("%s:%d", name, units))
		}
	}
	if gres != nil {
		args = append(args, "--gres="+strings.Join(gres, ","))
	}
	return args
}

// Withdraw closes the job's gate, because scancel cannot say whether a job had started.
func (m *Manager) Withdraw(_ context.Context, u managed.Unit) (bool, error) {
	return m.closeGate(u.Name)
}

// Signal goes through the batch script, so that the task's grace counts and not Slurm's KillWait.
func (m *Manager) Signal(ctx context.Context, u managed.Unit, force bool) error {
	switch {
	case u.Message == suspended:
		// It takes no signal, and scancel would keep trying for minutes. Cancelling wakes it, with SIGTERM.
		return m.cancel(ctx, u)
	case force:
		brief, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		return errors.Join(m.cancel(brief, u, "--batch", "--signal=USR2"), m.cancel(ctx, u))
	}
	return m.cancel(ctx, u, "--batch", "--signal=TERM")
}

// cancel goes by name, because a controller that has lost its state gives ids out again.
func (m *Manager) cancel(ctx context.Context, u managed.Unit, options ...string) error {
	_, err := m.call("scancel", append(options, "--quiet", "--user="+strconv.Itoa(os.Getuid()), "--name="+m.prefix+u.Name)...).Output(ctx)
	return err
}

// Release leaves the task's own directory until Remove.
func (m *Manager) Release(ctx context.Context, u managed.Unit) error {
	if u.State.Live() {
		if err := m.cancel(ctx, u); err != nil {
			return err
		}
	}
	return m.clear(u.Name)
}

// KeepsTime is true, because the script does.
func (*Manager) KeepsTime() bool { return true }
