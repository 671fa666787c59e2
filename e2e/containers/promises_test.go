//go:build containers

package containers

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/tasktier/tasktier/internal/node/container"
	noderunner "github.com/tasktier/tasktier/internal/node/runner"
	"github.com/tasktier/tasktier/internal/node/sweep"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/internal/testkit/conformance"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// inImage gives every launch an image.
type inImage struct {
	runner.Runner
	image string
}

func (r inImage) Launch(l leaf.Launch) {
	l.Image = r.image
	r.Runner.Launch(l)
}

func TestConformance(t *testing.T) {
	image, _ := newRegistry(t, false).push("plain:1", v1.Config{})
	shared, peon := t.TempDir(), filepath.Join(harness.Bin(t), "peon")
	conformance.Run(t, conformance.Subject{
		Open: func(dataDir string, logLimit int64, sink runner.Sink) (runner.Runner, error) {
			r, err := noderunner.New(noderunner.Config{
				DataDir: dataDir, Peon: peon, LogLimit: logLimit, NoCgroups: true, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Runtime: "runc",
				Containers: func() noderunner.ContainerSettings {
					return noderunner.ContainerSettings{Mounts: []container.Mount{{Path: shared}}}
				},
			}, sink)
			if err == nil && r.Traits().NoImages {
				t.Error("the runner would run its tasks on the host")
			}
			return inImage{r, image}, err
		},
		Clear: sweep.Dir, Shared: shared, Small: task.Resources{MilliCPU: 100},
	})
}

func TestAContainerKeepsItsPidThroughARestartAndTakesSIGTERM(t *testing.T) {
	r := newRig(t)
	r.Start()
	spec := r.shell("echo ready; exec /bin/sleep 600")
	spec.KillGrace = new(task.Duration(time.Hour))
	before := r.ready(spec)
	harness.Eventually(t, "the pid is the task's own process", func() bool {
		arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", before.PID))
		return string(arguments) == "/bin/sleep\x00600\x00"
	})
	r.Restart()
	check(t, r.fleet.Tierctl(r.Daemon, "exec", before.ID, "--", "test", "-e", "/bin/busybox").Run())
	after := r.Await(before.ID, task.Running)
	equal(t, "the pid and digest", fmt.Sprint(after.PID, after.ImageDigest), fmt.Sprint(before.PID, before.ImageDigest))
	r.Do("DELETE", "/v1/tasks/"+before.ID, "").Want(200)
	equal(t, "the signal", r.Await(before.ID, task.Fail).Signal, int(syscall.SIGTERM))
	r.nothingIsLeft()
}

func TestLimitsAndUsageHoldInside(t *testing.T) {
	r := newRig(t)
	r.Start()
	spec := r.shell("exec dd if=/dev/zero of=/dev/null iflag=fullblock bs=100M count=5")
	if status := r.Run(spec); status.PeakRSSBytes < 100<<20 || status.CPUTimeMS == 0 {
		t.Errorf("it used %d bytes and %d ms", status.PeakRSSBytes, status.CPUTimeMS)
	}
	if status := r.Run(r.shell("true")); status.PeakRSSBytes > 8<<20 {
		t.Errorf("the runtime's memory counts as the task's: %d bytes", status.PeakRSSBytes)
	}
	if strings.Contains(r.Log(), "without some or all cgroups") {
		t.Skip("this machine gives the node no cgroups")
	}
	spec.Resources.Memory = 40 << 20
	equal(t, "the reason", r.Await(r.Submit(spec), task.Fail).Reason, task.ReasonOutOfMemory)
	spec.Command, spec.Resources.Memory = []string{"true"}, 1<<20
	r.Run(spec)
}

func TestNothingOutlivesAKilledPeonOrTheDeadhand(t *testing.T) {
	r := newRig(t, "deadhand.timeout=5s")
	r.Start()
	const script = "setsid sleep 600 & echo ready; exec sleep 600"
	parent := func(pid int) int { parent, _ := strconv.Atoi(field(pid, "PPid")); return parent }
	killed, abandoned := r.ready(r.shell(script)), r.ready(r.shell(script))
	harness.Eventually(t, "the runtime has left init to the peon", func() bool {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", parent(parent(killed.PID))))
		return string(name) == "peon\n"
	})
	peon := parent(parent(killed.PID))
	// With no master to clear up, as in a crash of the whole machine.
	r.Kill()
	check(t, syscall.Kill(peon, syscall.SIGKILL))
	harness.Eventually(t, "both have ended", func() bool { return !harness.Alive(killed.PID) && !harness.Alive(abandoned.PID) })
	r.Start()
	equal(t, "the reason", r.Await(killed.ID, task.Fail).Reason, task.ReasonLost)
	equal(t, "the reason", r.Await(abandoned.ID, task.Fail).Reason, task.ReasonDeadhand)
	r.nothingIsLeft()
}

func TestAFencedContainerEndsWithItsLease(t *testing.T) {
	r := newRig(t)
	branch := r.fleet.Branch("top", "tier.lease=4s")
	r.Set(harness.Under(branch))
	r.Start()
	branch.AwaitNodes(1)
	spec := r.shell("trap '' TERM; sleep 600")
	spec.Fenced = true
	status := branch.Await(branch.Submit(spec), task.Running)
	branch.Kill()
	harness.Eventually(t, "the task is dead", func() bool { return !harness.Alive(status.PID) })
	r.nothingIsLeft()
}
