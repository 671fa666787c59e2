package history

import "iter"

// Before yields, newest first, the items whose serial is less than this, with their serials. Zero
// stands for a serial beyond all.
func (x *Index[T]) Before(serial uint64) iter.Seq2[uint64, *T] {
	return func(yield func(uint64, *T) bool) {
		end := len(x.slots)
		if serial != 0 {
			end, _ = x.seek(serial)
		}
		for i := end - 1; i >= 0; i-- {
			if s := x.slots[i]; s.item != nil && !yield(s.serial, s.item) {
				return
			}
		}
	}
}
