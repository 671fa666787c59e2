package output

// Resume makes the reader start at byte n of the stream, for a caller that has what comes before.
func (r *Reader) Resume(n int64) { r.next = n }

// Resume makes a new writer start at byte n of the stream, as if what comes before had been cut.
func (w *Writer) Resume(n int64) { w.header.start, w.header.end = n, n }
