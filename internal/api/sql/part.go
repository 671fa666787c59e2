package sql

import (
	"context"
	"fmt"

	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
)

// maxGathered bounds the attempts that one daemon takes from below.
var maxGathered = 200_000

// rowKind is what a request wants rows for.
type rowKind string

const (
	none     rowKind = ""
	tasks    rowKind = "tasks"
	attempts rowKind = "attempts"
	nodes    rowKind = "nodes"
	tiers    rowKind = "tiers"
)

// request asks a tier master for its subtree's part in a table.
type request struct {
	Rows rowKind     `json:"rows,omitempty"`
	Scan engine.Scan `json:"scan"`
	// Usage asks for what the live attempts use.
	Usage bool `json:"usage,omitempty"`
	// Above is how paths begin, before the name of whoever is asked: empty, or ending in a slash.
	Above string `json:"above,omitempty"`
	// Labels are those that it inherits.
	Labels map[string]string `json:"labels,omitempty"`
	// Skip has tiers for which the query has already waited in vain.
	Skip []silence `json:"skip,omitempty"`
}

// part answers a request. Its paths begin with the request's Above.
type part struct {
	// Name is that of the tier master that answers.
	Name string `json:"name"`
	// Attempts has those that entered the tree at or below it, newest first for each tier master.
	Attempts []row.Task              `json:"attempts,omitempty"`
	Masters  []master                `json:"masters,omitempty"`
	Usage    map[string]runner.Usage `json:"usage,omitempty"`
	Silent   []silence               `json:"silent,omitempty"`
}

// part answers the daemon above. It reads its own rows while its children read theirs.
func (d Daemon) part(ctx context.Context, t tree, q *request) (*part, error) {
	self, children, err := t.Family()
	if err != nil {
		return nil, err
	}
	var own []row.Task
	read := make(chan error, 1)
	go func() {
		var err error
		own, err = d.entered(ctx, q)
		read <- err
	}()
	p, err := d.subtree(ctx, t, self, children, q)
	if failure := <-read; err == nil {
		err = failure
	}
	if err != nil {
		return nil, err
	}
	p.Attempts = append(own, p.Attempts...)
	return p, tooMany(p.Attempts)
}

// entered returns the attempts that were given to this tier master and to none above it. The
// attempts of a task that has several are sent whatever the scan, since any may overrule another.
func (d Daemon) entered(ctx context.Context, q *request) (rows []row.Task, err error) {
	if q.Rows != tasks && q.Rows != attempts {
		return nil, nil
	}
	matches, again := matcher(attemptColumns, &q.Scan), retried{}
	var m measured
	err = d.Read.Rows(ctx, row.All{}, func(t *row.Task) error {
		if t.Inherited && !t.Orphaned {
			return nil
		}
		if t.Path != "" {
			t.Path = q.Above + t.Path
		}
		if m.Task = t; (q.Rows == tasks && again.has(t)) || matches(&m) {
			rows = append(rows, trimmed(*t, &q.Scan))
		}
		return tooMany(rows)
	})
	return rows, err
}

// trimmed leaves out what is large and not read.
func trimmed(t row.Task, scan *engine.Scan) row.Task {
	t.DeadhandURL, t.Addresses = "", nil
	if !scan.Reads("command") {
		t.Command = nil
	}
	if !scan.Reads("labels") {
		t.Labels = nil
	}
	if !scan.Reads("result") {
		t.Result = nil
	}
	if !scan.Reads("message") {
		t.Message = ""
	}
	return t
}

func tooMany(rows []row.Task) error {
	if len(rows) <= maxGathered {
		return nil
	}
	return engine.Refusal(fmt.Sprintf("more than %d attempts were given to lower tiers; filter on node, path, job_id or state, such as state = '%s'",
		maxGathered, task.Running))
}
