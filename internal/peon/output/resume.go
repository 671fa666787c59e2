package output

// Resume makes the reader start at byte n of the stream, for a caller that has what comes before.
func (r *Reader) Resume(n int64) { r.next = n }
