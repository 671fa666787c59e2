package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"unsafe"

	"modernc.org/libc"
	sqlite "modernc.org/sqlite/lib"
)

// session is one query's connection. One goroutine uses it.
type session struct {
	ctx  context.Context
	seat int
	tls  *libc.TLS
	db   uintptr
	// out has room for the two pointers that a call may give back, and scratch for one value.
	out, scratch uintptr
	scratchBytes int
	owned        []uintptr

	tables  []*source
	plans   []*plan
	cursors []cursor
	// idle has the indices of closed cursors.
	idle []int32
	// failure is why a callback stopped the query.
	failure error
	pace    pace
}

// sessions is by seat. SQLite may not hold a Go pointer, so its callbacks are given the seat.
var sessions [maxQueries]*session

// at returns a pointer to memory that is SQLite's, outside Go's heap.
func at[T any](address uintptr) *T { return (*T)(unsafe.Add(nil, address)) }

// callback returns a top-level function as the translated C takes one.
func callback[F any](f F) uintptr { return *(*uintptr)(unsafe.Pointer(&f)) }

var setUp = sync.OnceValue(func() error {
	tls := libc.NewTLS()
	defer tls.Close()
	sqlite.PatchIssue199()
	// Without its statistics SQLite ignores the limit.
	on := libc.NewVaList(int32(1))
	defer libc.Xfree(tls, on)
	if code := sqlite.Xsqlite3_config(tls, sqlite.SQLITE_CONFIG_MEMSTATUS, on); code != sqlite.SQLITE_OK {
		return fmt.Errorf("SQLite will not limit its memory: code %d", code)
	}
	sqlite.Xsqlite3_hard_heap_limit64(tls, heapBytes)
	return nil
})

// withSession gives use a connection that has the tables. The caller must hold the seat.
func withSession(ctx context.Context, seat int, tables []Table, use func(*session) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if err := setUp(); err != nil {
		return err
	}
	s := &session{ctx: ctx, seat: seat, tls: libc.NewTLS()}
	sessions[seat] = s
	s.pace.resume()
	defer s.close()
	if err := s.open(tables); err != nil {
		return err
	}
	return use(s)
}

func (s *session) open(tables []Table) error {
	s.out = s.allocate(16)
	const flags = sqlite.SQLITE_OPEN_READWRITE | sqlite.SQLITE_OPEN_MEMORY | sqlite.SQLITE_OPEN_NOMUTEX
	code := sqlite.Xsqlite3_open_v2(s.tls, s.text(":memory:"), s.out, flags, 0)
	if s.db = *at[uintptr](s.out); code != sqlite.SQLITE_OK {
		return s.explain(code)
	}
	// A misspelt "column" would otherwise be a string, and match nothing without a word.
	quotedStringsOff := libc.VaList(s.allocate(32), int32(0), uintptr(0))
	code = cmp.Or(
		sqlite.Xsqlite3_db_config(s.tls, s.db, sqlite.SQLITE_DBCONFIG_DQS_DML, quotedStringsOff),
		sqlite.Xsqlite3_drop_modules(s.tls, s.db, 0),
		sqlite.Xsqlite3_exec(s.tls, s.db, s.text("PRAGMA temp_store = MEMORY"), 0, 0, 0),
	)
	for _, table := range tables {
		code = cmp.Or(code, s.addTable(table))
	}
	if code != sqlite.SQLITE_OK {
		return s.explain(code)
	}
	return nil
}

// confine must come before any text of the user's.
func (s *session) confine() {
	sqlite.Xsqlite3_limit(s.tls, s.db, sqlite.SQLITE_LIMIT_LENGTH, maxValueBytes)
	sqlite.Xsqlite3_limit(s.tls, s.db, sqlite.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 1000)
	sqlite.Xsqlite3_limit(s.tls, s.db, sqlite.SQLITE_LIMIT_ATTACHED, 0)
	sqlite.Xsqlite3_set_authorizer(s.tls, s.db, callback(authorize), 0)
	sqlite.Xsqlite3_progress_handler(s.tls, s.db, stepsPerCheck, callback(progress), uintptr(s.seat))
}

func authorize(_ *libc.TLS, _ uintptr, action int32, table, function, _, _ uintptr) int32 {
	allowed := false
	switch action {
	case sqlite.SQLITE_SELECT, sqlite.SQLITE_RECURSIVE:
		allowed = true
	case sqlite.SQLITE_READ:
		allowed = !strings.HasPrefix(strings.ToLower(libc.GoString(table)), "pragma_")
	case sqlite.SQLITE_FUNCTION:
		allowed = libc.GoString(function) != "load_extension"
	}
	if allowed {
		return sqlite.SQLITE_OK
	}
	return sqlite.SQLITE_DENY
}

func (s *session) close() {
	s.pace.pause()
	sqlite.Xsqlite3_close_v2(s.tls, s.db)
	for _, address := range append(s.owned, s.scratch) {
		libc.Xfree(s.tls, address)
	}
	s.tls.Close()
	sessions[s.seat] = nil
}

// allocate returns zeroed memory that lasts as long as the session.
func (s *session) allocate(bytes int) uintptr {
	address := libc.Xcalloc(s.tls, 1, libc.Tsize_t(bytes))
	s.owned = append(s.owned, address)
	return address
}

// text returns a C string that lasts as long as the session.
func (s *session) text(text string) uintptr {
	address := s.allocate(len(text) + 1)
	copy(unsafe.Slice(at[byte](address), len(text)), text)
	return address
}

// borrow returns room that lasts until the next call.
func (s *session) borrow(bytes int) []byte {
	if bytes > s.scratchBytes {
		libc.Xfree(s.tls, s.scratch)
		s.scratchBytes = 2 * bytes
		s.scratch = libc.Xmalloc(s.tls, libc.Tsize_t(s.scratchBytes))
	}
	return unsafe.Slice(at[byte](s.scratch), bytes)
}

// goText copies text out of SQLite's memory.
func goText(address uintptr, bytes int32) string {
	if address == 0 {
		return ""
	}
	return string(unsafe.Slice(at[byte](address), bytes))
}
