package engine

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"

	"modernc.org/sqlite"
	lib "modernc.org/sqlite/lib"
	"modernc.org/sqlite/vtab"

	"github.com/tasktier/tasktier/task"
)

const (
	// cellBytes is what a cell of a result costs beside its text.
	cellBytes = 24
	sinkName  = "tasktier_result"
)

// answer has SQLite insert the result into a sink. The driver can interrupt a SELECT only until its
// first row, and so one that then searched for ever would never give up its seat.
func (s *session) answer(statement statement, limits Limits) (Result, error) {
	s.statement, s.sink = statement, &sink{session: s, limits: limits}
	// The sink is not there yet, so this also shows that the statement neither reads nor writes it.
	err := s.confined(func(conn driverConn) error {
		columns, err := conn.ColumnInfo(statement.text)
		for _, c := range columns {
			s.sink.Columns = append(s.sink.Columns, strings.ReplaceAll(c.Name, ownSchema, fullSchema))
		}
		return err
	})
	if err != nil {
		return Result{}, s.explain(err)
	}
	if len(s.sink.Columns) == 0 {
		return Result{}, readOnly
	}
	if err := s.create(sinkName); err != nil {
		return Result{}, s.explain(err)
	}
	for {
		s.sink.Rows, s.sink.bytes, s.failure = [][]any{}, 0, nil
		err := s.confined(func(conn driverConn) error {
			_, err := conn.ExecContext(s.ctx, "INSERT INTO "+sinkName+" "+statement.text, nil)
			return err
		})
		if err == nil {
			return s.sink.Result, nil
		}
		if !errors.Is(s.failure, errWidened) {
			return Result{}, s.explain(err)
		}
	}
}

// sink is the virtual table that takes a result's rows. It can only be inserted into.
type sink struct {
	stateless
	Result
	session *session
	limits  Limits
	bytes   int
}

func (*sink) BestIndex(*vtab.IndexInfo) error          { return errors.ErrUnsupported }
func (*sink) Open() (vtab.Cursor, error)               { return nil, errors.ErrUnsupported }
func (*sink) Update(int64, []vtab.Value, *int64) error { return errors.ErrUnsupported }
func (*sink) Delete(int64) error                       { return errors.ErrUnsupported }

func (k *sink) Insert(values []vtab.Value, _ *int64) error {
	s, row := k.session, make([]any, len(values))
	if len(k.Rows) == k.limits.Rows {
		s.failure = refuse("the result has more than %d rows; add a LIMIT, a filter or a GROUP BY", k.limits.Rows)
		return s.failure
	}
	for i, value := range values {
		row[i] = cell(value)
		text, _ := row[i].(string)
		if k.bytes += cellBytes + len(text); k.bytes > k.limits.Bytes {
			s.failure = refuse("the result is larger than %s; add a LIMIT, or select fewer columns", task.Size(k.limits.Bytes))
			return s.failure
		}
	}
	k.Rows = append(k.Rows, row)
	s.pace.step()
	return nil
}

// cell returns a value as JSON can carry it: a blob in hexadecimal, and an infinity as SQLite spells it.
func cell(value vtab.Value) any {
	switch v := value.(type) {
	case []byte:
		return hex.EncodeToString(v)
	case string:
		return strings.Clone(strings.ToValidUTF8(v, "\uFFFD"))
	case float64:
		if math.IsInf(v, 0) {
			return strings.TrimPrefix(fmt.Sprint(v), "+")
		}
	}
	return value
}

// explain turns the driver's error into one that says what to do.
func (s *session) explain(err error) error {
	fault, fromSQLite := errors.AsType[*sqlite.Error](err)
	switch {
	case s.failure != nil:
		return s.failure
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case !fromSQLite && strings.HasPrefix(err.Error(), "missing "):
		return refuse("has a parameter, which nothing can fill; write the value in its place")
	case !fromSQLite:
		return err
	}
	code := fault.Code()
	message := strings.TrimSuffix(strings.TrimPrefix(fault.Error(), "SQL logic error: "), fmt.Sprintf(" (%d)", code))
	switch {
	case code == lib.SQLITE_NOMEM:
		return refuse("the query needs more memory than the %s that running queries share; sort, group or join fewer rows", task.Size(heapBytes))
	case code == lib.SQLITE_TOOBIG:
		return refuse("a value or a sorted row is larger than %s; aggregate fewer rows into one", task.Size(maxValueBytes))
	case code == lib.SQLITE_AUTH, strings.HasPrefix(message, "not authorized"), strings.HasSuffix(message, "may not be modified"):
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
