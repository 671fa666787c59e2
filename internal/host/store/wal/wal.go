// Package wal owns the files that must survive a crash at any moment: an append-only log that costs
// one synchronous write a batch, and Raft's term and vote.
package wal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/raft"
)

// ErrDamaged says that something which was durable can no longer be read.
var ErrDamaged = errors.New("the store is damaged")

// Log is a raft.LogStore. It keeps an entry's index, term, type and data.
type Log struct {
	dir string

	// writing is held while files change. Readers do not wait for it.
	writing sync.Mutex
	buffer  []byte
	// unsettled says that the last segment may hold bytes beyond its last frame.
	unsettled bool
	// reach is the reach file, and covered the last entry of the newest snapshot.
	reach   *os.File
	covered uint64

	mu       sync.RWMutex
	segments []*segment // changed under both locks; only the last may be empty
	fault    error
}

// Open opens the log in an existing directory, and drops a write that a crash tore. A snapshot
// holds the entries up to covered. A log that it refuses is left untouched.
func Open(dir string, covered uint64) (*Log, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: dir, unsettled: true, covered: covered}
	for _, file := range files {
		number, ok := strings.CutSuffix(file.Name(), suffix)
		first, err := strconv.ParseUint(number, 10, 64)
		if !ok || err != nil {
			continue
		}
		if last := l.tail(); last != nil && last.next() != first {
			return nil, errors.Join(fmt.Errorf("%w: entry %d is missing: %s is cut short or damaged, or the next log file is gone", ErrDamaged, last.next(), last.path), l.Close())
		}
		s, err := openSegment(filepath.Join(dir, file.Name()), first)
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		l.segments = append(l.segments, s)
	}
	if err = l.checkReach(); err == nil {
		l.reach, err = os.OpenFile(filepath.Join(dir, reachName), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err == nil {
		err = l.settle()
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	_ = l.noteReach(l.Last()) // At worst it stays too low.
	return l, nil
}

// Torn returns how many bytes Open dropped from the end of which file. Call it before any write.
func (l *Log) Torn() (path string, size int) {
	if s := l.tail(); s != nil {
		return s.path, s.torn
	}
	return "", 0
}

// Close closes the files.
func (l *Log) Close() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	var err error
	if l.reach != nil {
		err = l.reach.Close()
	}
	for _, s := range l.segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

func (l *Log) tail() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// bounds returns the first and last index, or zeros.
func (l *Log) bounds() (first, last uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.segments) == 0 || len(l.segments[0].ends) == 0 {
		return 0, 0
	}
	return l.segments[0].first, l.tail().next() - 1
}

// FirstIndex returns the oldest index, or 0.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

// LastIndex returns the newest index, or 0.
func (l *Log) LastIndex() (uint64, error) { return l.Last(), nil }

// Last is LastIndex, which cannot fail.
func (l *Log) Last() uint64 {
	_, last := l.bounds()
	return last
}

// IsMonotonic tells Raft that the log can have no gap.
func (l *Log) IsMonotonic() bool { return true }

// Fault returns why the last write failed, or nil if it did not.
func (l *Log) Fault() error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.fault
}

// BytesAfter returns the size of the entries that follow index.
func (l *Log) BytesAfter(index uint64) (n int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range l.segments {
		if index+1 < s.next() {
			n += s.end() - s.offset(index+1)
		}
	}
	return n
}

// GetLog reads one entry.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].next() > index })
	if i == len(l.segments) || index < l.segments[i].first {
		return raft.ErrLogNotFound
	}
	s := l.segments[i]
	frame := make([]byte, s.offset(index+1)-s.offset(index))
	if _, err := s.file.ReadAt(frame, s.offset(index)); err != nil {
		return err
	}
	if s.decode(frame, entry) == 0 {
		return fmt.Errorf("%w: entry %d in %s fails its checksum", ErrDamaged, index, s.path)
	}
	return nil
}

// StoreLog appends one entry, all or nothing.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs durably appends consecutive entries; a crash may keep only the first few. Entries that
// would leave a gap replace the whole log: the caller must hold a snapshot that reaches up to them.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.append(entries[0].Index, entries)
}

// Prepare makes sure that no failed append can come back, and that there is room for entry next.
func (l *Log) Prepare(next uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.append(next, nil)
}

func (l *Log) append(first uint64, entries []*raft.Log) error {
	s, err := l.segmentFor(first)
	if err == nil {
		if err = s.write(l.frames(s, entries)); err != nil {
			l.unsettled = true
			err = errors.Join(err, l.settle())
		} else if len(entries) > 0 {
			_ = l.noteReach(entries[len(entries)-1].Index) // At worst it stays too low.
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fault = err; err != nil {
		return err
	}
	for _, entry := range entries {
		s.ends = append(s.ends, s.end()+int64(frameHeader+len(entry.Data)))
	}
	return nil
}

func (l *Log) frames(s *segment, entries []*raft.Log) []byte {
	b := l.buffer[:0]
	for place, entry := range entries {
		b = s.encode(b, entry, place)
	}
	if cap(b) <= paddingBytes {
		l.buffer = b
	}
	return b
}

func (l *Log) settle() error {
	if s := l.tail(); l.unsettled && s != nil {
		if err := s.cut(); err != nil {
			return err
		}
	}
	l.unsettled = false
	return nil
}

// segmentFor returns the segment that index is to be appended to.
func (l *Log) segmentFor(index uint64) (*segment, error) {
	if err := l.settle(); err != nil {
		return nil, err
	}
	switch s := l.tail(); {
	case s == nil:
	case index <= l.Last():
		return nil, fmt.Errorf("entry %d is already in the log", index)
	case index != s.next():
		if err := l.dropFrom(0); err != nil {
			return nil, err
		}
	case s.end() < segmentBytes:
		return s, nil
	}
	s, err := createSegment(l.dir, index)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, s)
	return s, nil
}

// DeleteRange drops the newest entries exactly, or the oldest as DropThrough does.
func (l *Log) DeleteRange(from, through uint64) error {
	if through < l.Last() {
		return l.DropThrough(through)
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.dropFrom(from)
}

// dropFrom works from the newest file back, so that a crash leaves no gap.
func (l *Log) dropFrom(index uint64) error {
	var kept uint64
	if first, last := l.bounds(); index > first {
		kept = min(index-1, last)
	}
	if err := l.lowerReach(kept); err != nil {
		return err
	}
	for s := l.tail(); s != nil && s.first >= index; s = l.tail() {
		if err := l.drop(len(l.segments) - 1); err != nil {
			return err
		}
	}
	if s := l.tail(); s != nil && index < s.next() {
		l.mu.Lock()
		s.ends = s.ends[:index-s.first]
		l.mu.Unlock()
		l.unsettled = true
	}
	return l.settle()
}

// DropThrough removes each file, but the last, that holds nothing newer than index.
func (l *Log) DropThrough(index uint64) error {
	for {
		// Appends get their turn between files.
		if dropped, err := l.dropOldest(index); !dropped || err != nil {
			return err
		}
	}
}

func (l *Log) dropOldest(through uint64) (bool, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if len(l.segments) < 2 || l.segments[0].next() > through+1 {
		return false, nil
	}
	return true, l.drop(0)
}

func (l *Log) drop(i int) error {
	s := l.segments[i]
	if err := s.remove(); err != nil {
		return err
	}
	l.mu.Lock()
	l.segments = slices.Delete(l.segments, i, i+1)
	l.mu.Unlock()
	return s.file.Close()
}
