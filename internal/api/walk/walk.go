// Package walk owns reading all of a core's rows without holding up its loop.
package walk

import (
	"context"
	"time"

	"github.com/tasktier/tasktier/internal/core/row"
)

const (
	// slice is how long one look at a core may last.
	slice = time.Millisecond
	// rowsPerCheck is how many rows pass between looks at the clock.
	rowsPerCheck = 32
)

// Reader runs look on a core's loop, and returns when it has run.
type Reader func(ctx context.Context, look func(row.Source)) error

// Method is one of a core's methods that visit rows.
type Method func(core row.Source, from row.Cursor, wants row.Wants, visit row.Visit) row.Cursor

// Rows is Through for the rows that every core has.
func (read Reader) Rows(ctx context.Context, wants row.Wants, take func(*row.Task) error) error {
	return read.Through(ctx, row.Source.Rows, wants, take)
}

// Through passes rows to take, on the core's loop, in slices between which the loop runs its turns.
// It stops at the first error.
func (read Reader) Through(ctx context.Context, rows Method, wants row.Wants, take func(*row.Task) error) (err error) {
	for cursor := (row.Cursor{}); !cursor.Done && err == nil; {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failure := read(ctx, func(core row.Source) {
			began, seen := time.Now(), 0
			cursor = rows(core, cursor, wants, func(t *row.Task) bool {
				if err == nil {
					err = take(t)
				}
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
