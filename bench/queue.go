package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
)

// turnOvers is how many make one measurement. One alone mostly falls between two garbage collections
// of a deep queue, and would hide their cost.
const turnOvers = 10

// deepQueue is a tree that is drained, but for the moments in which it is measured.
type deepQueue struct {
	*tree
	// waiting has the ids of the queued tasks, oldest first.
	waiting []string
}

// push queues n tasks, each with a spec and a record of its own, as a job's would not have.
func (q *deepQueue) push(ctx context.Context, n int) error {
	type batch struct {
		Tasks []task.Spec `json:"tasks"`
	}
	type reply struct{ Tasks []struct{ ID string } }
	for ; n > 0; n -= task.MaxBatchTasks {
		specs := slices.Repeat([]task.Spec{{Command: nothing}}, min(n, task.MaxBatchTasks))
		taken, err := post[reply](ctx, q.tree, "/v1/batch", batch{specs})
		if err != nil {
			return err
		}
		for _, status := range taken.Tasks {
			q.waiting = append(q.waiting, status.ID)
		}
	}
	return nil
}

// turnOver queues n more tasks and lets at least the n oldest run. It returns the coordinator's CPU
// time for queueing one and running one, in µs, and leaves the queue as deep as it was.
func (q *deepQueue) turnOver(ctx context.Context, n int) (float64, error) {
	depth, pid := len(q.waiting), q.first(coordinatorLevel).pid
	before, err := readProcess(pid)
	if err != nil {
		return 0, err
	}
	if err := q.push(ctx, n); err != nil {
		return 0, err
	}
	ran, err := q.release(ctx, q.waiting[n-1])
	if err != nil {
		return 0, err
	}
	q.waiting = q.waiting[ran:]
	if err := q.push(ctx, depth-len(q.waiting)); err != nil {
		return 0, err
	}
	after, err := readProcess(pid)
	return float64(max(after.cpu-before.cpu, tick).Microseconds()) / float64(ran), err
}

// release lets tasks run until one has ended, and returns how many ran.
func (q *deepQueue) release(ctx context.Context, last string) (ran int, err error) {
	if err := q.Resume(ctx, clusterLevel); err != nil {
		return 0, err
	}
	if _, err := q.Wait(ctx, last); err != nil {
		return 0, err
	}
	if err := q.Drain(ctx, clusterLevel, false); err != nil {
		return 0, err
	}
	err = await(ctx, func() (bool, error) {
		top, err := q.Tree(ctx, 1)
		return top.Capacity.Free.Equal(top.Capacity.Total) && top.Running == 0, err
	})
	if err != nil {
		return 0, err
	}
	queued, err := q.depth(ctx)
	return len(q.waiting) - queued, err
}

func (q *deepQueue) depth(ctx context.Context) (n int, err error) {
	classes, err := q.Queue(ctx)
	for _, class := range classes {
		n += class.Count
	}
	return n, err
}

// restart kills the coordinator, and adds the seconds until the oldest task of its queue has run.
func (q *deepQueue) restart(ctx context.Context, seconds *samples) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	coordinator := q.first(coordinatorLevel)
	coordinator.stop()
	began := time.Now()
	if err := coordinator.spawn(fail); err != nil {
		return err
	}
	err := await(ctx, func() (bool, error) { return q.Ready(ctx) == nil, nil })
	if err == nil {
		err = q.Resume(ctx, clusterLevel)
	}
	if err == nil {
		_, err = q.Wait(ctx, q.waiting[0])
	}
	if seconds.add(time.Since(began).Seconds()); err == nil {
		// The end of the queue is there too.
		_, err = q.Task(ctx, q.waiting[len(q.waiting)-1])
	}
	return err
}

// queueFigures is what one depth of queue costs.
type queueFigures struct {
	cpu, bytes samples
}

// withQueue runs use on a drained tree, whose coordinator has so many tasks queued.
func (b *bench) withQueue(ctx context.Context, depth int, use func(context.Context, *deepQueue) error) error {
	l := layout{forkless: true, routes: []string{"routes.default.tiers=cluster", "routes.default.max_pending=2000000"}}
	return b.withTree(ctx, l, func(ctx context.Context, t *tree) error {
		q := &deepQueue{tree: t}
		if err := q.Drain(ctx, clusterLevel, false); err != nil {
			return err
		}
		if err := q.push(ctx, depth); err != nil {
			return err
		}
		return use(ctx, q)
	})
}

func (b *bench) timeQueue(ctx context.Context, depth int) (f queueFigures, err error) {
	err = b.withQueue(ctx, depth, func(ctx context.Context, q *deepQueue) error {
		for range b.rounds {
			var meanCPU, peak float64
			for range turnOvers {
				cpu, err := q.turnOver(ctx, b.size(10_000, 100))
				if err != nil {
					return err
				}
				memory, err := memoryOf(q.first(coordinatorLevel).pid, "Anonymous")
				if err != nil {
					return err
				}
				meanCPU, peak = meanCPU+cpu/turnOvers, max(peak, memory)
			}
			f.cpu.add(meanCPU)
			f.bytes.add(peak)
		}
		if failed, err := q.Tasks(ctx, task.Filter{State: task.Fail, Limit: 1}); err != nil {
			return err
		} else if len(failed.Tasks) > 0 {
			return fmt.Errorf("a task has failed: %+v", failed.Tasks[0])
		}
		return nil
	})
	return f, err
}

func (b *bench) queue(ctx context.Context) error {
	few, many := b.size(10_000, 100), b.size(1_000_000, 1000)
	shallow, err := b.timeQueue(ctx, few)
	if err != nil {
		return err
	}
	deep, err := b.timeQueue(ctx, many)
	if err != nil {
		return err
	}
	b.add(fmt.Sprintf("%s queued against %s: the coordinator's CPU a task", count(many), count(few)),
		deep.cpu.median()/shallow.cpu.median(), "×", atMost(1.5), "%v µs against %v", deep.cpu, shallow.cpu)
	b.add("… its memory for each queued task", (deep.bytes.median()-shallow.bytes.median())/float64(many-few)/1024, " KiB", atMost(1),
		"%s MiB resident at the peak against %s", number(deep.bytes.median()/mib), number(shallow.bytes.median()/mib))
	return nil
}
