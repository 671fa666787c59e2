package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"modernc.org/sqlite/vtab"
)

const moduleName = "tasktier"

// module gives SQLite a session's tables and its sink. Its one argument is the seat.
type module struct{}

var declaredTypes = [...]string{Text: "TEXT", Integer: "INTEGER", Thousandths: "REAL", Time: "TEXT"}

// VolatileArgs lends SQLite's own bytes to Filter and Insert, which must copy what they keep. A row
// of many large values is thus not copied whole before the sink can refuse it.
func (module) VolatileArgs() bool { return true }

func (m module) Create(c vtab.Context, args []string) (vtab.Table, error) { return m.Connect(c, args) }

func (module) Connect(c vtab.Context, args []string) (vtab.Table, error) {
	name := args[2]
	seat, err := strconv.Atoi(args[3])
	if err != nil {
		return nil, err
	}
	s := sessions[seat]
	var columns []string
	declare := func() error { return c.Declare("CREATE TABLE x(" + strings.Join(columns, ",") + ")") }
	if name == sinkName {
		for i := range s.sink.Columns {
			columns = append(columns, fmt.Sprint("c", i))
		}
		return s.sink, declare()
	}
	table := s.tables[slices.IndexFunc(s.tables, func(t *source) bool { return t.Name == name })]
	for _, column := range table.Columns {
		columns = append(columns, `"`+column.Name+`" `+declaredTypes[column.Type])
	}
	return table, declare()
}

// stateless is a virtual table with nothing to release.
type stateless struct{}

func (stateless) Disconnect() error { return nil }
func (stateless) Destroy() error    { return nil }

// cursor goes through some rows of a frame. The first of rows is the current one.
type cursor struct {
	table *source
	frame *Frame
	rows  []int32
}

func (t *source) Open() (vtab.Cursor, error) { return &cursor{table: t}, nil }

func (c *cursor) Filter(plan int, _ string, arguments []vtab.Value) error {
	s := c.table.session
	s.pace.step()
	c.frame, c.rows, s.failure = c.table.choose(c.table.plans[plan], arguments)
	return s.failure
}

func (c *cursor) Next() error {
	c.table.session.pace.step()
	c.rows = c.rows[1:]
	return nil
}

func (c *cursor) Eof() bool             { return len(c.rows) == 0 } //nolint:revive // The name is vtab's.
func (c *cursor) Rowid() (int64, error) { return int64(c.rows[0]), nil }
func (c *cursor) Close() error          { return nil }

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000Z"

func (c *cursor) Column(i int) (vtab.Value, error) {
	return c.frame.Vectors[i].value(c.rows[0], c.table.Columns[i].Type), nil
}

// value returns a row's value as SQL sees it.
func (v *Vector) value(row int32, kind Type) vtab.Value {
	if kind == Text {
		if text := v.Texts.At(row); text != "" {
			return text
		}
		return nil
	}
	switch number := v.Numbers.At(row); {
	case number == Null:
		return nil
	case kind == Integer:
		return number
	case kind == Thousandths:
		return float64(number) / 1000
	default:
		return time.UnixMilli(number).UTC().Format(timeLayout)
	}
}
