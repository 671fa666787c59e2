package store

import (
	"fmt"
	"time"
)

// Stats is a store's figures, for metrics.
type Stats struct {
	// Commits counts the commits that stored records, and CommitTime is what they took in all.
	Commits    uint64
	CommitTime time.Duration
	// Compactions counts the snapshots taken since the start.
	Compactions             uint64
	LogBytes, SnapshotBytes int64
	LastIndex               uint64

	// The rest is zero for a leaf.
	Leader            bool
	Term, CommitIndex uint64
	Voters            int
}

// Stats returns the store's figures.
func (d *disk) Stats() Stats {
	return Stats{
		Commits:       d.commits.Load(),
		CommitTime:    time.Duration(d.commitNanos.Load()),
		Compactions:   d.compactions.Load(),
		LogBytes:      d.log.BytesAfter(0),
		SnapshotBytes: d.base.Load().Size,
		LastIndex:     d.last(),
	}
}

func (d *disk) committed(began time.Time) {
	d.commits.Add(1)
	d.commitNanos.Add(uint64(time.Since(began)))
}

// Fault says why the store cannot be written, such as a full disk, or is nil.
func (d *disk) Fault() error {
	if err := d.log.Fault(); err != nil {
		return fmt.Errorf("cannot write to data.dir, so no work is taken until there is room: %w", err)
	}
	return nil
}

// Stats returns the replica's figures.
func (r *Raft) Stats() Stats {
	stats := r.disk.Stats()
	stats.Leader, stats.Term, stats.CommitIndex = r.Leading(), r.raft.CurrentTerm(), r.raft.CommitIndex()
	stats.Voters = len(r.voters())
	return stats
}
