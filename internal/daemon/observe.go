package daemon

import (
	"context"

	"github.com/tasktier/tasktier/internal/api/metrics"
	"github.com/tasktier/tasktier/internal/api/sql"
	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/tier/branch"
)

// SQL and metrics find these by assertion.
var (
	_ sql.Coordinator     = (*coordinator.Core)(nil)
	_ metrics.Coordinator = (*coordinator.Core)(nil)
	_ metrics.Pool        = (*branch.Core)(nil)
)

// observe makes the daemon's metrics, and the way by which they and SQL read its core.
func observe[C core](d *Daemon, e *engine[C]) {
	d.rows.Read = func(ctx context.Context, look func(row.Source)) error {
		return e.loop.Read(ctx, func(c C) { look(c) })
	}
	d.metrics = metrics.New(metrics.Daemon{
		Name: d.settings.Name, Kind: d.settings.Tier.Kind, Version: version.Version,
		Read: d.rows.Read, Leading: func() bool { return e.loop.Leading() }, Store: d.store.(metrics.Store),
	})
}

// serveObservers adds SQL and metrics to the API.
func (d *Daemon) serveObservers() {
	sql.Serve(d.api, d.rows)
	d.api.Mount("/metrics", auth.Read, d.metrics)
}
