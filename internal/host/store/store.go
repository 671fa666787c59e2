// Package store keeps a core's records: in a Raft group for coordinators and branches, and in a
// local file for leaves.
package store

import (
	"context"

	"github.com/tasktier/tasktier/tier"
)

// Store is where one daemon keeps its records.
type Store interface {
	// Lead waits until this replica leads and has applied every committed record. It ends any
	// earlier Tenure, and settles that one's failed commit: it is in the new Records, or never will be.
	Lead(ctx context.Context) (Tenure, error)
	Close() error
}

// Tenure is the right to commit, for as long as this replica leads without a break.
// One goroutine uses it.
type Tenure interface {
	// Records returns every record, in the order of their keys. The values must not be modified.
	Records() ([]tier.Record, error)
	// Commit stores records durably, all or none, and only if nobody else has led since Lead. Even
	// with no records, success proves that this replica still led after the call began. After an
	// error the records may or may not be stored, and the Tenure is over.
	Commit(records []tier.Record) error
	// Format returns the newest format of records that every replica is known to read. It may rise.
	Format() int
	// Ended is closed when the Tenure is known to be over.
	Ended() <-chan struct{}
}
