package files

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// reserveBytes, or a tenth of a smaller disk, is left for the daemon's own log.
	reserveBytes = 256 << 20
	// stride is how much is copied between looks at the disk, or within one deadline.
	stride = 4 << 20
	// stallLimit is how long the other end may take over one stride.
	stallLimit = 5 * time.Minute
)

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// Copy is io.Copy in large pieces.
func Copy(to io.Writer, from io.Reader) (int64, error) {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(to, from, buffer[:])
}

// Write copies to a file. It fails with syscall.ENOSPC while the disk still has room for commits.
func Write(to *os.File, from io.Reader) (written int64, err error) {
	for n := int64(stride); n == stride && err == nil; written += n {
		var disk syscall.Statfs_t
		if syscall.Fstatfs(int(to.Fd()), &disk) == nil && disk.Blocks > 0 && disk.Bavail < min(reserveBytes/uint64(disk.Bsize), disk.Blocks/10) {
			return written, fmt.Errorf("the disk is nearly full: %w", syscall.ENOSPC)
		}
		n, err = Copy(struct{ io.Writer }{to}, io.LimitReader(from, stride))
	}
	return written, err
}

// Reply sends size bytes as a reply's body. If it cannot, it cuts the connection.
func Reply(w http.ResponseWriter, from io.Reader, size int64) {
	w.Header().Set("Content-Length", fmt.Sprint(size))
	w.Header().Set("Content-Type", "application/octet-stream")
	for size > 0 {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallLimit)) // If it fails, so does the write.
		n, err := Copy(w, io.LimitReader(from, min(size, stride)))
		if size -= n; err != nil || n == 0 {
			panic(http.ErrAbortHandler)
		}
	}
}

// Digester is a writer that names and counts what it is given.
type Digester struct {
	hash  hash.Hash
	Bytes int64
}

// NewDigester returns one that has been given nothing.
func NewDigester() *Digester { return &Digester{hash: sha256.New()} }

func (d *Digester) Write(p []byte) (int, error) {
	d.Bytes += int64(len(p))
	return d.hash.Write(p)
}

// Digest is that of task.File.
func (d *Digester) Digest() string { return "sha256:" + hex.EncodeToString(d.hash.Sum(nil)) }

// The kinds of error of a transfer, beside those of package task.
var (
	ErrTooLarge = errors.New("the file is too large")
	// ErrCutShort means that the sender's bytes stopped coming.
	ErrCutShort = errors.New("the file was cut short")
	// ErrUnavailable means that the store failed, and may work later.
	ErrUnavailable = errors.New("the file store is unavailable")
)
