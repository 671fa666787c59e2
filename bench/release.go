package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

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

// pair has a measurement of this build, and the same of the release.
type pair[T any] struct{ ours, old T }

// paired has the latest release and this build take turns.
func paired[T any](ctx context.Context, b *bench, round func(contender *bench, into *T) error) (*pair[T], error) {
	released, err := b.released(ctx)
	p := new(pair[T])
	for i := 0; i < b.rounds && err == nil; i++ {
		err = errors.Join(round(released, &p.old), round(b, &p.ours))
	}
	return p, err
}

func (b *bench) compare(measure string, g goal, ours, old samples, unit string) {
	b.add(measure, ours.median()/old.median(), "×", g, "%v %s against %v", ours, unit, old)
}

// timeLatency adds the median time of n tasks on a fresh tree.
func (b *bench) timeLatency(ctx context.Context, l layout, n int, into *samples) error {
	return b.withTree(ctx, l, func(ctx context.Context, t *tree) error {
		var times samples
		for range n {
			if _, err := t.timeTask(ctx, task.Spec{Command: nothing}, task.Success, &times); err != nil {
				return err
			}
			// The commits that follow an answer are no part of the next task's wait.
			if err := pause(ctx, 2*l.slowSync); err != nil {
				return err
			}
		}
		into.add(times.median())
		return nil
	})
}

// cpuOf is the CPU time of some levels together, in µs a task, for each round.
func (p *throughput) cpuOf(levels ...string) samples {
	sums := make(samples, len(p.rates))
	for _, level := range levels {
		for round, spent := range p.cpu[level] {
			sums[round] += spent
		}
	}
	return sums
}

func (b *bench) release(ctx context.Context) error {
	type figures struct {
		rate, single, triple throughput
		latency              samples
	}
	n, control := b.size(rateTasks, slots), b.size(5*rateTasks, slots)
	p, err := paired(ctx, b, func(c *bench, f *figures) error {
		return errors.Join(
			c.timeTree(ctx, layout{}, n, &f.rate),
			c.timeTree(ctx, layout{forkless: true}, control, &f.single),
			c.timeTree(ctx, layout{forkless: true, replicas: 3}, control, &f.triple),
			c.timeLatency(ctx, layout{}, b.size(200, 5), &f.latency),
		)
	})
	if err != nil {
		return err
	}
	ours, old, all := &p.ours, &p.old, []string{coordinatorLevel, clusterLevel, zoneLevel, nodeLevel}
	b.compare("Against the release: rate of `/bin/true`", goal{}, ours.rate.rates, old.rate.rates, "tasks/s")
	b.compare("… the four daemons' CPU for one", atMost(0.5), ours.rate.cpuOf(all...), old.rate.cpuOf(all...), "µs")
	b.compare("… control plane alone", atLeast(2.5), ours.single.rates, old.single.rates, "tasks/s")
	b.compare("… with three replicas a level", atLeast(2.5), ours.triple.rates, old.triple.rates, "tasks/s")
	b.compare("… a zone's CPU for each task that it passes on", atMost(0.25), ours.single.cpuOf(zoneLevel), old.single.cpuOf(zoneLevel), "µs")
	b.compare("… submit to finished", atMost(0.7), ours.latency, old.latency, "ms")
	b.note("CPU time of a `/bin/true`, in µs: %s. In the release: %s.", ours.rate.profile(), old.rate.profile())
	b.note("With nothing forked: %s. In the release: %s.", ours.single.profile(), old.single.profile())
	return nil
}

// syncs counts those that one task waits for in a row, by how much longer it takes on a slow disk.
func (b *bench) syncs(ctx context.Context) error {
	const delay = 50 * time.Millisecond
	type figures struct{ fast, slow samples }
	n := b.size(15, 3)
	p, err := paired(ctx, b, func(c *bench, f *figures) error {
		return errors.Join(c.timeLatency(ctx, layout{}, n, &f.fast), c.timeLatency(ctx, layout{slowSync: delay}, n, &f.slow))
	})
	if err != nil {
		return err
	}
	inRow := func(f figures) float64 {
		return math.Round((f.slow.median() - f.fast.median()) / float64(delay.Milliseconds()))
	}
	if inRow(p.ours) < 1 || inRow(p.old) < 1 {
		return errors.New("strace has delayed no commit")
	}
	b.add("Syncs that one task waits for in a row", inRow(p.ours), "", atMost(5),
		"with %v added to each it takes %v ms; the release waits for %v, and takes %v", delay, p.ours.slow, inRow(p.old), p.old.slow)
	return nil
}

// failover times a coordinator from its start on a long queue until the first task has run.
func (b *bench) failover(ctx context.Context) error {
	depth := b.size(1_000_000, 1000)
	p, err := paired(ctx, b, func(c *bench, seconds *samples) error {
		return c.withQueue(ctx, depth, func(ctx context.Context, q *deepQueue) error { return q.restart(ctx, seconds) })
	})
	if err == nil {
		b.compare("A new leader's first task, with "+count(depth)+" queued, against the release", atMost(0.33), p.ours, p.old, "s")
	}
	return err
}

// recordLine is how the row record logs its figures, here and in the release.
var recordLine = regexp.MustCompile(`nodes: ([0-9.,e+-]+) s \(one run, .* in ([0-9.,]+) MiB`)

// recordAgainstRelease runs each build's own row record, in a process of its own.
func (b *bench) recordAgainstRelease(ctx context.Context) error {
	type figures struct{ seconds, mib samples }
	p, err := paired(ctx, b, func(c *bench, f *figures) error {
		said, err := exec.CommandContext(ctx, c.forkless, "-rows=record", "-peers=", fmt.Sprint("-shrink=", b.divisor)).CombinedOutput()
		found := recordLine.FindSubmatch(said)
		if err != nil || found == nil {
			return errors.Join(fmt.Errorf("%s gave no figures: %s", c.forkless, said), err)
		}
		for i, into := range []*samples{&f.seconds, &f.mib} {
			x, err := strconv.ParseFloat(strings.ReplaceAll(string(found[i+1]), ",", ""), 64)
			if into.add(x); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		b.compare("The simulated record against the release's: time", atMost(0.33), p.ours.seconds, p.old.seconds, "s")
		b.compare("… memory", atMost(0.33), p.ours.mib, p.old.mib, "MiB")
	}
	return err
}
