package conformance

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/command"
	"github.com/tasktier/tasktier/internal/backend/managed"
	noderunner "github.com/tasktier/tasktier/internal/node/runner"
	"github.com/tasktier/tasktier/internal/node/sweep"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
)

func TestPeons(t *testing.T) {
	peon := filepath.Join(t.TempDir(), "peon")
	build := exec.Command("go", "build", "-o", peon, "github.com/tasktier/tasktier/cmd/peon")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	Run(t, Subject{
		Open: func(dataDir string, logLimit int64, sink runner.Sink) (runner.Runner, error) {
			return noderunner.New(noderunner.Config{DataDir: dataDir, Peon: peon, LogLimit: logLimit, NoCgroups: true, Log: slog.New(slog.DiscardHandler)}, sink)
		},
		Clear:  sweep.Dir,
		Shared: t.TempDir(), Small: task.Resources{MilliCPU: 100},
	})
}

func TestCommand(t *testing.T) {
	programs, dir := LocalPrograms(t)
	Run(t, Subject{
		Connect: func(owner string) (managed.Manager, error) { return command.New(programs, owner), nil },
		Poll:    50 * time.Millisecond, Shared: t.TempDir(), Small: task.Resources{MilliCPU: 100}, Whole: task.Resources{MilliCPU: 8000},
		Outage: func(t *testing.T, during func()) {
			down := filepath.Join(dir, "down")
			if err := os.WriteFile(down, nil, 0o644); err != nil {
				t.Fatal(err)
			}
			defer os.Remove(down)
			during()
		},
	})
}
