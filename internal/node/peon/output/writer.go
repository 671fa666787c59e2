package output

import (
	"strconv"
	"syscall"
)

// Writer keeps the tail of a stream. It makes no file until there is output, and never fails: what
// cannot be written is dropped, counted, and marked in the stream once there is room again.
type Writer struct {
	path   string
	fd     int
	header header

	unmarked int64
	// Dropped counts the bytes that could not be written, and Err says why.
	Dropped int64
	Err     error
}

// NewWriter returns a Writer that keeps the last limit bytes at path.
func NewWriter(path string, limit int64) *Writer {
	return &Writer{path: path, fd: -1, header: header{limit: limit}}
}

// Add appends p to the stream.
func (w *Writer) Add(p []byte) {
	if w.mark() {
		p = w.put(p)
	}
	w.unmarked += int64(len(p))
	w.Dropped += int64(len(p))
}

// Close ends the stream.
func (w *Writer) Close() {
	w.mark()
	if w.fd >= 0 {
		_ = syscall.Close(w.fd)
	}
}

// mark writes the notice of dropped bytes that is owed, and reports whether none is owed now.
func (w *Writer) mark() bool {
	if w.unmarked == 0 {
		return true
	}
	notice := "\n[tasktier: " + strconv.FormatInt(w.unmarked, 10) + " bytes dropped here: " + w.Err.Error() + "]\n"
	if len(w.put([]byte(notice))) > 0 {
		return false
	}
	w.unmarked = 0
	return true
}

// put returns the part of p that it could not write.
func (w *Writer) put(p []byte) []byte {
	for len(p) > 0 {
		offset, fit := w.header.span(w.header.end, int64(len(p)))
		if err := w.putAt(p[:fit], offset); err != nil {
			w.Err = err
			break
		}
		p = p[fit:]
	}
	return p
}

func (w *Writer) putAt(p []byte, offset int64) (err error) {
	if w.fd < 0 {
		const flags = syscall.O_WRONLY | syscall.O_CREAT | syscall.O_TRUNC | syscall.O_NOFOLLOW | syscall.O_CLOEXEC
		if w.fd, err = syscall.Open(w.path, flags, 0o600); err != nil {
			return err
		}
	}
	next := w.header
	next.start = max(next.start, next.end+int64(len(p))-next.limit)
	if next.start > w.header.start || next.end == 0 {
		if err := w.publish(next); err != nil {
			return err
		}
	}
	if err := w.writeAt(p, offset); err != nil {
		return err
	}
	next.end += int64(len(p))
	return w.publish(next)
}

func (w *Writer) publish(h header) error {
	b := h.encode()
	err := w.writeAt(b[:], 0)
	if err == nil {
		w.header = h
	}
	return err
}

func (w *Writer) writeAt(p []byte, offset int64) error {
	for len(p) > 0 {
		n, err := syscall.Pwrite(w.fd, p, offset)
		if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}
