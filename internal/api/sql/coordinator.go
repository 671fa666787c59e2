package sql

import (
	"cmp"
	"context"

	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
)

// jobsPerSlice is how many jobs one look at the core lists.
const jobsPerSlice = 100

// ofCoordinator returns what look finds in a coordinator's core. A tier master has no jobs,
// services or locks, so there it returns nothing.
func ofCoordinator[T any](ctx context.Context, r *run, look func(Coordinator) (T, error)) (value T, err error) {
	failure := r.Read(ctx, func(core row.Source) {
		if c, ok := core.(Coordinator); ok {
			value, err = look(c)
		}
	})
	return value, cmp.Or(failure, err)
}

func addAll[R any](rows []R, add func(*R) error) error {
	for i := range rows {
		if err := add(&rows[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) jobs(ctx context.Context, _ engine.Scan, add func(*task.JobStatus) error) error {
	for page := (task.Filter{Limit: jobsPerSlice}); ; {
		jobs, err := ofCoordinator(ctx, r, func(c Coordinator) (jobs []task.JobStatus, err error) {
			jobs, page.Cursor, err = c.Jobs(page)
			return jobs, err
		})
		if err = cmp.Or(err, addAll(jobs, add), ctx.Err()); err != nil || page.Cursor == "" {
			return err
		}
	}
}

func (r *run) services(ctx context.Context, _ engine.Scan, add func(*task.ServiceStatus) error) error {
	services, err := ofCoordinator(ctx, r, func(c Coordinator) ([]task.ServiceStatus, error) { return c.Services(), nil })
	return cmp.Or(err, addAll(services, add))
}

func (r *run) locks(ctx context.Context, _ engine.Scan, add func(*claim) error) error {
	locks, err := ofCoordinator(ctx, r, func(c Coordinator) (task.Locks, error) { return c.Locks(), nil })
	return cmp.Or(err,
		addAll(locks.Holders, func(c *task.LockClaim) error { return add(&claim{*c, "held"}) }),
		addAll(locks.Waiters, func(c *task.LockClaim) error { return add(&claim{*c, "waiting"}) }))
}
