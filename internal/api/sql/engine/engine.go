// Package engine runs one read-only SQL statement over tables that its caller supplies, within
// limits on time, memory and rows. It owns all contact with SQLite, and knows nothing of tasks.
//
// The tables are virtual ones, through modernc's vtab. Nothing of SQLite is set up before the first
// query, and each query has a connection to itself.
package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tasktier/tasktier/task"
)

const (
	// maxQueries may run at once in a process.
	maxQueries = 8
	// heapBytes is for the sorts and intermediate results of all those queries together.
	heapBytes     = 256 << 20
	maxQueryBytes = 256 << 10
	maxValueBytes = 1 << 20
)

// Limits bound one query.
type Limits struct {
	Time time.Duration
	// Rows and Bytes bound the result.
	Rows, Bytes int
}

// Result is a query's answer. A cell is nil, an int64, a float64 or a string.
type Result struct {
	Columns []string
	Rows    [][]any
}

// Refusal is a query that is wrong, not allowed or past a limit.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

const readOnly = Refusal("SQL is read-only here: give one SELECT, with no writes, ATTACH, pragmas or files")

// seats holds the free indices of sessions.
var seats = func() chan int {
	free := make(chan int, maxQueries)
	for seat := range maxQueries {
		free <- seat
	}
	return free
}()

// Run answers a query, in which a table may be named system.runtime.NAME too. Its error is a
// Refusal, task.ErrOverloaded, that of ctx, or one that a table's Load gave.
func Run(ctx context.Context, query string, tables []Table, limits Limits) (Result, error) {
	statement, err := translate(query)
	if err != nil {
		return Result{}, err
	}
	var seat int
	select {
	case seat = <-seats:
	case <-time.After(limits.Time / 3):
		return Result{}, fmt.Errorf("%w: %d queries are running already; try again in a moment", task.ErrOverloaded, maxQueries)
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	late := refuse("the query ran past its limit of %v; filter on node, path, state or job_id, or join on fewer rows", limits.Time)
	ctx, cancel := context.WithTimeoutCause(ctx, limits.Time, late)
	defer cancel()

	// SQLite cannot be stopped inside one call of a function, so the caller does not wait for it.
	var result Result
	done := make(chan error, 1)
	go func() {
		defer func() { seats <- seat }()
		done <- withSession(ctx, seat, tables, func(s *session) (err error) {
			result, err = s.answer(statement, limits)
			return err
		})
	}()
	select {
	case err = <-done:
		if err == nil {
			return result, nil
		}
	case <-ctx.Done():
	}
	if _, refused := errors.AsType[Refusal](err); !refused && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return Result{}, err
}
