package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"modernc.org/sqlite/vtab"
)

// maxDistinct bounds the values in an index or a sort of our own, which are outside SQLite's heap.
var maxDistinct = 1_500_000

func tooVaried() error {
	return refuse("the query joins, groups or sorts by a column of more than %d different values; filter the table first", maxDistinct)
}

// source is a table as one query sees it.
type source struct {
	stateless
	Table
	session *session
	plans   []*plan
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
func (t *source) choose(p *plan, arguments []vtab.Value) (*Frame, []int32, error) {
	l, err := t.load(p, arguments)
	if err != nil {
		return nil, nil, err
	}
	var fewest []int32
	found := false
	for i, term := range p.terms {
		// A column that was narrowed to one value needs no index.
		if term.pattern || len(l.scan.Equal[t.Columns[term.column].Name]) == 1 {
			continue
		}
		rows, ok, err := t.lookUp(term.column, arguments[i])
		if err != nil {
			return nil, nil, err
		}
		if ok && (!found || len(rows) < len(fewest)) {
			fewest, found = rows, true
		}
	}
	if found {
		fewest, err = l.inOrder(fewest, t.Columns, p.order)
		return l.Frame, fewest, err
	}
	if l.ordered[p] == nil {
		all := make([]int32, l.Rows)
		for i := range all {
			all[i] = int32(i)
		}
		l.ordered[p], err = l.inOrder(all, t.Columns, p.order)
	}
	return l.Frame, l.ordered[p], err
}

// errWidened has the query begin again, since a table no longer has the rows that it began with.
var errWidened = errors.New("a table must be loaded whole")

// load gives a query one set of rows for a table. That is as narrow as its first scan asks, unless
// a later one asks for something else: then it is the whole table.
func (t *source) load(p *plan, arguments []vtab.Value) (*loaded, error) {
	if l := t.loaded; l != nil {
		if t.covers(&l.scan, p, arguments) {
			return l, nil
		}
		t.loaded, t.whole = nil, true
		return nil, errWidened
	}
	var scan Scan
	if !t.whole {
		scan = t.scanOf(p, arguments)
	}
	for i, c := range t.Columns {
		if t.used&(1<<i) != 0 {
			scan.Columns = append(scan.Columns, c.Name)
		}
	}
	t.session.pace.pause()
	frame, err := t.Load(t.session.ctx, scan)
	if t.session.pace.resume(); err != nil {
		return nil, err
	}
	t.loaded = &loaded{frame, scan, map[*plan][]int32{}, map[int]map[string][]int32{}, map[int]map[int64][]int32{}}
	return t.loaded, nil
}

// lookUp returns at least the rows that have a value in a column, unless SQLite would first convert it.
func (t *source) lookUp(column int, value vtab.Value) (rows []int32, ok bool, err error) {
	l, kind := t.loaded, t.Columns[column].Type
	vector := &l.Vectors[column]
	if text, isText := value.(string); isText && kind == Text {
		key := t.session.statement.key
		index, err := indexed(l.byText, column, l.Rows, func(row int32) string { return key(vector.Texts.At(row)) })
		return index[key(text)], true, err
	}
	if number, isInteger := value.(int64); isInteger && kind == Integer {
		index, err := indexed(l.byNumber, column, l.Rows, vector.Numbers.At)
		return index[number], true, err
	}
	return nil, value == nil, nil
}

// indexed returns a column's rows by key, and makes that index when it is first needed.
func indexed[T comparable](indices map[int]map[T][]int32, column, rows int, keyOf func(row int32) T) (map[T][]int32, error) {
	if indices[column] == nil {
		index := map[T][]int32{}
		for row := range int32(rows) {
			key := keyOf(row)
			if index[key] = append(index[key], row); len(index) > maxDistinct {
				return nil, tooVaried()
			}
		}
		indices[column] = index
	}
	return indices[column], nil
}

// inOrder returns the rows sorted. Both kinds of NULL are the least of their type, as SQLite has them.
func (f *Frame) inOrder(rows []int32, columns []Column, order []vtab.OrderBy) (_ []int32, err error) {
	for _, by := range slices.Backward(order) {
		if vector := &f.Vectors[by.Column]; columns[by.Column].Type == Text {
			rows, err = sorted(rows, &vector.Texts, by.Desc)
		} else {
			rows, err = sorted(rows, &vector.Numbers, by.Desc)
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
	for i, row := range rows {
		group, seen := groups[values.At(row)]
		if !seen {
			if len(groups) == maxDistinct {
				return nil, tooVaried()
			}
			group, places = int32(len(places)), append(places, 0)
			groups[values.At(row)] = group
		}
		groupOf[i] = group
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
	for i, row := range rows {
		out[places[groupOf[i]]] = row
		places[groupOf[i]]++
	}
	return out, nil
}
