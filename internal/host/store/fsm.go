package store

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/internal/host/store/wal"
)

// fsm is Raft's state machine. The committed log is the state, so it only notes how far that reaches.
// Raft calls it from one goroutine.
type fsm struct {
	disk    *disk
	applied uint64
}

// Apply reports whether the entry counts: see disk.replay.
func (f *fsm) Apply(entry *raft.Log) any {
	f.applied = entry.Index
	f.disk.grew()
	term, _, err := decodeEntry(entry.Data)
	return err == nil && term == entry.Term
}

// StoreConfiguration makes Raft count a change of members as applied. Without it Raft would refuse
// to snapshot until another commit had followed.
func (f *fsm) StoreConfiguration(index uint64, _ raft.Configuration) { f.applied = index }

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	base, err := f.disk.newest()
	return fsmSnapshot{*f, base.ID}, err
}

// Restore has nothing to read: Raft has put the snapshot where scan finds it, and checked it.
func (f *fsm) Restore(io.ReadCloser) error { return f.disk.refresh() }

type fsmSnapshot struct {
	fsm
	base string
}

// Persist runs beside Apply. It gives way to a later snapshot that the leader installs meanwhile.
func (s fsmSnapshot) Persist(sink raft.SnapshotSink) error {
	if err := writeImage(s.disk.paced(sink), s.disk.until(s.disk.ctx, s.applied)); err != nil {
		return err
	}
	if base, err := s.disk.newest(); err != nil || base.ID != s.base {
		return errors.Join(errors.New("a later snapshot has arrived"), err)
	}
	return nil
}

func (fsmSnapshot) Release() {}

// guardedLog refuses a gap that no snapshot covers. Raft may ask for one after a failed write, when
// it has lost count of the log's end.
type guardedLog struct {
	*wal.Log
	disk *disk
}

// GetLog has an entry 0, of term 0, for transport.install to conflict with.
func (g guardedLog) GetLog(index uint64, entry *raft.Log) error {
	if index == 0 {
		*entry = raft.Log{}
		return nil
	}
	return g.Log.GetLog(index, entry)
}

func (g guardedLog) StoreLogs(entries []*raft.Log) error {
	if entries[0].Index == 0 {
		return nil
	}
	if last := g.disk.last(); entries[0].Index > last+1 {
		return fmt.Errorf("entry %d cannot follow entry %d: restart this replica", entries[0].Index, last)
	}
	return g.Log.StoreLogs(entries)
}
