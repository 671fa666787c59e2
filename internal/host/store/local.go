package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/internal/core/journal"
)

const (
	// localTerm is the term of every entry of a leaf, which holds no elections.
	localTerm = 1
	// roomPoll is how often a full disk is tried again.
	roomPoll = 250 * time.Millisecond
)

// Local is a leaf's Store: the log and snapshots of a replica, without Raft.
type Local struct {
	*disk
	compactor sync.WaitGroup

	mu     sync.Mutex
	tenure *tenure
}

// OpenLocal opens a leaf's store. The logger may be nil.
func OpenLocal(dir *Dir, logger *slog.Logger) (*Local, error) {
	d, err := openDisk(dir, logger)
	if err != nil {
		return nil, err
	}
	// A damaged snapshot stops the daemon now, as Raft has it for a replica.
	_, image, err := d.open(d.base.Load(), 0)
	if err == nil {
		err = image.Close()
	}
	if err != nil {
		return nil, errors.Join(advise(err), d.log.Close())
	}
	l := &Local{disk: d}
	l.compactor.Go(func() { d.keepCompact(l.compact) })
	return l, nil
}

// Lead returns at once, unless the last write failed: then it waits until the disk has room, and
// meanwhile Fault says why.
func (l *Local) Lead(ctx context.Context) (Tenure, error) {
	for warned := false; ; warned = true {
		if err := l.Fault(); err != nil {
			if !warned {
				l.logger.Error("the store is waiting for its disk", "error", err)
			}
			pause(ctx, roomPoll)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if t := l.begin(); t != nil {
			return t, nil
		}
		if l.ctx.Err() != nil {
			return nil, ErrClosed
		}
	}
}

// begin returns nil if the store is closed or cannot be written.
func (l *Local) begin() *tenure {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tenure.retire()
	if l.ctx.Err() != nil || l.log.Prepare(l.last()+1) != nil {
		return nil
	}
	// The directory's lock is the proof that nobody else leads.
	prove := func() error { return nil }
	l.tenure = &tenure{disk: l.disk, term: localTerm, last: l.last(), write: l.write, prove: prove, ended: make(chan struct{})}
	l.tenure.format = func() int { return journal.NewestFormat }
	return l.tenure
}

func (l *Local) write(entry []byte) (uint64, error) {
	index := l.last() + 1
	if err := l.log.StoreLog(&raft.Log{Index: index, Term: localTerm, Data: entry}); err != nil {
		return 0, err
	}
	l.grew()
	return index, nil
}

func (l *Local) compact() error {
	index := l.last()
	if err := l.snapshot(index, localTerm, raft.Configuration{}, l.until(l.ctx, index)); err != nil {
		return err
	}
	return l.log.DropThrough(index)
}

// Close ends the Tenure and closes the files.
func (l *Local) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil
	}
	l.cancel()
	l.tenure.retire()
	l.compactor.Wait()
	return l.log.Close()
}
