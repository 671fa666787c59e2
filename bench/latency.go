package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tasktier/tasktier/task"
)

// rest lets a tree fall idle between two tasks.
const rest = 10 * time.Millisecond

// timeTask submits a task to a tree at rest, and adds the milliseconds until the reply says that it is in a state.
func (t *tree) timeTask(ctx context.Context, spec task.Spec, until task.State, into *samples) (id string, err error) {
	path := "/v1/tasks?wait=1m"
	if until == task.Running {
		path += "&until=RUNNING"
	}
	if err := pause(ctx, rest); err != nil {
		return "", err
	}
	began := time.Now()
	status, err := post[task.Status](ctx, t, path, spec)
	into.add(time.Since(began).Seconds() * 1000)
	if err == nil && status.State != until {
		err = fmt.Errorf("a task is not %s: %+v", until, status)
	}
	return status.ID, err
}

func (b *bench) latency(ctx context.Context) error {
	n := b.size(200, 5)
	var medians, tails, srun samples
	for range b.rounds {
		var times samples
		err := b.withTree(ctx, layout{}, func(ctx context.Context, t *tree) (err error) {
			for i := 0; i < n && err == nil; i++ {
				_, err = t.timeTask(ctx, task.Spec{Command: nothing}, task.Success, &times)
			}
			return err
		})
		if err != nil {
			return err
		}
		medians.add(times.median())
		tails.add(times.p99())
		if b.has(slurm) {
			seconds, err := b.askPeer(ctx, slurm, "latency", b.size(21, 2))
			if err != nil {
				return err
			}
			srun.add(seconds.median() * 1000)
		}
	}
	const measure = "One task, submit to finished: median"
	if !b.has(slurm) {
		b.add(measure, medians.median(), " ms", goal{}, "p99 %v ms, over %d tasks", tails, n)
		return nil
	}
	b.add(measure+" against `srun`'s", medians.median()/srun.median(), "×", atMost(0.2), "%v ms against %v", medians, srun)
	b.add("… p99 against `srun`'s median", tails.median()/srun.median(), "×", atMost(1), "%v ms, over %d tasks", tails, n)
	return nil
}

// timeStarts returns the median of n starts of an urgent task. Each is ended, and settle waited for, before the next.
func (t *tree) timeStarts(ctx context.Context, n int, settle func() error) (float64, error) {
	var times samples
	for range n {
		if err := settle(); err != nil {
			return 0, err
		}
		id, err := t.timeTask(ctx, task.Spec{Command: sleeper, Route: "urgent"}, task.Running, &times)
		if err == nil {
			_, err = t.Cancel(ctx, id)
		}
		if err == nil {
			_, err = t.Wait(ctx, id)
		}
		if err != nil {
			return 0, err
		}
	}
	return times.median(), nil
}

func (b *bench) preempt(ctx context.Context) error {
	n := b.size(21, 2)
	urgent := layout{routes: []string{"routes.urgent.tiers=cluster", "routes.urgent.priority=100", "routes.urgent.when_full=preempt"}}
	var idle, preempting samples
	for range b.rounds {
		err := b.withTree(ctx, urgent, func(ctx context.Context, t *tree) error {
			start, err := t.timeStarts(ctx, n, func() error { return nil })
			if err != nil {
				return err
			}
			idle.add(start)
			// A task that is preempted again and again backs off, so others must be ready to take its place.
			full, err := t.fill(ctx, slots, n)
			if err != nil {
				return err
			}
			start, err = t.timeStarts(ctx, n, full)
			preempting.add(start)
			return err
		})
		if err != nil {
			return err
		}
	}
	b.add("A preempting start against an idle one", preempting.median()/idle.median(), "×", atMost(3), "%v ms against %v", preempting, idle)
	return nil
}
