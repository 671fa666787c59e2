package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/internal/host/store/wal"
	"github.com/tasktier/tasktier/tier"
)

// disk holds the records as a sorted snapshot and the log that follows it. None is kept in memory:
// the core has its own copy, and asks for them only when it is built.
type disk struct {
	dir       string
	log       *wal.Log
	snapshots *raft.FileSnapshotStore
	logger    *slog.Logger
	// ctx ends when the store is closed.
	ctx    context.Context
	cancel context.CancelFunc

	// base describes the newest snapshot, as of the last refresh.
	base       atomic.Pointer[raft.SnapshotMeta]
	refreshing sync.Mutex
	// due wakes the compactor.
	due chan struct{}

	commits, commitNanos, compactions atomic.Uint64
}

func openDisk(dir *Dir, logger *slog.Logger) (*disk, error) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	d := &disk{dir: dir.store(), logger: logger, due: make(chan struct{}, 1)}
	var err error
	if d.snapshots, err = raft.NewFileSnapshotStoreWithLogger(d.dir, 1, raftLogger(logger)); err != nil {
		return nil, err
	}
	if err := errors.Join(d.dropDrafts(), wal.Sync(d.dir), d.verifySnapshot()); err != nil {
		return nil, advise(err)
	}
	base, err := d.newest()
	if err == nil {
		d.log, err = wal.Open(d.dir, base.Index)
	}
	if err != nil {
		return nil, advise(err)
	}
	d.base.Store(base)
	if err := d.verifyLog(); err != nil {
		return nil, errors.Join(advise(err), d.log.Close())
	}
	if base.ID != "" {
		d.sealSnapshot(base.ID) // The first release sealed none.
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d, nil
}

// advise adds what to do about a damaged store.
func advise(err error) error {
	if errors.Is(err, wal.ErrDamaged) {
		return fmt.Errorf("%w; move data.dir aside, then restore a backup or start afresh to join as a new member", err)
	}
	return err
}

// dropDrafts removes snapshots that were never finished. None may be in the making.
func (d *disk) dropDrafts() error {
	dir := filepath.Join(d.dir, "snapshots")
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".tmp" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, file.Name())))
		}
	}
	return err
}

func (d *disk) newest() (*raft.SnapshotMeta, error) {
	list, err := d.snapshots.List()
	if err != nil || len(list) == 0 {
		return &raft.SnapshotMeta{}, err
	}
	return list[0], nil
}

func (d *disk) refresh() error {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	base, err := d.newest()
	if err == nil && d.base.Swap(base).ID != base.ID {
		d.log.Cover(base.Index)
		d.sealSnapshot(base.ID)
	}
	return err
}

func (d *disk) last() uint64 { return max(d.log.Last(), d.base.Load().Index) }

// scan visits, in the order of their keys, the records as they were after entry through, or as the
// newest snapshot has them if that is later.
func (d *disk) scan(through uint64, visit visitor) error {
	for {
		base, err := d.newest()
		if err != nil {
			return err
		}
		changes, image, err := d.open(base, through)
		if err == nil {
			defer image.Close()
			return merge(image, changes, visit)
		}
		// A compaction may have taken the files away; its snapshot serves as well.
		if now, _ := d.newest(); now.ID == base.ID {
			return advise(err)
		}
	}
}

// open returns a snapshot's image, and the last word of the log on each key since.
func (d *disk) open(base *raft.SnapshotMeta, through uint64) (map[string][]byte, io.ReadCloser, error) {
	changes := map[string][]byte{}
	for index := base.Index + 1; index <= through; index++ {
		if err := d.replay(index, changes); err != nil {
			return nil, nil, fmt.Errorf("reading entry %d: %w", index, err)
		}
	}
	if base.ID == "" {
		var empty bytes.Buffer
		return changes, io.NopCloser(&empty), writeImage(&empty, func(visitor) error { return nil })
	}
	_, image, err := d.snapshots.Open(base.ID)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %s, or the meta.json beside it: %w", wal.ErrDamaged, d.snapshotPath(base.ID, "state.bin"), err)
	}
	return changes, image, nil
}

func (d *disk) replay(index uint64, changes map[string][]byte) error {
	var entry raft.Log
	if err := d.log.GetLog(index, &entry); err != nil || entry.Type != raft.LogCommand {
		return err
	}
	term, records, err := decodeEntry(entry.Data)
	if err != nil || term != entry.Term {
		// Its Tenure had ended, and the replica had won another term, before Raft took the entry.
		return err
	}
	return readRecords(records, func(key, value []byte) error {
		changes[string(key)] = value
		return nil
	})
}

func merge(image io.Reader, changes map[string][]byte, visit visitor) error {
	maybe := func(key string) error {
		if value := changes[key]; value != nil {
			return visit([]byte(key), value)
		}
		return nil
	}
	keys := slices.Sorted(maps.Keys(changes))
	err := readImage(image, func(key, value []byte) error {
		replaced := false
		for ; len(keys) > 0 && keys[0] <= string(key); keys = keys[1:] {
			replaced = keys[0] == string(key)
			if err := maybe(keys[0]); err != nil {
				return err
			}
		}
		if replaced {
			return nil
		}
		return visit(key, value)
	})
	for ; err == nil && len(keys) > 0; keys = keys[1:] {
		err = maybe(keys[0])
	}
	return err
}

func (d *disk) records(through uint64) ([]tier.Record, error) {
	var records []tier.Record
	err := d.scan(through, func(key, value []byte) error {
		if len(records) == cap(records) {
			records = slices.Grow(records, len(records))
		}
		records = append(records, tier.Record{Key: string(key), Value: value})
		return nil
	})
	return records, err
}

// until returns a scan up to entry through that stops when ctx ends.
func (d *disk) until(ctx context.Context, through uint64) func(visitor) error {
	return func(visit visitor) error {
		return d.scan(through, func(key, value []byte) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return visit(key, value)
		})
	}
}

// pause waits, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
