package output

import (
	"errors"
	"io"
	"strconv"
)

// Reader follows a stream from its beginning.
type Reader struct {
	file   io.ReaderAt
	next   int64
	buffer []byte
}

// NewReader reads the file of a Writer, which may still be writing.
func NewReader(file io.ReaderAt) *Reader { return &Reader{file: file, buffer: make([]byte, 32<<10)} }

// CatchUp copies to w what has been added since the last call, with a notice wherever the writer has
// overwritten bytes that were not yet read. It returns even if the writer never pauses.
func (r *Reader) CatchUp(w io.Writer) error {
	h, err := r.header()
	for goal := h.end; err == nil && r.next < goal; {
		from := max(r.next, h.start)
		offset, fit := h.span(from, min(h.end-from, int64(len(r.buffer))))
		if _, err := r.file.ReadAt(r.buffer[:fit], offset); errors.Is(err, io.EOF) {
			return ErrFormat
		} else if err != nil {
			return err
		}
		// Only what is still in the ring after the read was certainly intact during it.
		if h, err = r.header(); err != nil {
			return err
		}
		spoilt := min(max(h.start-from, 0), fit)
		if cut := from + spoilt - r.next; cut > 0 {
			if _, err := io.WriteString(w, r.notice(cut)); err != nil {
				return err
			}
		}
		r.next = from + fit
		_, err = w.Write(r.buffer[spoilt:fit])
	}
	return err
}

func (r *Reader) notice(cut int64) string {
	notice := "[tasktier: " + strconv.FormatInt(cut, 10) + " bytes cut here to stay within node.log_limit]\n"
	if r.next > 0 {
		return "\n" + notice
	}
	return notice
}

// header reads until it sees the same twice, since a read may overlap the writer's update.
func (r *Reader) header() (header, error) {
	var last, b [headerBytes]byte
	for {
		if _, err := r.file.ReadAt(b[:], 0); errors.Is(err, io.EOF) {
			return header{}, nil // nothing has been written yet
		} else if err != nil {
			return header{}, err
		}
		if b == last {
			return decode(b)
		}
		last = b
	}
}
