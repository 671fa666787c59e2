package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	sqlite "modernc.org/sqlite/lib"
)

// maxDistinct bounds the values in an index or a sort of our own, which are outside SQLite's heap.
var maxDistinct = 1_500_000

func tooVaried() error {
	return refuse("the query joins, groups or sorts by a column of more than %d different values; filter the table first", maxDistinct)
}

// source is a table as one query sees it.
type source struct {
	Table
	// used has a bit for each column that any part of the query reads. It is complete before the
	// first row is asked for.
	used uint64
	// whole means that no scan may narrow it.
	whole  bool
	loaded *loaded
}

// loaded is a frame, and the ways through it that have been worked out.
type loaded struct {
	*Frame
	scan     Scan
	ordered  map[*plan][]int32
	byText   map[int]map[string][]int32
	byNumber map[int]map[int64][]int32
}

// choose returns at least the rows that match a plan's arguments, in its order.
func (s *session) choose(table *source, p *plan, arguments []uintptr) (*Frame, []int32, error) {
	l, err := s.load(table, p, arguments)
	if err != nil {
		return nil, nil, err
	}
	var fewest []int32
	found := false
	for i, t := range p.terms {
		if t.use != lookup {
			continue
		}
		if rows, ok := s.lookUp(l, t.column, table.Columns[t.column].Type, arguments[i]); ok && (!found || len(rows) < len(fewest)) {
			fewest, found = rows, true
		}
	}
	if s.failure != nil {
		return nil, nil, s.failure
	}
	if found {
		return l.Frame, fewest, nil
	}
	if l.ordered[p] == nil {
		l.ordered[p], err = l.inOrder(table.Columns, p.order)
	}
	return l.Frame, l.ordered[p], err
}

// errWidened has the query begin again, since a table no longer has the rows that it began with.
var errWidened = errors.New("a table must be loaded whole")

// load gives a query one set of rows for a table. That is as narrow as its first scan asks, unless
// a later one asks for something else: then it is the whole table.
func (s *session) load(table *source, p *plan, arguments []uintptr) (*loaded, error) {
	var scan Scan
	if !table.whole {
		scan = s.scanOf(table, p, arguments)
	}
	if l := table.loaded; l != nil {
		if l.scan.covers(&scan) {
			return l, nil
		}
		table.loaded, table.whole = nil, true
		return nil, errWidened
	}
	for i, c := range table.Columns {
		if table.used&(1<<i) != 0 {
			scan.Columns = append(scan.Columns, c.Name)
		}
	}
	s.pace.pause()
	frame, err := table.Load(s.ctx, scan)
	if s.pace.resume(); err != nil {
		return nil, err
	}
	table.loaded = &loaded{frame, scan, map[*plan][]int32{}, map[int]map[string][]int32{}, map[int]map[int64][]int32{}}
	return table.loaded, nil
}

// covers reports whether every condition of the scan is one of the other's too.
func (s *Scan) covers(other *Scan) bool {
	for column, values := range s.Equal {
		if !slices.Equal(values, other.Equal[column]) {
			return false
		}
	}
	for column, prefix := range s.Prefix {
		if !strings.HasPrefix(other.Prefix[column], prefix) {
			return false
		}
	}
	return true
}

// lookUp returns the rows that have a value in a column, unless SQLite would first convert it.
func (s *session) lookUp(l *loaded, column int, kind Type, value uintptr) (rows []int32, ok bool) {
	switch given := sqlite.Xsqlite3_value_type(s.tls, value); {
	case given == sqlite.SQLITE_NULL:
		return nil, true
	case given == sqlite.SQLITE_TEXT && kind == Text:
		text, _ := s.textOf(value)
		return indexed(s, l.byText, column, &l.Vectors[column].Texts)[text], true
	case given == sqlite.SQLITE_INTEGER && kind == Integer:
		return indexed(s, l.byNumber, column, &l.Vectors[column].Numbers)[sqlite.Xsqlite3_value_int64(s.tls, value)], true
	}
	return nil, false
}

// indexed returns a column's rows by value, and makes that index when it is first needed.
func indexed[T comparable](s *session, indices map[int]map[T][]int32, column int, values *List[T]) map[T][]int32 {
	if indices[column] == nil {
		index := map[T][]int32{}
		for row := range int32(values.length) {
			index[values.At(row)] = append(index[values.At(row)], row)
			if len(index) > maxDistinct {
				s.failure = tooVaried()
				return nil
			}
		}
		indices[column] = index
	}
	return indices[column]
}

// inOrder returns every row. Both kinds of NULL are the least of their type, as SQLite has them.
func (f *Frame) inOrder(columns []Column, order []orderTerm) (rows []int32, err error) {
	rows = make([]int32, f.Rows)
	for i := range rows {
		rows[i] = int32(i)
	}
	for _, by := range slices.Backward(order) {
		if vector := &f.Vectors[by.column]; columns[by.column].Type == Text {
			rows, err = sorted(rows, &vector.Texts, by.descending)
		} else {
			rows, err = sorted(rows, &vector.Numbers, by.descending)
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// sorted is a stable sort that compares only distinct values. A grouping has few of those, so this
// costs it a small part of what SQLite's sorter would.
func sorted[T cmp.Ordered](rows []int32, values *List[T], descending bool) ([]int32, error) {
	groups, groupOf := map[T]int32{}, make([]int32, len(rows))
	var places []int32
	for row := range int32(len(rows)) {
		group, seen := groups[values.At(row)]
		if !seen {
			if len(groups) == maxDistinct {
				return nil, tooVaried()
			}
			group, places = int32(len(places)), append(places, 0)
			groups[values.At(row)] = group
		}
		groupOf[row] = group
		places[group]++
	}
	distinct := slices.Sorted(maps.Keys(groups))
	if descending {
		slices.Reverse(distinct)
	}
	// Each group's size becomes the place of its first row.
	var place int32
	for _, value := range distinct {
		group := groups[value]
		places[group], place = place, place+places[group]
	}
	out := make([]int32, len(rows))
	for _, row := range rows {
		out[places[groupOf[row]]] = row
		places[groupOf[row]]++
	}
	return out, nil
}
