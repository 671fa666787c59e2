package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tasktier/tasktier/internal/host/store/wal"
)

// seal is the checksum of one snapshot's meta.json, which Raft does not give one.
type seal struct {
	Version  int    `json:"version"`
	Snapshot string `json:"snapshot"`
	Sum      uint32 `json:"meta_crc32c"`
}

func (d *disk) snapshotPath(elements ...string) string {
	return filepath.Join(d.dir, "snapshots", filepath.Join(elements...))
}

// sealSnapshot records the checksum of a new snapshot. One that has none is checked against its name alone.
func (d *disk) sealSnapshot(id string) {
	if meta, err := os.ReadFile(d.snapshotPath(id, "meta.json")); err == nil {
		text, _ := json.Marshal(seal{1, id, crc32.Checksum(meta, castagnoli)}) // It is only a string and numbers.
		_ = wal.WriteFile(d.snapshotPath("seal.json"), append(text, '\n'))
	}
}

// verifySnapshot checks what describes the newest snapshot. Raft passes over a description that it
// cannot read, and believes any other, though a wrong index would skip entries of the log.
func (d *disk) verifySnapshot() error {
	id, term, index, err := d.newestByName()
	if err != nil || id == "" {
		return err
	}
	path, sealPath := d.snapshotPath(id, "meta.json"), d.snapshotPath("seal.json")
	text, err := os.ReadFile(path)
	var meta raft.SnapshotMeta
	if err == nil {
		err = json.NewDecoder(bytes.NewReader(text)).Decode(&meta)
	}
	if err != nil {
		return fmt.Errorf("%w: %s cannot be read: %w", wal.ErrDamaged, path, err)
	}
	if meta.ID != id || meta.Term != term || meta.Index != index || meta.Version != raft.SnapshotVersionMax {
		return fmt.Errorf("%w: %s does not describe the snapshot that it is in", wal.ErrDamaged, path)
	}
	var sealed seal
	sealText, _ := os.ReadFile(sealPath)
	sealed.Sum = crc32.Checksum(text, castagnoli) // A seal that has lost its sum has nothing against it.
	if json.Unmarshal(sealText, &sealed) == nil && sealed.Snapshot == id && sealed.Sum != crc32.Checksum(text, castagnoli) {
		return fmt.Errorf("%w: %s does not have the checksum that %s gives", wal.ErrDamaged, path, sealPath)
	}
	return nil
}

// newestByName finds the newest snapshot in Raft's order. Older ones may be half removed.
func (d *disk) newestByName() (id string, term, index uint64, err error) {
	files, err := os.ReadDir(d.snapshotPath())
	newest := make([]uint64, 3)
	for _, file := range files {
		n := make([]uint64, 3)
		if _, err := fmt.Sscanf(file.Name(), "%d-%d-%d", &n[0], &n[1], &n[2]); err == nil && slices.Compare(n, newest) > 0 {
			id, newest = file.Name(), n
		}
	}
	return id, newest[0], newest[1], err
}

// verifyLog checks that the log goes on from the snapshot.
func (d *disk) verifyLog() error {
	if path, size := d.log.Torn(); size > 0 {
		d.logger.Warn("dropped the end of the log, as a write that a crash cut short", "file", path, "bytes", size, "last_entry", d.last())
	}
	base := d.base.Load()
	if first, _ := d.log.FirstIndex(); first > base.Index+1 {
		return fmt.Errorf("%w: %s lacks the snapshot or log file with the entries before %d", wal.ErrDamaged, d.dir, first)
	}
	var entry raft.Log
	switch err := d.log.GetLog(base.Index, &entry); {
	case errors.Is(err, raft.ErrLogNotFound):
		return nil
	case err != nil || entry.Term == base.Term:
		return err
	}
	// A leader's snapshot replaced this log, and a crash came before it was dropped.
	return d.log.DeleteRange(0, d.log.Last())
}
