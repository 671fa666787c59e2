package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tasktier/tasktier/task"
)

// contender is one build's figures in the row release.
type contender struct {
	*bench
	rate, single, triple throughput
	latency              samples
}

// released returns a bench of the latest release, built from git history. Its nodes that fork nothing
// are those of its own benchmark.
func (b *bench) released(ctx context.Context) (*bench, error) {
	find := exec.CommandContext(ctx, "scripts/release.sh")
	find.Stderr = os.Stderr
	out, err := find.Output()
	if err != nil {
		return nil, fmt.Errorf("building the release: %w", err)
	}
	dir := strings.TrimSpace(string(out))
	old := &bench{bin: filepath.Join(dir, "bin"), forkless: filepath.Join(dir, "bin", "bench")}
	if said, err := exec.CommandContext(ctx, "go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-o", old.forkless, "./bench").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the release's benchmark: %w: %s", err, said)
	}
	return old, nil
}

func (c *contender) round(ctx context.Context, tasks, waits int) error {
	for _, run := range []struct {
		layout
		into *throughput
	}{{layout{}, &c.rate}, {layout{forkless: true}, &c.single}, {layout{forkless: true, replicas: 3}, &c.triple}} {
		if err := c.timeTree(ctx, run.layout, tasks, run.into); err != nil {
			return err
		}
	}
	return c.withTree(ctx, layout{}, func(ctx context.Context, t *tree) error {
		var times samples
		for range waits {
			if _, err := t.timeTask(ctx, task.Spec{Command: nothing}, task.Success, &times); err != nil {
				return err
			}
		}
		c.latency.add(times.median())
		return nil
	})
}

// daemons is the CPU time of all four levels, in µs a task.
func (p *throughput) daemons() (sum float64) {
	for _, level := range []string{coordinatorLevel, clusterLevel, zoneLevel, nodeLevel} {
		sum += p.cpu[level].median()
	}
	return sum
}

// release has this build and the latest release take turns.
func (b *bench) release(ctx context.Context) error {
	released, err := b.released(ctx)
	if err != nil {
		return err
	}
	ours, old := &contender{bench: b}, &contender{bench: released}
	for range b.rounds {
		for _, c := range []*contender{old, ours} {
			if err := c.round(ctx, b.size(rateTasks, slots), b.size(200, 5)); err != nil {
				return err
			}
		}
	}
	compare := func(measure string, ours, old samples, unit string) {
		b.add(measure, ours.median()/old.median(), "×", goal{}, "%v %s against %v", ours, unit, old)
	}
	compare("Against the release: rate of `/bin/true`", ours.rate.rates, old.rate.rates, "tasks/s")
	compare("… the four daemons' CPU for one", samples{ours.rate.daemons()}, samples{old.rate.daemons()}, "µs")
	compare("… control plane alone", ours.single.rates, old.single.rates, "tasks/s")
	compare("… with three replicas a level", ours.triple.rates, old.triple.rates, "tasks/s")
	compare("… submit to finished", ours.latency, old.latency, "ms")
	b.note("CPU time of a `/bin/true`, in µs: %s. In the release: %s.", ours.rate.profile(), old.rate.profile())
	return nil
}
