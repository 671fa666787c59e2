package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// The reach file holds an index up to which the store was once durable, so that a log which has lost
// its end is not taken for one whose last write was torn. It is written after each append and not
// synced, so it costs no wait, and after a power cut it may be too low; it is never too high.
//
//	magic 8 | index 8 | checksum 4
const (
	reachName  = "reach"
	reachMagic = "ttend\x00\x00\x01"
)

func encodeReach(index uint64) []byte {
	b := binary.LittleEndian.AppendUint64(append(make([]byte, 0, 20), reachMagic...), index)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// checkReach fails if the log and the snapshot end short of where they once did. A file that is
// missing or damaged proves nothing: the first release wrote none.
func (l *Log) checkReach() error {
	path := filepath.Join(l.dir, reachName)
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content = append(content, make([]byte, 20)...)[:20]
	reached, last := binary.LittleEndian.Uint64(content[len(reachMagic):]), max(l.covered, l.Last())
	if reached <= last || string(content) != string(encodeReach(reached)) {
		return nil
	}
	what := "the newest log file or snapshot is missing from " + l.dir
	if s := l.tail(); s != nil {
		what = s.path + " is cut short or damaged, or a later log file is missing"
	}
	return fmt.Errorf("%w: entries %d to %d are gone: %s (to go on without them, delete %s)", ErrDamaged, last+1, reached, what, path)
}

// noteReach records that the store reaches the log's entry last, or the snapshot if that is later.
func (l *Log) noteReach(last uint64) error {
	_, err := l.reach.WriteAt(encodeReach(max(l.covered, last)), 0)
	return err
}

// lowerReach must come before entries are dropped from the end.
func (l *Log) lowerReach(last uint64) error {
	// A file that is empty promises nothing, and needs no room.
	if err := l.noteReach(last); err != nil && l.reach.Truncate(0) != nil {
		return err
	}
	return l.reach.Sync()
}

// Cover says that a snapshot holds the entries up to index.
func (l *Log) Cover(index uint64) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if index > l.covered {
		l.covered = index
		_ = l.noteReach(l.Last()) // At worst it stays too low.
	}
}
