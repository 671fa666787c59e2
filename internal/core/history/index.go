package history

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/task"
)

// Page sizes, and how many items one page may pass over, since a listing runs on the core's turn.
const (
	defaultLimit = 100
	maxLimit     = 10_000
	MaxScan      = 200_000
)

type slot[T any] struct {
	serial uint64
	item   *T
}

// Index lists items by their serial number, which a cursor names.
type Index[T any] struct {
	slots   []slot[T]
	removed int
}

// Add lists an item. Serials must rise, or Sort must follow.
func (x *Index[T]) Add(serial uint64, item *T) { x.slots = append(x.slots, slot[T]{serial, item}) }

// Sort puts in order items that were loaded in another.
func (x *Index[T]) Sort() {
	slices.SortFunc(x.slots, func(a, b slot[T]) int { return cmp.Compare(a.serial, b.serial) })
}

func (x *Index[T]) seek(serial uint64) (int, bool) {
	return slices.BinarySearchFunc(x.slots, serial, func(s slot[T], serial uint64) int { return cmp.Compare(s.serial, serial) })
}

// Remove unlists an item. It must not be called while From is ranged over.
func (x *Index[T]) Remove(serial uint64) {
	i, found := x.seek(serial)
	if !found || x.slots[i].item == nil {
		return
	}
	x.slots[i].item = nil
	if x.removed++; x.removed > len(x.slots)/2 {
		x.slots, x.removed = slices.Clone(slices.DeleteFunc(x.slots, func(s slot[T]) bool { return s.item == nil })), 0
	}
}

// From yields the items whose serial is at least this, with their serials.
func (x *Index[T]) From(serial uint64) iter.Seq2[uint64, *T] {
	return func(yield func(uint64, *T) bool) {
		first, _ := x.seek(serial)
		for _, s := range x.slots[first:] {
			if s.item != nil && !yield(s.serial, s.item) {
				return
			}
		}
	}
}

// Page calls take on items from the filter's cursor, until it has returned true as often as the
// filter's limit, or filled the meter. It returns the cursor of the next page, or "" at the end.
func (x *Index[T]) Page(f task.Filter, meter *budget.Meter, take func(*T) bool) (string, error) {
	from, err := strconv.ParseUint(cmp.Or(f.Cursor, "0"), 10, 64)
	if err != nil {
		return "", ErrCursor
	}
	left, scans := Limit(f), MaxScan
	for serial, item := range x.From(from) {
		if scans--; left == 0 || meter.Full() || scans < 0 {
			return strconv.FormatUint(serial, 10), nil
		}
		if take(item) {
			left--
		}
	}
	return "", nil
}

// ErrCursor is a cursor that no listing gave.
var ErrCursor error = &task.FieldError{Field: "cursor", Message: `is not the "next" of an earlier page`}

// Limit returns the size of the filter's page.
func Limit(f task.Filter) int {
	if f.Limit <= 0 {
		return defaultLimit
	}
	return min(f.Limit, maxLimit)
}
