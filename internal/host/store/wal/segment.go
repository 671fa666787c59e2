package wal

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hashicorp/raft"
)

// A segment file is its magic, a salt (twice), frames, then zeros. A frame is, in little-endian order:
//
//	checksum 4 | length of data 4 | index 8 | term 8 | place in its batch 2 | type 1 | data
//
// The checksum starts from the salt, so that no user's bytes can pass for a frame.
const (
	magic         = "ttwal\x00\x00\x01"
	segmentHeader = len(magic) + 8
	frameHeader   = 27
	suffix        = ".wal"

	// segmentBytes is the size past which the next append starts a new file.
	segmentBytes = 4 << 20
	// paddingBytes of zeros are written ahead, because a write that changes neither a file's size
	// nor its blocks is durable without a commit of the file system's journal.
	paddingBytes = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type segment struct {
	path  string
	file  *os.File // every write is durable when it returns
	salt  uint32
	first uint64
	ends  []int64 // where each frame ends
	size  int64   // of the file, with its zeros
	torn  int     // the bytes after the last whole frame when it was opened, but for those zeros
}

func (s *segment) next() uint64 { return s.first + uint64(len(s.ends)) }

// offset is where the frame of index starts, or would start.
func (s *segment) offset(index uint64) int64 {
	if index <= s.first {
		return int64(segmentHeader)
	}
	return s.ends[index-s.first-1]
}

func (s *segment) end() int64 { return s.offset(s.next()) }

// segmentStart repeats the salt: were it damaged unnoticed, every frame would pass for a torn write.
func segmentStart(salt []byte) []byte { return slices.Concat([]byte(magic), salt, salt) }

func createSegment(dir string, first uint64) (*segment, error) {
	var salt [4]byte
	rand.Read(salt[:])
	header := segmentStart(salt[:])
	s := &segment{
		path:  filepath.Join(dir, fmt.Sprintf("%020d%s", first, suffix)),
		salt:  binary.LittleEndian.Uint32(salt[:]),
		first: first,
		size:  int64(segmentHeader),
	}
	err := WriteFile(s.path, header)
	if err == nil {
		s.file, err = os.OpenFile(s.path, os.O_RDWR|syscall.O_DSYNC, 0)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.path))
	}
	return s, nil
}

// openSegment indexes the frames up to the first that is not whole. That one is a torn write,
// unless a later batch follows it: that batch began only after this frame was durable.
func openSegment(path string, first uint64) (*segment, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(content) < segmentHeader || !bytes.HasPrefix(content, segmentStart(content[len(magic):][:4])) {
		return nil, fmt.Errorf("%w: %s has a bad header", ErrDamaged, path)
	}
	s := &segment{path: path, salt: binary.LittleEndian.Uint32(content[len(magic):]), first: first, size: int64(len(content))}
	var entry raft.Log
	for {
		n := s.decode(content[s.end():], &entry)
		if n == 0 || entry.Index != s.next() {
			break
		}
		s.ends = append(s.ends, s.end()+int64(n))
	}
	if s.laterBatchIn(content[s.end():]) {
		return nil, fmt.Errorf("%w: entry %d in %s fails its checksum", ErrDamaged, s.next(), path)
	}
	s.torn = len(bytes.TrimRight(content[s.end():], "\x00"))
	s.file, err = os.OpenFile(path, os.O_RDWR|syscall.O_DSYNC, 0)
	return s, err
}

func (s *segment) laterBatchIn(rest []byte) bool {
	bad, most := s.next(), uint64(len(rest)/frameHeader)
	var entry raft.Log
	for ; len(rest) >= frameHeader; rest = rest[1:] {
		index := binary.LittleEndian.Uint64(rest[8:])
		if index <= bad || index > bad+most {
			continue
		}
		if place := binary.LittleEndian.Uint16(rest[24:]); index-uint64(place) > bad && s.decode(rest, &entry) > 0 {
			return true
		}
	}
	return false
}

func (s *segment) encode(b []byte, entry *raft.Log, place int) []byte {
	start := len(b)
	b = append(b, 0, 0, 0, 0)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(entry.Data)))
	b = binary.LittleEndian.AppendUint64(b, entry.Index)
	b = binary.LittleEndian.AppendUint64(b, entry.Term)
	b = binary.LittleEndian.AppendUint16(b, uint16(place))
	b = append(b, byte(entry.Type))
	b = append(b, entry.Data...)
	binary.LittleEndian.PutUint32(b[start:], crc32.Update(s.salt, castagnoli, b[start+4:]))
	return b
}

// decode returns the length of the frame that b starts with, or 0 if there is none.
func (s *segment) decode(b []byte, entry *raft.Log) int {
	if len(b) < frameHeader {
		return 0
	}
	n := frameHeader + int64(binary.LittleEndian.Uint32(b[4:]))
	if n > int64(len(b)) || binary.LittleEndian.Uint32(b) != crc32.Update(s.salt, castagnoli, b[4:n]) {
		return 0
	}
	*entry = raft.Log{
		Index: binary.LittleEndian.Uint64(b[8:]),
		Term:  binary.LittleEndian.Uint64(b[16:]),
		Type:  raft.LogType(b[26]),
		Data:  b[frameHeader:n],
	}
	return int(n)
}

// write puts frames after the last one. With none, it only makes room.
func (s *segment) write(frames []byte) error {
	at := s.end()
	if at+int64(len(frames)) >= s.size {
		frames = append(frames, make([]byte, paddingBytes)...)
	}
	if _, err := s.file.WriteAt(frames, at); err != nil {
		return err
	}
	s.size = max(s.size, at+int64(len(frames)))
	return nil
}

// cut durably drops whatever follows the last indexed frame. It needs no free space.
func (s *segment) cut() error {
	s.size = s.end()
	if err := s.file.Truncate(s.size); err != nil {
		return err
	}
	return s.file.Sync()
}

func (s *segment) remove() error {
	if err := os.RemoveAll(s.path); err != nil {
		return err
	}
	return Sync(filepath.Dir(s.path))
}
