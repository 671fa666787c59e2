package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/tasktier/tasktier/internal/host/store/wal"
	"github.com/tasktier/tasktier/tier"
)

// A record is two varints, the key's length and one more than the value's (0 deletes), then both.
// An entry of the log is its version, the term of the Tenure that made it, and records.
// An image of the whole state is its magic, then blocks of records in the order of their keys, each
// after its length and checksum, then an empty block.
const (
	entryVersion = 1
	imageMagic   = "ttimg\x00\x00\x01"
	blockHeader  = 8
	blockBytes   = 64 << 10
	// maxCommitBytes keeps every length within 32 bits.
	maxCommitBytes = 1 << 30
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errMalformed = fmt.Errorf("%w: a record is cut short", wal.ErrDamaged)
)

// visitor is called with each record. The slices are its own to keep, but not to modify.
type visitor func(key, value []byte) error

func appendRecord[K string | []byte](b []byte, key K, value []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(key)))
	if value == nil {
		b = append(b, 0)
	} else {
		b = binary.AppendUvarint(b, uint64(len(value))+1)
	}
	return append(append(b, key...), value...)
}

func readRecords(b []byte, visit visitor) error {
	for len(b) > 0 {
		keyLen, n := binary.Uvarint(b)
		if n <= 0 {
			return errMalformed
		}
		tag, m := binary.Uvarint(b[n:])
		if m <= 0 {
			return errMalformed
		}
		b = b[n+m:]
		if keyLen > uint64(len(b)) || tag > uint64(len(b))-keyLen+1 {
			return errMalformed
		}
		var key, value []byte
		if key, b = b[:keyLen], b[keyLen:]; tag > 0 {
			value, b = b[:tag-1:tag-1], b[tag-1:]
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func encodeEntry(term uint64, records []tier.Record) ([]byte, error) {
	size := 1 + binary.MaxVarintLen64
	for _, r := range records {
		size += len(r.Key) + len(r.Value) + 2*binary.MaxVarintLen32
	}
	if size > maxCommitBytes {
		return nil, fmt.Errorf("a commit of %d bytes is over the limit of %d", size, maxCommitBytes)
	}
	b := binary.AppendUvarint(append(make([]byte, 0, size), entryVersion), term)
	for _, r := range records {
		b = appendRecord(b, r.Key, r.Value)
	}
	return b, nil
}

func decodeEntry(b []byte) (term uint64, records []byte, err error) {
	if len(b) == 0 || b[0] != entryVersion {
		return 0, nil, errors.New("the log holds an entry from a newer release: upgrade this replica")
	}
	term, n := binary.Uvarint(b[1:])
	if n <= 0 {
		return 0, nil, errMalformed
	}
	return term, b[1+n:], nil
}

// writeImage writes the records that scan visits.
func writeImage(w io.Writer, scan func(visitor) error) error {
	if _, err := io.WriteString(w, imageMagic); err != nil {
		return err
	}
	block := make([]byte, blockHeader, 2*blockBytes)
	flush := func() error {
		binary.LittleEndian.PutUint32(block, uint32(len(block)-blockHeader))
		binary.LittleEndian.PutUint32(block[4:], blockSum(block[:4], block[blockHeader:]))
		_, err := w.Write(block)
		block = block[:blockHeader]
		return err
	}
	err := scan(func(key, value []byte) error {
		if block = appendRecord(block, key, value); len(block) >= blockBytes {
			return flush()
		}
		return nil
	})
	if err == nil && len(block) > blockHeader {
		err = flush()
	}
	if err != nil {
		return err
	}
	return flush()
}

// blockSum covers the length too, so that a run of zeros is not taken for the last block.
func blockSum(length, records []byte) uint32 {
	return crc32.Update(crc32.Checksum(length, castagnoli), castagnoli, records)
}

func readImage(source io.Reader, visit visitor) error {
	r := bufio.NewReader(source)
	var header [blockHeader]byte
	if _, err := io.ReadFull(r, header[:]); err != nil || string(header[:]) != imageMagic {
		return errors.Join(errors.New("its records are not in a form that this release knows"), err)
	}
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return fmt.Errorf("its records are cut short: %w", err)
		}
		size := binary.LittleEndian.Uint32(header[:])
		if size > maxCommitBytes+blockBytes {
			return errors.New("a block of its records has an impossible length")
		}
		block := make([]byte, size)
		if _, err := io.ReadFull(r, block); err != nil {
			return fmt.Errorf("its records are cut short: %w", err)
		}
		if blockSum(header[:4], block) != binary.LittleEndian.Uint32(header[4:]) {
			return errors.New("a block of its records fails its checksum")
		}
		if size == 0 {
			return nil
		}
		if err := readRecords(block, visit); err != nil {
			return err
		}
	}
}
