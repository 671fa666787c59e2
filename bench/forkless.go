package main

import (
	"context"
	"io"
	"time"

	"github.com/tasktier/tasktier/internal/daemon"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// forklessCommand, as this program's first argument, makes it a node master with the forkless runner.
const forklessCommand = "forkless-node"

// forkless is a runner whose attempts start and succeed at once, with no process. It leaves the
// control plane as all that there is to measure.
type forkless struct{ sink runner.Sink }

func newForkless(d *daemon.Daemon, sink runner.Sink) (runner.Runner, error) {
	sink.Condition(leaf.Condition{Capacity: d.Settings().Node.Capacity})
	return forkless{sink}, nil
}

func (f forkless) Launch(launch leaf.Launch) {
	now := time.Now()
	f.sink.Observe(leaf.Observation{Attempt: launch.Attempt, Phase: leaf.Running, Run: task.Run{State: task.Running, StartedAt: now}})
	f.sink.Observe(leaf.Observation{
		Attempt: launch.Attempt, Phase: leaf.Ended, Run: task.Run{State: task.Success, ExitCode: new(0), StartedAt: now, FinishedAt: now},
	})
}

func (f forkless) Adopt(adopt leaf.Adopt) { f.Launch(adopt.Launch) }

func (forkless) Stop(leaf.Stop)       {}
func (forkless) Renew(leaf.Renew)     {}
func (forkless) Release(leaf.Release) {}
func (forkless) Remove(leaf.Remove)   {}
func (forkless) Sweep(leaf.Sweep)     {}

func (forkless) Traits() runner.Traits { return runner.Traits{Instant: true} }
func (forkless) Close() error          { return nil }

func (forkless) Logs(context.Context, string, runner.Stream, bool, io.Writer) error { return nil }
func (forkless) Usage(context.Context) map[string]runner.Usage                      { return nil }
