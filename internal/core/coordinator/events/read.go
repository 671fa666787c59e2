package events

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
)

// A read runs on the core's turn, so it gives and passes over only so many events.
const (
	maxPage = 1000
	maxScan = 20_000
)

// Series is the numbered tasks of one owner, as far as a reader needs them.
type Series interface {
	Size() int
	IsUnmade(index int) bool
	TaskID(index int) string
}

// Page is what one read gives.
type Page struct {
	Events []task.Event
	// Start is where it began, and Cursor where to go on. More means that there may be events there already.
	Start, Cursor string
	More          bool
}

// position is after an event, and so many tasks into the series that follows it.
type position struct {
	after uint64
	index int
}

var errExpired = fmt.Errorf("%w: the events after that cursor are no longer kept; start again with no cursor, and then list what you follow", task.ErrExpired)

func (l *Log) cursor(p position) string {
	return l.epochs[len(l.epochs)-1].Name + "-" + strconv.FormatUint(p.after, 10) + "-" + strconv.Itoa(p.index)
}

func (l *Log) parse(cursor string) (position, error) {
	if cursor == "" {
		return position{after: l.Last}, nil
	}
	name, rest, _ := strings.Cut(cursor, "-")
	number, place, _ := strings.Cut(rest, "-")
	after, errAfter := strconv.ParseUint(number, 10, 64)
	index, errIndex := strconv.ParseUint(place, 10, 31)
	if errAfter != nil || errIndex != nil {
		return position{}, reject.Field("cursor", "is not the id of an event")
	}
	end := l.Last
	for _, e := range slices.Backward(l.epochs) {
		if e.Name == name && l.Floor <= after && after <= end {
			return position{after, int(index)}, nil
		}
		end = e.From
	}
	return position{}, errExpired
}

// Read returns the next events that match. Find returns a series, or nil if it has left the history.
func (l *Log) Read(f task.EventFilter, find func(name string, serial uint64) Series) (Page, error) {
	at, err := l.parse(f.Cursor)
	if err != nil {
		return Page{}, err
	}
	page, scans := Page{Start: l.cursor(at)}, 0
	first, _ := slices.BinarySearchFunc(l.entries, at.after+1, func(e Entry, n uint64) int { return cmp.Compare(e.Number, n) })
	full := func() bool {
		scans++
		page.More = len(page.Events) == maxPage || scans > maxScan
		return page.More
	}
	give := func(e *Entry, id string, next position) {
		page.Events = append(page.Events, task.Event{
			Kind: e.Kind, ID: id, State: e.State, Reason: e.Reason, Version: cmp.Or(e.Version, e.Number), Cursor: l.cursor(next),
		})
	}
	for i := first; i < len(l.entries) && !full(); i++ {
		switch e := &l.entries[i]; {
		case (f.Job != "" && f.Job != e.Job) || (f.Owner != "" && f.Owner != e.Owner):
		case e.Series == 0:
			give(e, e.ID, position{after: e.Number})
		default:
			series := find(e.ID, e.Series)
			if series == nil {
				return Page{}, errExpired
			}
			for at.after = e.Number - 1; at.index < series.Size(); at.index++ {
				if full() {
					page.Cursor = l.cursor(at)
					return page, nil
				}
				if series.IsUnmade(at.index) {
					give(e, series.TaskID(at.index), position{at.after, at.index + 1})
				}
			}
		}
		at = position{after: l.entries[i].Number}
	}
	if !page.More {
		at = position{after: l.Last}
	}
	page.Cursor = l.cursor(at)
	return page, nil
}
