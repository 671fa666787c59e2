package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/tasktier/tasktier/internal/testkit/images"
	"github.com/tasktier/tasktier/task"
)

// nomadTaskMiB is what Nomad was measured to keep for one plain task.
const nomadTaskMiB = 53

func (b *bench) container(ctx context.Context) error {
	_, noRuntime := exec.LookPath("runc")
	base, noBusybox := images.Busybox()
	if noRuntime != nil || noBusybox != nil || os.Geteuid() != 0 {
		b.note("Containers were not measured: that needs root, runc and busybox-static.")
		return nil
	}
	registry := httptest.NewServer(images.Registry())
	defer registry.Close()
	image := registry.Listener.Addr().String() + "/busybox:1"
	if _, err := images.Push(image, images.New(v1.Config{}, base)); err != nil {
		return err
	}
	n, held := b.size(100, 5), b.size(peons, 2)
	var ours, bare, memory samples
	for range b.rounds {
		err := b.withTree(ctx, layout{slots: held + 1, onNodes: []string{"node.runtime=runc"}}, func(ctx context.Context, t *tree) error {
			each, err := t.holdContainers(ctx, image, held)
			if err != nil {
				return err
			}
			memory.add(each / mib)
			bundle, err := t.copyBundle()
			var times, bareTimes samples
			for i := 0; i < n && err == nil; i++ {
				_, err = t.timeTask(ctx, task.Spec{Command: []string{"/bin/true"}, Image: image}, task.Success, &times)
				err = errors.Join(err, timeRunc(ctx, bundle, &bareTimes))
			}
			if err == nil {
				ours.add(times.median())
				bare.add(bareTimes.median())
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	b.add("A cached container, submit to finished, against a bare `runc run`", ours.median()/bare.median(), "×", atMost(1.5), "%v ms against %v", ours, bare)
	b.add(fmt.Sprintf("A container's peon and init, PSS with %d running", held), memory.median(), " MiB", goal{},
		"%v; Nomad keeps %d for a plain task", memory, nomadTaskMiB)
	return nil
}

// holdContainers starts n that stay, and returns the mean PSS of the two processes that supervise each.
func (t *tree) holdContainers(ctx context.Context, image string, n int) (float64, error) {
	var pids []int
	for range n {
		status, err := post[task.Status](ctx, t, "/v1/tasks?wait=1m&until=RUNNING", task.Spec{Command: sleeper, Image: image, KillGrace: new(task.Duration)})
		if err != nil || status.State != task.Running {
			return 0, errors.Join(err, fmt.Errorf("a container is not running: %+v", status.Run))
		}
		pids = append(pids, status.PID)
	}
	// Until its runtime has exited, that is the parent of a container's init.
	if err := pause(ctx, time.Second); err != nil {
		return 0, err
	}
	total := 0.0
	for _, pid := range pids {
		for range 2 {
			p, err := readProcess(pid)
			if err != nil {
				return 0, err
			}
			pss, err := memoryOf(p.parent, "Pss")
			if err != nil {
				return 0, err
			}
			pid, total = p.parent, total+pss
		}
	}
	return total / float64(n), nil
}

// copyBundle makes one like a running container's, whose first process is /bin/true and whose root is a plain directory.
func (t *tree) copyBundle() (string, error) {
	dataDir, bundle := t.first(nodeLevel).dataDir, filepath.Join(t.dir, "bundle")
	configs, _ := filepath.Glob(dataDir + "/run/containers/*/config.json") // The pattern is well formed.
	layers, _ := filepath.Glob(dataDir + "/cache/*/layer")
	if len(configs) == 0 || len(layers) != 1 {
		return "", fmt.Errorf("the node has %d bundles and %d layers", len(configs), len(layers))
	}
	var spec specs.Spec
	text, err := os.ReadFile(configs[0])
	if err := errors.Join(err, json.Unmarshal(text, &spec), os.CopyFS(bundle+"/rootfs", os.DirFS(layers[0]))); err != nil {
		return "", err
	}
	spec.Process.Args = []string{"/bin/true"}
	text, err = json.Marshal(&spec)
	return bundle, errors.Join(err, os.WriteFile(bundle+"/config.json", text, 0o600))
}

func timeRunc(ctx context.Context, bundle string, into *samples) error {
	if err := pause(ctx, rest); err != nil {
		return err
	}
	began := time.Now()
	said, err := exec.CommandContext(ctx, "runc", "--root", bundle+"/state", "run", "--bundle", bundle, filepath.Base(filepath.Dir(bundle))).CombinedOutput()
	into.add(time.Since(began).Seconds() * 1000)
	if err != nil {
		return fmt.Errorf("runc: %w: %s", err, said)
	}
	return nil
}
