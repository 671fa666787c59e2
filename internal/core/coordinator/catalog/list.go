package catalog

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/task"
)

// partitionScans is about how many places can be passed in the time that it takes to decode a partition.
const partitionScans = 10

// position is a place in the listing: a task or stage by its serial, and an index in a stage.
type position struct {
	serial uint64
	index  int
}

func parsePosition(cursor string) (position, error) {
	serial, index, _ := strings.Cut(cmp.Or(cursor, "0-0"), "-")
	s, errSerial := strconv.ParseUint(serial, 10, 64)
	i, errIndex := strconv.ParseUint(index, 10, 31)
	if errSerial != nil || errIndex != nil {
		return position{}, history.ErrCursor
	}
	return position{s, int(i)}, nil
}

func (p position) String() string { return fmt.Sprintf("%d-%d", p.serial, p.index) }

// walk yields each place from a position, with its task if the filter matches it, or else nil.
// It takes from scans for work beyond that of a place.
func (c *Catalog) walk(from position, f task.Filter, scans *int) iter.Seq2[position, *scheduler.Task] {
	return func(yield func(position, *scheduler.Task) bool) {
		for serial, item := range c.listing.From(from.serial) {
			if t := item.task; t != nil {
				if !history.Selects(f, t.User, "", t.Spec.Labels) || t.SubmittedAt.Before(f.Since) || (f.State != "" && f.State != c.scheduler.State(t)) {
					t = nil
				}
				if !yield(position{serial, 0}, t) {
					return
				}
				continue
			}
			s, first := item.series, 0
			if serial == from.serial {
				first = from.index
			}
			common, byTask := f, f.Label != "" && s.LabelsVary()
			if byTask {
				common.Label = ""
			}
			if !history.Selects(common, s.Common().User, s.Traits().Job, s.Common().Spec.Labels) || s.Common().SubmittedAt.Before(f.Since) || !s.Has(f.State) {
				continue
			}
			for index := first; index < s.Size(); index++ {
				t := c.matching(s, index, f.State)
				if t != nil && byTask {
					if *scans -= partitionScans; !history.HasLabel(f, partitions.Overlay(t.Spec.Labels, t.Partition().Labels)) {
						t = nil
					}
				}
				if !yield(position{serial, index}, t) {
					return
				}
			}
		}
	}
}

func (c *Catalog) matching(s Series, index int, state task.State) *scheduler.Task {
	if t := s.Kept()[index]; t != nil && (state == "" || state == c.scheduler.State(t)) {
		return t
	}
	if (state == "" || state == unmadeState(s)) && s.IsUnmade(index) {
		return Preview(s, index)
	}
	return nil
}

func unmadeState(s Series) task.State {
	if s.Fate() != nil {
		return task.Fail
	}
	return task.Pending
}

// List returns a page of tasks, oldest first, with a stage's in the order of their indices.
func (c *Catalog) List(f task.Filter) (task.Page, error) {
	page := task.Page{Tasks: []task.Status{}}
	from, err := parsePosition(f.Cursor)
	if err != nil {
		return page, err
	}
	scans, meter := history.MaxScan, budget.Meter{}
	for at, t := range c.walk(from, f, &scans) {
		if scans--; scans < 0 || (t != nil && (len(page.Tasks) == history.Limit(f) || meter.Full())) {
			page.Next = at.String()
			break
		}
		if t != nil {
			page.Tasks = append(page.Tasks, c.scheduler.Status(t))
			meter.Add(&page.Tasks[len(page.Tasks)-1])
		}
	}
	return page, nil
}
