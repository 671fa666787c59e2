package coordinator

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/task"
)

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
func (c *Core) walk(from position, f task.Filter) iter.Seq2[position, *entry] {
	return func(yield func(position, *entry) bool) {
		for serial, item := range c.listing.From(from.serial) {
			if e := item.entry; e != nil {
				if f.Job != "" || (f.Owner != "" && f.Owner != e.Owner) || (f.State != "" && f.State != c.state(e)) {
					e = nil
				}
				if !yield(position{serial, 0}, e) {
					return
				}
				continue
			}
			s, first := item.stage, 0
			if serial == from.serial {
				first = from.index
			}
			if (f.Job != "" && f.Job != s.job.ID) || (f.Owner != "" && f.Owner != s.job.Owner) || !s.has(f.State) {
				continue
			}
			for index := first; index < s.size(); index++ {
				if !yield(position{serial, index}, c.matching(s, index, f.State)) {
					return
				}
			}
		}
	}
}

func (c *Core) matching(s *stage, index int, state task.State) *entry {
	if e := s.tasks[index]; e != nil && (state == "" || state == c.state(e)) {
		return e
	}
	unbornState := task.Pending
	if s.Rest != nil {
		unbornState = task.Fail
	}
	if (state == "" || state == unbornState) && s.unborn(index) {
		return s.imagine(index)
	}
	return nil
}

// List returns a page of tasks, oldest first, with a stage's in the order of their indices.
func (c *Core) List(f task.Filter) (task.Page, error) {
	page := task.Page{Tasks: []task.Status{}}
	from, err := parsePosition(f.Cursor)
	if err != nil {
		return page, err
	}
	scans := history.MaxScan
	for at, e := range c.walk(from, f) {
		if scans--; scans < 0 || (e != nil && len(page.Tasks) == history.Limit(f)) {
			page.Next = at.String()
			break
		}
		if e != nil {
			page.Tasks = append(page.Tasks, c.status(e))
		}
	}
	return page, nil
}
