// Package protocol owns what a node master and a peon share: their messages, the record that a peon
// keeps on disk, and where their files are. It does no I/O, and imports little because every peon
// pays for it.
//
// A frame is its length (four bytes, little-endian), Version, a Kind and the message's fields in
// order. Within a version, fields and kinds are only ever added at the end: a reader ignores those
// it does not know, and takes those that are missing as zero. So releases can be mixed on a node.
package protocol

import (
	"encoding/binary"
	"errors"
	"hash/adler32"
)

// Version is that of the frames and the record.
const Version = 1

const (
	lengthBytes = 4
	headBytes   = lengthBytes + 2
)

// Why bytes cannot be read.
var (
	ErrDamaged = errors.New("the data is damaged")
	ErrVersion = errors.New("the data is from a release with another peon protocol")
)

// Message is the body of a frame.
type Message interface {
	kind() Kind
	// fields passes each field to c, in the order of the wire.
	fields(c codec) codec
}

// Append adds m's frame to b.
func Append(b []byte, m Message) []byte {
	start := len(b)
	b = m.fields(codec{writing: true, out: append(b, 0, 0, 0, 0, Version, byte(m.kind()))}).out
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start))
	return b
}

// Frame is one whole message.
type Frame []byte

// Next splits the first frame from b. The frame is nil until all of it is there.
func Next(b []byte) (frame Frame, rest []byte, err error) {
	if len(b) < headBytes {
		return nil, b, nil
	}
	switch size := int64(binary.LittleEndian.Uint32(b)); {
	case size < headBytes:
		return nil, b, ErrDamaged
	case b[lengthBytes] != Version:
		return nil, b, ErrVersion
	case size > int64(len(b)):
		return nil, b, nil
	default:
		return b[:size], b[size:], nil
	}
}

// Kind says which message to decode the frame into.
func (f Frame) Kind() Kind { return Kind(f[headBytes-1]) }

// Decode sets every field of m. It reuses m's slices, and keeps no reference to f.
func (f Frame) Decode(m Message) error {
	if f.Kind() != m.kind() || m.fields(codec{in: string(f[headBytes:])}).failed {
		return ErrDamaged
	}
	return nil
}

// AppendRecord adds r as it is kept on disk: its frame and a checksum.
func AppendRecord(b []byte, r *Record) []byte {
	start := len(b)
	b = Append(b, r)
	return binary.LittleEndian.AppendUint32(b, adler32.Checksum(b[start:]))
}

// ParseRecord reads a record file. What follows the checksum is left from earlier records.
func ParseRecord(b []byte) (r Record, err error) {
	frame, rest, err := Next(b)
	switch {
	case err != nil:
		return r, err
	case frame == nil || len(rest) < 4 || binary.LittleEndian.Uint32(rest) != adler32.Checksum(frame):
		return r, ErrDamaged
	}
	err = frame.Decode(&r)
	return r, err
}

// codec reads or writes fields, so that a message lists them only once. It is passed by value to
// stay off the heap.
type codec struct {
	writing bool
	out     []byte
	in      string
	failed  bool
}

func (c *codec) ints(fields ...*int64) {
	for _, n := range fields {
		if c.writing {
			c.out = binary.AppendVarint(c.out, *n)
			continue
		}
		value, size := binary.Varint([]byte(c.in[:min(len(c.in), binary.MaxVarintLen64)]))
		c.failed = c.failed || (size <= 0 && c.in != "")
		*n, c.in = value, c.in[max(size, 0):]
	}
}

// count passes a length. Whatever it counts takes at least a byte each, which bounds it.
func (c *codec) count(length int) int {
	n := int64(length)
	c.ints(&n)
	if !c.writing && (n < 0 || n > int64(len(c.in))) {
		c.failed = true
		return 0
	}
	return int(n)
}

func (c *codec) texts(fields ...*string) {
	for _, s := range fields {
		if n := c.count(len(*s)); c.writing {
			c.out = append(c.out, *s...)
		} else {
			*s, c.in = c.in[:n], c.in[n:]
		}
	}
}

func (c *codec) textList(list *[]string) {
	for i := range resize(c, list) {
		c.texts(&(*list)[i])
	}
}

func (c *codec) intList(list *[]int64) {
	for i := range resize(c, list) {
		c.ints(&(*list)[i])
	}
}

// resize passes a list's length, and makes room for that many if it is reading.
func resize[T any](c *codec, list *[]T) int {
	n := c.count(len(*list))
	if !c.writing {
		clear(*list)
		*list = append((*list)[:0], make([]T, n)...)
	}
	return n
}
