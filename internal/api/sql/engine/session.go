package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"

	"modernc.org/libc"
	"modernc.org/sqlite"
	lib "modernc.org/sqlite/lib"
	"modernc.org/sqlite/vtab"
)

// session is one query's connection. One goroutine uses it.
type session struct {
	ctx  context.Context
	seat int
	conn *sql.Conn

	statement statement
	tables    []*source
	sink      *sink
	// failure is why a callback stopped the query. SQLite would pass on only its text.
	failure error
	pace    pace
}

// sessions is by seat, which is how a virtual table finds its own.
var sessions [maxQueries]*session

var database = sync.OnceValues(func() (*sql.DB, error) {
	// SQLite ignores hard_heap_limit without its statistics, and the driver has no setting for them.
	tls, on := libc.NewTLS(), libc.NewVaList(int32(1))
	defer tls.Close()
	defer libc.Xfree(tls, on)
	if code := lib.Xsqlite3_config(tls, lib.SQLITE_CONFIG_MEMSTATUS, on); code != lib.SQLITE_OK {
		return nil, fmt.Errorf("SQLite will not limit its memory: code %d", code)
	}
	// The last two displace modules of SQLite's, which any query could read as tables.
	for _, name := range []string{moduleName, "sqlite_dbpage", "dbstat"} {
		if err := vtab.RegisterModule(nil, name, module{}); err != nil {
			return nil, err
		}
	}
	// Without _dqs=0 a misspelt "column" would be a string, and match nothing without a word.
	db, err := sql.Open("sqlite", fmt.Sprintf(":memory:?_dqs=0&_pragma=temp_store(memory)&_pragma=hard_heap_limit(%d)", heapBytes))
	if err == nil {
		db.SetMaxIdleConns(0) // No connection serves a second query.
	}
	return db, err
})

// withSession gives use a connection that has the tables. The caller must hold the seat.
func withSession(ctx context.Context, seat int, tables []Table, use func(*session) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	db, err := database()
	if err != nil {
		return err
	}
	s := &session{ctx: ctx, seat: seat}
	if s.conn, err = db.Conn(ctx); err != nil {
		return s.explain(err)
	}
	sessions[seat] = s
	s.pace.resume()
	defer func() {
		s.pace.pause()
		s.conn.Close()
		sessions[seat] = nil
	}()
	for _, table := range tables {
		s.tables = append(s.tables, &source{Table: table, session: s})
		if err := s.create(table.Name); err != nil {
			return s.explain(err)
		}
	}
	for limit, value := range map[int]int{lib.SQLITE_LIMIT_LENGTH: maxValueBytes, lib.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 1000, lib.SQLITE_LIMIT_ATTACHED: 0} {
		if _, err := sqlite.Limit(s.conn, limit, value); err != nil {
			return err
		}
	}
	return use(s)
}

// create makes one of the session's tables, or its sink, known to SQLite.
func (s *session) create(name string) error {
	_, err := s.conn.ExecContext(s.ctx, fmt.Sprintf(`CREATE VIRTUAL TABLE "%s" USING %s(%d)`, name, moduleName, s.seat))
	return err
}

// driverConn is what the driver has beyond database/sql.
type driverConn interface {
	driver.ExecerContext
	sqlite.AuthorizerRegisterer
	ColumnInfo(query string) ([]sqlite.ColumnInfo, error)
}

// confined runs use, during which SQLite compiles nothing but reads, and inserts into the sink. No
// text of the user's may reach SQLite outside it.
func (s *session) confined(use func(driverConn) error) error {
	return s.conn.Raw(func(raw any) error {
		conn := raw.(driverConn)
		if err := conn.RegisterAuthorizer(authorize); err != nil {
			return err
		}
		return errors.Join(use(conn), conn.RegisterAuthorizer(nil))
	})
}

func authorize(action sqlite.AuthorizerActionCode, table, function, _, _ string) sqlite.AuthorizerReturnCode {
	switch {
	case action == sqlite.AuthSelect, action == sqlite.AuthRecursive,
		action == sqlite.AuthRead && !strings.HasPrefix(strings.ToLower(table), "pragma_"),
		action == sqlite.AuthFunction && function != "load_extension",
		action == sqlite.AuthInsert && table == sinkName:
		return sqlite.AuthorizerOK
	}
	return sqlite.AuthorizerDeny
}
