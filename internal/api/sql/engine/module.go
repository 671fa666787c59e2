package engine

import (
	"strings"
	"time"
	"unsafe"

	"modernc.org/libc"
	sqlite "modernc.org/sqlite/lib"
)

// tableHandle and cursorHandle are what SQLite holds of a virtual table and of a cursor on it.
// They are in its memory, and begin with the structs that it expects.
type tableHandle struct {
	_           sqlite.Tsqlite3_vtab
	seat, index int32
}

type cursorHandle struct {
	_             sqlite.Tsqlite3_vtab_cursor
	seat, index   int32
	position, end int32
}

// cursor is the rows that a cursorHandle goes through.
type cursor struct {
	table *source
	frame *Frame
	rows  []int32
}

var declaredTypes = [...]string{Text: "TEXT", Integer: "INTEGER", Thousandths: "REAL", Time: "TEXT"}

// addTable makes a table that needs no CREATE and, having no way to update it, cannot be written.
func (s *session) addTable(table Table) int32 {
	handle := s.allocate(int(unsafe.Sizeof(tableHandle{})))
	*at[tableHandle](handle) = tableHandle{seat: int32(s.seat), index: int32(len(s.tables))}
	s.tables = append(s.tables, &source{Table: table})
	module := s.allocate(int(unsafe.Sizeof(sqlite.Tsqlite3_module{})))
	*at[sqlite.Tsqlite3_module](module) = sqlite.Tsqlite3_module{
		FxConnect: callback(connect), FxDisconnect: callback(disconnect), FxBestIndex: callback(bestIndex),
		FxOpen: callback(openCursor), FxClose: callback(closeCursor), FxFilter: callback(filter),
		FxNext: callback(next), FxEof: callback(atEnd), FxColumn: callback(column), FxRowid: callback(rowID),
	}
	return sqlite.Xsqlite3_create_module(s.tls, s.db, s.text(table.Name), module, handle)
}

func sourceOf(handle uintptr) (*session, *source) {
	h := at[tableHandle](handle)
	s := sessions[h.seat]
	return s, s.tables[h.index]
}

func connect(tls *libc.TLS, db, handle uintptr, _ int32, _, out, _ uintptr) int32 {
	s, table := sourceOf(handle)
	columns := make([]string, len(table.Columns))
	for i, c := range table.Columns {
		columns[i] = `"` + c.Name + `" ` + declaredTypes[c.Type]
	}
	*at[uintptr](out) = handle
	return sqlite.Xsqlite3_declare_vtab(tls, db, s.text("CREATE TABLE x("+strings.Join(columns, ",")+")"))
}

func disconnect(*libc.TLS, uintptr) int32 { return sqlite.SQLITE_OK }

func openCursor(tls *libc.TLS, handle, out uintptr) int32 {
	s, table := sourceOf(handle)
	address := sqlite.Xsqlite3_malloc(tls, int32(unsafe.Sizeof(cursorHandle{})))
	if address == 0 {
		return sqlite.SQLITE_NOMEM
	}
	index := int32(len(s.cursors))
	if last := len(s.idle) - 1; last >= 0 {
		index, s.idle = s.idle[last], s.idle[:last]
	} else {
		s.cursors = append(s.cursors, cursor{})
	}
	s.cursors[index] = cursor{table: table}
	*at[cursorHandle](address), *at[uintptr](out) = cursorHandle{seat: int32(s.seat), index: index}, address
	return sqlite.SQLITE_OK
}

func closeCursor(tls *libc.TLS, handle uintptr) int32 {
	h := at[cursorHandle](handle)
	s := sessions[h.seat]
	s.idle = append(s.idle, h.index)
	sqlite.Xsqlite3_free(tls, handle)
	return sqlite.SQLITE_OK
}

func filter(_ *libc.TLS, handle uintptr, planIndex int32, _ uintptr, count int32, arguments uintptr) int32 {
	h := at[cursorHandle](handle)
	s := sessions[h.seat]
	c := &s.cursors[h.index]
	c.frame, c.rows, s.failure = s.choose(c.table, s.plans[planIndex], unsafe.Slice(at[uintptr](arguments), count))
	if s.failure != nil {
		return sqlite.SQLITE_ERROR
	}
	h.position, h.end = 0, int32(len(c.rows))
	return sqlite.SQLITE_OK
}

func next(_ *libc.TLS, handle uintptr) int32 {
	at[cursorHandle](handle).position++
	return sqlite.SQLITE_OK
}

func atEnd(_ *libc.TLS, handle uintptr) int32 {
	h := at[cursorHandle](handle)
	return libc.Bool32(h.position >= h.end)
}

func rowID(_ *libc.TLS, handle, out uintptr) int32 {
	h := at[cursorHandle](handle)
	*at[int64](out) = int64(sessions[h.seat].cursors[h.index].rows[h.position])
	return sqlite.SQLITE_OK
}

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000Z"

// column gives SQLite a value. One that it is not given is NULL.
func column(tls *libc.TLS, handle, result uintptr, i int32) int32 {
	h := at[cursorHandle](handle)
	s := sessions[h.seat]
	c := &s.cursors[h.index]
	vector, row, kind := &c.frame.Vectors[i], c.rows[h.position], c.table.Columns[i].Type
	if kind == Text {
		s.giveText(result, vector.Texts.At(row))
		return sqlite.SQLITE_OK
	}
	switch number := vector.Numbers.At(row); {
	case number == Null:
	case kind == Integer:
		sqlite.Xsqlite3_result_int64(tls, result, number)
	case kind == Thousandths:
		sqlite.Xsqlite3_result_double(tls, result, float64(number)/1000)
	default:
		s.giveText(result, time.UnixMilli(number).UTC().Format(timeLayout))
	}
	return sqlite.SQLITE_OK
}

func (s *session) giveText(result uintptr, text string) {
	const copyIt = ^uintptr(0) // SQLITE_TRANSIENT
	if text != "" {
		copy(s.borrow(len(text)), text)
		sqlite.Xsqlite3_result_text(s.tls, result, s.scratch, int32(len(text)), copyIt)
	}
}
