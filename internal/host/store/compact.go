package store

import (
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/internal/host/store/wal"
)

// The log is folded into a new snapshot once it is as large as the last one, within these bounds.
// So a byte is rewritten only a few times, and a new leader has little to replay.
const (
	minLogBytes = 8 << 20
	maxLogBytes = 256 << 20
)

// snapshot stores what scan visits as the state after entry index.
func (d *disk) snapshot(index, term uint64, members raft.Configuration, scan func(visitor) error) error {
	// The transport serves only to encode addresses.
	sink, err := d.snapshots.Create(raft.SnapshotVersionMax, index, term, members, index, &raft.InmemTransport{})
	if err == nil {
		if err = writeImage(d.paced(sink), scan); err == nil {
			err = sink.Close()
		} else {
			err = errors.Join(err, sink.Cancel())
		}
	}
	return errors.Join(err, d.dropDrafts(), d.refresh())
}

func (d *disk) overgrown() bool {
	base := d.base.Load()
	return d.log.BytesAfter(base.Index) > min(max(base.Size, minLogBytes), maxLogBytes)
}

// grew tells the compactor, if it has work.
func (d *disk) grew() {
	if d.overgrown() {
		select {
		case d.due <- struct{}{}:
		default:
		}
	}
}

// keepCompact calls compact whenever the log is overgrown, until the store is closed.
func (d *disk) keepCompact(compact func() error) {
	for failing := false; ; {
		select {
		case <-d.ctx.Done():
			return
		case <-d.due:
		}
		if d.refresh() != nil || !d.overgrown() {
			continue
		}
		err := errors.Join(compact(), d.refresh())
		if err == nil {
			d.compactions.Add(1)
		} else if !failing && d.ctx.Err() == nil {
			d.logger.Warn("cannot compact the store's log; will try again", "error", err)
		}
		if failing = err != nil; failing {
			pause(d.ctx, time.Second)
		}
		d.grew()
	}
}

// paceBytes is how much of a snapshot may wait to be written out.
const paceBytes = 4 << 20

// pacedSink syncs a snapshot as it grows. One sync at the end would hold up commits, and so
// heartbeats, for as long as the disk takes to write all of it.
type pacedSink struct {
	sink     io.Writer
	path     string
	unsynced int
}

func (d *disk) paced(sink raft.SnapshotSink) io.Writer {
	return &pacedSink{sink: sink, path: filepath.Join(d.dir, "snapshots", sink.ID()+".tmp", "state.bin")}
}

func (p *pacedSink) Write(b []byte) (int, error) {
	if p.unsynced += len(b); p.unsynced > paceBytes {
		if err := wal.Sync(p.path); err != nil {
			return 0, err
		}
		p.unsynced = 0
	}
	return p.sink.Write(b)
}
