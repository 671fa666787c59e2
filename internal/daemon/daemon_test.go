package daemon_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/daemon"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// instant ends each attempt as soon as it is launched. Nothing else may be asked of it.
type instant struct {
	runner.Runner
	sink runner.Sink
}

func newInstant(_ *daemon.Daemon, sink runner.Sink) (runner.Runner, error) {
	sink.Condition(leaf.Condition{Capacity: task.Resources{MilliCPU: 1000}})
	return instant{sink: sink}, nil
}

func (r instant) Launch(l leaf.Launch) {
	r.sink.Observe(leaf.Observation{Attempt: l.Attempt, Phase: leaf.Ended, Run: task.Run{State: task.Success, Message: l.Command[0]}})
}
func (instant) Release(leaf.Release)  {}
func (instant) Sweep(leaf.Sweep)      {}
func (instant) Traits() runner.Traits { return runner.Traits{Instant: true} }
func (instant) Close() error          { return nil }

// start runs a daemon in this process until stop is called, or the test ends.
func start(t *testing.T, which config.Daemon, sets ...string) (url string, stop func()) {
	t.Helper()
	settings, err := config.Load(which, config.Sources{Sets: append([]string{"http.address=127.0.0.1:0", "auth.token=secret"}, sets...)})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(ended)
		err = daemon.Run(ctx, settings, daemon.Options{
			Log: slog.New(slog.DiscardHandler), NewRunner: newInstant, Ready: func(d *daemon.Daemon) { ready <- d.URL() },
		})
	}()
	stop = func() {
		cancel()
		if <-ended; err != nil {
			t.Error(err)
		}
	}
	t.Cleanup(stop)
	select {
	case url = <-ready:
	case <-ended:
		t.FailNow()
	}
	return url, stop
}

func connect(t *testing.T, url string) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{URLs: []string{url}, Token: "secret", Patience: harness.Patience})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDaemonsShareAProcessAndLetGoOfAllWhenStopped(t *testing.T) {
	branch, _ := start(t, config.TierMaster, "name=prod", "tier.kind=branch", "data.dir="+t.TempDir())
	start(t, config.TierMaster, "name=n1", "tier.parent="+branch, "data.dir="+t.TempDir())
	settings := []string{"tiers.main.urls=" + branch, "data.dir=" + t.TempDir()}
	url, stop := start(t, config.Coordinator, settings...)

	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	c := connect(t, url)
	status, err := c.Submit(ctx, task.Spec{Command: []string{"no-such-program"}})
	if err == nil {
		status, err = c.Wait(ctx, status.ID)
	}
	if err != nil || status.State != task.Success || status.Path != "prod/n1" || status.Message != "no-such-program" {
		t.Fatalf("got %+v, %v", status, err)
	}

	stop()
	url, _ = start(t, config.Coordinator, settings...)
	if again, err := connect(t, url).Task(ctx, status.ID); err != nil || again.State != task.Success {
		t.Errorf("after a restart on the same directory: %+v, %v", again, err)
	}
}
