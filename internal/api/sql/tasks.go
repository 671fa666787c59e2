package sql

import (
	"context"

	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func (r *run) tasks(ctx context.Context, scan engine.Scan, add func(*measured) error) error {
	return r.runs(ctx, &request{Scan: scan, Rows: tasks}, add)
}

func (r *run) attempts(ctx context.Context, scan engine.Scan, add func(*measured) error) error {
	return r.runs(ctx, &request{Scan: scan, Rows: attempts}, add)
}

// runs yields tasks or attempts. A daemon knows all that came through it, so from below it needs
// only what they use and, on a tier master, those that were given to a lower tier.
func (r *run) runs(ctx context.Context, q *request, add func(*measured) error) error {
	self, children, err := r.tree.Family()
	if err != nil {
		return err
	}
	wanted := q.Rows
	q.Usage = q.Scan.Reads("cpu_time_ms", "rss_bytes") && q.Scan.Admits("state", string(task.Running))
	if self.Kind == tier.Coordinator {
		q.Rows = none
	}
	below, err := r.gather(ctx, self, children, q)
	if err != nil {
		return err
	}
	var m measured
	take := func(t *row.Task) error {
		if wanted == attempts && t.Node == "" && self.Kind != tier.Coordinator {
			return nil
		}
		if m = (measured{Task: t}); t.State == task.Running {
			usage, live := below.Usage[t.Attempt]
			m.cpuTimeMS, m.rssBytes, m.live = usage.CPUTimeMS, usage.RSSBytes, live
		}
		return add(&m)
	}
	switch {
	case self.Kind == tier.Coordinator && wanted == tasks:
		return r.Read.Rows(ctx, &q.Scan, take)
	case self.Kind == tier.Coordinator:
		return r.Read.Through(ctx, attemptRows, &q.Scan, take)
	case wanted == attempts:
		return r.everyAttempt(ctx, below.Attempts, take)
	}
	return r.onePerTask(ctx, below.Attempts, take)
}

func attemptRows(core row.Source, from row.Cursor, wants row.Wants, visit row.Visit) row.Cursor {
	return core.(Coordinator).AttemptRows(from, wants, visit)
}

// everyAttempt yields a tier master's own attempts and those from below, each once.
func (r *run) everyAttempt(ctx context.Context, below []row.Task, take func(*row.Task) error) error {
	// Only an orphan can be in two places. Each is true here once it has been taken.
	orphans := map[string]bool{}
	for i := range below {
		if below[i].Orphaned {
			orphans[below[i].Attempt] = false
		}
	}
	once := func(t *row.Task) error {
		if taken, orphan := orphans[t.Attempt]; taken {
			return nil
		} else if orphan {
			orphans[t.Attempt] = true
		}
		return take(t)
	}
	// The word of whoever now holds an orphan is better than that of its former parent.
	for i := range below {
		if below[i].Orphaned {
			if err := once(&below[i]); err != nil {
				return err
			}
		}
	}
	if err := r.Read.Rows(ctx, row.All{}, once); err != nil {
		return err
	}
	return addAll(below, once)
}

// onePerTask makes tasks of a tier master's attempts.
func (r *run) onePerTask(ctx context.Context, below []row.Task, take func(*row.Task) error) error {
	again := retried{}
	for i := range below {
		again.has(&below[i])
	}
	held := map[taskKey]*row.Task{}
	err := r.everyAttempt(ctx, below, func(t *row.Task) error {
		if !again.has(t) {
			return take(t)
		}
		held[keyOf(t)] = merged(held[keyOf(t)], t)
		return nil
	})
	for _, t := range held {
		if err == nil {
			err = take(t)
		}
	}
	return err
}

// taskKey names a coordinator's task.
type taskKey struct{ owner, id string }

func keyOf(t *row.Task) taskKey { return taskKey{t.Owner, t.ID} }

// retried has the tasks that are known to have several attempts.
type retried map[taskKey]bool

// has reports whether the attempt's task has others. It must be shown attempts newest first.
func (r retried) has(t *row.Task) bool {
	if t.Number > 1 {
		r[keyOf(t)] = true
	}
	return len(r) > 0 && !t.Direct && r[keyOf(t)]
}

// standing ranks the states in which an attempt speaks for its task.
var standing = map[task.State]int{task.Fail: 0, task.Pending: 1, task.Running: 2, task.Success: 3}

// merged folds an attempt into its task's row, whose Number becomes the highest of any.
func merged(best, t *row.Task) *row.Task {
	if best == nil {
		return new(*t)
	}
	number := max(best.Number, t.Number)
	if ahead := standing[t.State] - standing[best.State]; ahead > 0 || (ahead == 0 && t.SubmittedAt.After(best.SubmittedAt)) {
		*best = *t
	}
	best.Number = number
	return best
}
