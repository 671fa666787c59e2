package sql

import (
	"cmp"
	"context"
	"maps"
	"math"
	"time"

	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/internal/core/coordinator/usage"
	"github.com/tasktier/tasktier/task"
)

// decimal is a column of numbers, to three places.
func decimal[R any](name string, get func(*R) float64) column[R] {
	return number(name, engine.Thousandths, func(r *R) int64 { return int64(math.Round(get(r) * 1000)) })
}

var teamColumns = []column[task.Team]{
	text("name", func(t *task.Team) string { return t.Name }),
	decimal("share", func(t *task.Team) float64 { return t.Share }),
	decimal("entitled", func(t *task.Team) float64 { return t.Entitled }),
	decimal("used", func(t *task.Team) float64 { return t.Used }),
	number("cpu", engine.Thousandths, func(t *task.Team) int64 { return t.Running.MilliCPU }),
	integer("memory", func(t *task.Team) int64 { return t.Running.Memory }),
	document("running", "{}", func(t *task.Team) task.Resources { return t.Running }),
	document("max", "{}", func(t *task.Team) task.Quota { return t.Max }),
	integer("waiting", func(t *task.Team) int { return t.Waiting }),
}

var usageColumns = []column[task.Usage]{
	text("day", func(u *task.Usage) string { return u.Day }),
	text("team", func(u *task.Usage) string { return u.Team }),
	text("owner", func(u *task.Usage) string { return u.Owner }),
	text("route", func(u *task.Usage) string { return u.Route }),
	labels(func(u *task.Usage) map[string]string { return u.Labels }),
	integer("attempts", func(u *task.Usage) int64 { return u.Attempts }),
	integer("estimated", func(u *task.Usage) int64 { return u.Estimated }),
	decimal("cpu_seconds", func(u *task.Usage) float64 { return u.Seconds["cpu"] }),
	// A year of byte-seconds would overflow a sum of integers.
	decimal("memory_gib_seconds", func(u *task.Usage) float64 { return u.Seconds["memory"] / (1 << 30) }),
	document("seconds", "{}", func(u *task.Usage) map[string]float64 { return u.Seconds }),
}

func (r *run) teams(ctx context.Context, _ engine.Scan, add func(*task.Team) error) error {
	teams, err := ofCoordinator(ctx, r, func(c Coordinator) ([]task.Team, error) { return c.Teams(), nil })
	return cmp.Or(err, addAll(teams, add))
}

func (r *run) usage(ctx context.Context, _ engine.Scan, add func(*task.Usage) error) error {
	snapshot, err := ofCoordinator(ctx, r, func(c Coordinator) (*usage.Snapshot, error) { return c.Usage(time.Time{}, time.Time{}), nil })
	if snapshot == nil {
		return err
	}
	lines, err := snapshot.Report(snapshot.Everything())
	return cmp.Or(err, addAll(lines, func(u *task.Usage) error {
		maps.DeleteFunc(u.Labels, func(_, value string) bool { return value == "" })
		return add(u)
	}))
}
