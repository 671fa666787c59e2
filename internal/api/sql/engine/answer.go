package engine

import (
	"encoding/hex"
	"errors"
	"math"
	"strings"

	"modernc.org/libc"
	sqlite "modernc.org/sqlite/lib"

	"github.com/tasktier/tasktier/task"
)

// cellBytes is what a cell of a result costs beside its text.
const cellBytes = 24

func (s *session) answer(text string, limits Limits) (Result, error) {
	s.confine()
	if code := sqlite.Xsqlite3_prepare_v2(s.tls, s.db, s.text(text), -1, s.out, 0); code != sqlite.SQLITE_OK {
		return Result{}, s.explain(code)
	}
	statement := *at[uintptr](s.out)
	defer sqlite.Xsqlite3_finalize(s.tls, statement)
	if statement == 0 || sqlite.Xsqlite3_stmt_readonly(s.tls, statement) == 0 {
		return Result{}, readOnly
	}
	if sqlite.Xsqlite3_bind_parameter_count(s.tls, statement) > 0 {
		return Result{}, refuse("has a parameter, which nothing can fill; write the value in its place")
	}
	for {
		result, err := s.collect(statement, limits)
		if !errors.Is(err, errWidened) {
			return result, err
		}
		sqlite.Xsqlite3_reset(s.tls, statement)
		s.failure = nil
	}
}

func (s *session) collect(statement uintptr, limits Limits) (Result, error) {
	result := Result{Rows: [][]any{}}
	for i := range sqlite.Xsqlite3_column_count(s.tls, statement) {
		name := libc.GoString(sqlite.Xsqlite3_column_name(s.tls, statement, i))
		result.Columns = append(result.Columns, strings.ReplaceAll(name, ownSchema, fullSchema))
	}
	for bytes := 0; ; {
		switch code := sqlite.Xsqlite3_step(s.tls, statement); {
		case code == sqlite.SQLITE_DONE:
			return result, nil
		case code != sqlite.SQLITE_ROW:
			return Result{}, s.explain(code)
		case len(result.Rows) == limits.Rows:
			return Result{}, refuse("the result has more than %d rows; add a LIMIT, a filter or a GROUP BY", limits.Rows)
		}
		row := make([]any, len(result.Columns))
		for i := range row {
			row[i] = s.cell(statement, int32(i))
			text, _ := row[i].(string)
			if bytes += cellBytes + len(text); bytes > limits.Bytes {
				return Result{}, refuse("the result is larger than %s; add a LIMIT, or select fewer columns", task.Size(limits.Bytes))
			}
		}
		result.Rows = append(result.Rows, row)
	}
}

// cell returns a value as JSON can carry it: a blob in hexadecimal, and an infinity as SQLite spells it.
func (s *session) cell(statement uintptr, i int32) any {
	switch sqlite.Xsqlite3_column_type(s.tls, statement, i) {
	case sqlite.SQLITE_NULL:
		return nil
	case sqlite.SQLITE_INTEGER:
		return sqlite.Xsqlite3_column_int64(s.tls, statement, i)
	case sqlite.SQLITE_FLOAT:
		if number := sqlite.Xsqlite3_column_double(s.tls, statement, i); !math.IsInf(number, 0) {
			return number
		}
	case sqlite.SQLITE_BLOB:
		blob := goText(sqlite.Xsqlite3_column_blob(s.tls, statement, i), sqlite.Xsqlite3_column_bytes(s.tls, statement, i))
		return hex.EncodeToString([]byte(blob))
	}
	text := goText(sqlite.Xsqlite3_column_text(s.tls, statement, i), sqlite.Xsqlite3_column_bytes(s.tls, statement, i))
	return strings.ToValidUTF8(text, "\uFFFD")
}

// explain turns a failed call's code into an error that says what to do.
func (s *session) explain(code int32) error {
	message := libc.GoString(sqlite.Xsqlite3_errmsg(s.tls, s.db))
	switch {
	case s.failure != nil:
		return s.failure
	case code == sqlite.SQLITE_NOMEM:
		return refuse("the query needs more memory than the %s that running queries share; sort, group or join fewer rows", task.Size(heapBytes))
	case code == sqlite.SQLITE_TOOBIG:
		return refuse("a value or a sorted row is larger than %s; aggregate fewer rows into one", task.Size(maxValueBytes))
	case code == sqlite.SQLITE_AUTH, strings.HasPrefix(message, "not authorized"), strings.HasSuffix(message, "may not be modified"):
		return readOnly
	case strings.HasPrefix(message, "no such table: "):
		var names []string
		for _, table := range s.tables {
			names = append(names, table.Name)
		}
		return refuse("%.200s; %s has %s", strings.Replace(message, ": main.", ": "+fullSchema+".", 1), fullSchema, strings.Join(names, ", "))
	case strings.HasPrefix(message, "no such column: "):
		return refuse("%.200s; SELECT * FROM a table LIMIT 1 shows its columns", message)
	}
	return refuse("%.500s", strings.ToValidUTF8(message, "\uFFFD"))
}
