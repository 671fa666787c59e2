package wal

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"strconv"
	"sync"
	"syscall"
)

// The file has two slots, written in turn and in place: a torn write spares the other slot, and a
// full disk is no obstacle, which matters because Raft panics if it cannot store its term.
// Each change goes to both, so that later damage to either forgets no vote.
// A slot is a checksum, then JSON padded with spaces.
const slotBytes = 4096

type slot struct {
	Version  int               `json:"version"`
	Sequence int64             `json:"sequence"`
	Values   map[string]string `json:"values"`
}

func (s slot) encode() ([]byte, error) {
	text, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	b := fmt.Appendf(make([]byte, 4), "%-*s", slotBytes-4, text)
	if len(b) != slotBytes {
		return nil, fmt.Errorf("%d bytes do not fit a slot", len(text))
	}
	binary.LittleEndian.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	return b, nil
}

// Stable is a raft.StableStore, for a few short strings.
type Stable struct {
	file *os.File
	mu   sync.Mutex
	slot slot
}

// OpenStable opens the file at path, or makes it.
func OpenStable(path string) (*Stable, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if content, err = (slot{Version: 1, Values: map[string]string{}}).encode(); err == nil {
			content = append(content, content...)
			err = WriteFile(path, content)
		}
	}
	if err != nil {
		return nil, err
	}
	s := &Stable{}
	for ; len(content) >= slotBytes; content = content[slotBytes:] {
		var found slot
		text := content[4:slotBytes]
		whole := binary.LittleEndian.Uint32(content) == crc32.Checksum(text, castagnoli) && json.Unmarshal(text, &found) == nil
		if whole && found.Sequence >= s.slot.Sequence {
			s.slot = found
		}
	}
	if s.slot.Version != 1 {
		return nil, fmt.Errorf("%w: %s cannot be read", ErrDamaged, path)
	}
	s.file, err = os.OpenFile(path, os.O_WRONLY|syscall.O_DSYNC, 0)
	return s, err
}

// Close closes the file.
func (s *Stable) Close() error { return s.file.Close() }

// Put durably stores values, all or none.
func (s *Stable) Put(values map[string]string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := slot{Version: 1, Sequence: s.slot.Sequence, Values: maps.Clone(s.slot.Values)}
	maps.Copy(next.Values, values)
	for range 2 {
		next.Sequence++
		b, err := next.encode()
		if err != nil {
			return err
		}
		if _, err := s.file.WriteAt(b, next.Sequence%2*slotBytes); err != nil {
			return err
		}
		s.slot = next
	}
	return nil
}

// Value returns what is stored under key, or "".
func (s *Stable) Value(key string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.slot.Values[key]
}

// Set stores a value, which must be UTF-8.
func (s *Stable) Set(key, value []byte) error {
	return s.Put(map[string]string{string(key): string(value)})
}

// Get returns a value, or nil.
func (s *Stable) Get(key []byte) ([]byte, error) {
	if value := s.Value(string(key)); value != "" {
		return []byte(value), nil
	}
	return nil, nil
}

// SetUint64 stores a number.
func (s *Stable) SetUint64(key []byte, value uint64) error {
	return s.Set(key, strconv.AppendUint(nil, value, 10))
}

// GetUint64 returns a number, or 0.
func (s *Stable) GetUint64(key []byte) (uint64, error) {
	if value := s.Value(string(key)); value != "" {
		return strconv.ParseUint(value, 10, 64)
	}
	return 0, nil
}
