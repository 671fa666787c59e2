package query

import (
	"context"
	"time"

	"github.com/tasktier/tasktier/internal/row"
)

const (
	// slice is how long one look at a core may hold up its loop.
	slice = time.Millisecond
	// rowsPerCheck is how many rows pass between looks at the clock.
	rowsPerCheck = 32
)

// walker is one of a core's methods that visit rows.
type walker func(core row.Source, from row.Cursor, visit row.Visit) row.Cursor

// Walk passes a core's rows to take, on the core's loop, in slices between which the loop runs its
// turns. It stops at the first error.
func (d Daemon) Walk(ctx context.Context, take func(*row.Task) error) error {
	return d.walk(ctx, row.Source.Rows, take)
}

func (d Daemon) walk(ctx context.Context, rows walker, take func(*row.Task) error) (err error) {
	for cursor := (row.Cursor{}); !cursor.Done && err == nil; {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failure := d.Read(ctx, func(core row.Source) {
			began, seen := time.Now(), 0
			cursor = rows(core, cursor, func(t *row.Task) bool {
				err = take(t)
				seen++
				return err == nil && (seen%rowsPerCheck != 0 || time.Since(began) < slice)
			})
		})
		if failure != nil {
			return failure
		}
	}
	return err
}
