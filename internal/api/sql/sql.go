// Package sql owns POST /v1/sql: the system.runtime tables, how their rows are read from a core
// without holding it up, and how they are gathered through the tree. Package engine runs the SQL.
package sql

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/internal/api/walk"
	"github.com/tasktier/tasktier/internal/core/coordinator/usage"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

var limits = engine.Limits{Time: 15 * time.Second, Rows: 250_000, Bytes: 64 << 20}

const (
	// patience is how long a query waits for the tiers below.
	patience = 5 * time.Second
	// partPath is between daemons, and is not in the API's document.
	partPath = "/v1/sql/part"
)

// Coordinator is what the tables need of a coordinator's core, beside its tasks.
type Coordinator interface {
	row.Source
	AttemptRows(from row.Cursor, wants row.Wants, visit row.Visit) row.Cursor
	Jobs(task.Filter) (jobs []task.JobStatus, next string, err error)
	Services() []task.ServiceStatus
	Locks() task.Locks
	Schedules(task.Filter) (list []task.ScheduleStatus, next string)
	Teams() []task.Team
	Usage(from, to time.Time) *usage.Snapshot
}

// Daemon is where a query's rows come from.
type Daemon struct {
	// Read reaches the core, which on a coordinator must be a Coordinator.
	Read walk.Reader
	// Usage measures a leaf's live attempts. It is nil on any other daemon.
	Usage func(context.Context) map[string]runner.Usage
}

// Statement is the body of POST /v1/sql.
type Statement struct {
	Query string `json:"query"`
}

// Serve adds the routes to a server.
func Serve(server *api.Server, daemon Daemon) {
	api.Handle(server, api.Route{
		Method: http.MethodPost, Path: "/v1/sql", Role: auth.Read,
		ID: "query", Summary: "Run a read-only SQL query over the system.runtime tables",
	}, func(c *api.Call, statement *Statement) (tier.Table, error) {
		return daemon.answer(c, treeOf{c}, statement.Query)
	})
	api.Handle(server, api.Route{Method: http.MethodPost, Path: partPath, Role: auth.Read}, func(c *api.Call, r *request) (*part, error) {
		reply, err := daemon.part(c, treeOf{c}, r)
		return reply, aboutQuery(err)
	})
}

// tree is this daemon's place in the tree, and its way down.
type tree interface {
	Family() (tier.Tree, []api.Child, error)
	ask(children []api.Child, r *request) []api.Answer[*part]
}

type treeOf struct{ *api.Call }

func (t treeOf) ask(children []api.Child, r *request) []api.Answer[*part] {
	return api.Gather[*part](t.Call, children, patience, api.Request{Method: http.MethodPost, Path: partPath, Body: r})
}

// run is one query.
type run struct {
	Daemon
	tree tree
	// silent has the tiers that did not answer, and bytes counts what the loaded rows take.
	silent []silence
	bytes  int
}

func (d Daemon) answer(ctx context.Context, t tree, query string) (tier.Table, error) {
	r := &run{Daemon: d, tree: t}
	result, err := engine.Run(ctx, query, r.tables(), limits)
	if err != nil {
		return tier.Table{}, aboutQuery(err)
	}
	return tier.Table{Columns: result.Columns, Rows: result.Rows, Warnings: warnings(r.silent)}, nil
}

func (r *run) tables() []engine.Table {
	return []engine.Table{
		table(r, "tasks", taskColumns, (*run).tasks),
		table(r, "attempts", attemptColumns, (*run).attempts),
		table(r, "nodes", nodeColumns, (*run).nodes),
		table(r, "tiers", tierColumns, (*run).tiers),
		table(r, "jobs", jobColumns, (*run).jobs),
		table(r, "services", serviceColumns, (*run).services),
		table(r, "schedules", scheduleColumns, (*run).schedules),
		table(r, "locks", lockColumns, (*run).locks),
		table(r, "teams", teamColumns, (*run).teams),
		table(r, "usage", usageColumns, (*run).usage),
	}
}

func aboutQuery(err error) error {
	if refusal, ok := errors.AsType[engine.Refusal](err); ok {
		return &task.FieldError{Field: "query", Message: string(refusal)}
	}
	return err
}
