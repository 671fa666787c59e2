// Package output owns the file that holds one stream of an attempt's output. A peon writes it while
// any number of readers follow it, with no lock between them.
//
// The file is a header and a ring: byte n of the stream is at n modulo the limit. So it keeps the
// tail, never passes the limit, and needs no new room on disk once it has wrapped.
package output

import (
	"encoding/binary"
	"errors"
)

const (
	magic       = "ttout 1\n" // the digit is the format's version
	headerBytes = 32
)

// ErrFormat means that a file is damaged, or from a newer release.
var ErrFormat = errors.New("the output file is damaged, or from a newer release")

// header says that the ring holds the stream from start up to end. The writer moves start before it
// overwrites anything, and end after it has written.
type header struct{ limit, start, end int64 }

func (h header) encode() (b [headerBytes]byte) {
	copy(b[:], magic)
	binary.LittleEndian.PutUint64(b[8:], uint64(h.limit))
	binary.LittleEndian.PutUint64(b[16:], uint64(h.start))
	binary.LittleEndian.PutUint64(b[24:], uint64(h.end))
	return b
}

func decode(b [headerBytes]byte) (header, error) {
	h := header{
		limit: int64(binary.LittleEndian.Uint64(b[8:])),
		start: int64(binary.LittleEndian.Uint64(b[16:])),
		end:   int64(binary.LittleEndian.Uint64(b[24:])),
	}
	if string(b[:8]) != magic || h.limit <= 0 || h.start < 0 || h.end < h.start || h.end-h.start > h.limit {
		return header{}, ErrFormat
	}
	return h, nil
}

// span returns where byte n of the stream is in the file, and how many of size bytes fit before the ring wraps.
func (h header) span(n, size int64) (offset, fit int64) {
	return headerBytes + n%h.limit, min(size, h.limit-n%h.limit)
}
