package engine

import (
	"strings"
	"unsafe"

	"modernc.org/libc"
	sqlite "modernc.org/sqlite/lib"
)

// maxListed bounds the values of an IN list that is passed on to a table.
const maxListed = 256

// plan is one way to go through a table. SQLite asks for several, and picks one by its cost.
type plan struct {
	// terms describes the arguments that SQLite will pass, in order.
	terms []term
	order []orderTerm
}

type term struct {
	column int
	use    use
}

// use is what a condition is good for.
type use int

const (
	useless use = iota
	// constant, list and pattern narrow what is loaded.
	constant
	list
	pattern
	// lookup has a new value for each row of an outer loop, as in a join.
	lookup
)

type orderTerm struct {
	column     int
	descending bool
}

func bestIndex(_ *libc.TLS, handle, address uintptr) int32 {
	s, table := sourceOf(handle)
	info := at[sqlite.Tsqlite3_index_info](address)
	table.used |= info.FcolUsed
	constraints := unsafe.Slice(at[sqlite.Tsqlite3_index_constraint](info.FaConstraint), info.FnConstraint)
	usages := unsafe.Slice(at[sqlite.Tsqlite3_index_constraint_usage](info.FaConstraintUsage), info.FnConstraint)
	p, rows, joined := &plan{}, 100_000.0, false
	for i, c := range constraints {
		if c.Fusable == 0 || c.FiColumn < 0 {
			continue
		}
		switch u := s.useOf(address, int32(i), c.Fop, table.Columns[c.FiColumn].Type); u {
		case useless:
			continue
		case lookup:
			rows, joined = rows/10_000, true
			p.terms = append(p.terms, term{int(c.FiColumn), u})
		default:
			// Over a half, or SQLite would answer an OR with a scan for each side.
			rows *= 0.6
			p.terms = append(p.terms, term{int(c.FiColumn), u})
		}
		usages[i].FargvIndex = int32(len(p.terms))
	}
	if !joined {
		p.order = orderOf(info)
		info.ForderByConsumed = libc.Bool32(p.order != nil)
	}
	info.FidxNum, info.FestimatedCost, info.FestimatedRows = int32(len(s.plans)), rows+1, int64(rows)+1
	s.plans = append(s.plans, p)
	return sqlite.SQLITE_OK
}

func (s *session) useOf(info uintptr, i int32, operator uint8, kind Type) use {
	fixed := sqlite.Xsqlite3_vtab_rhs_value(s.tls, info, i, s.out) == sqlite.SQLITE_OK
	switch operator {
	case sqlite.SQLITE_INDEX_CONSTRAINT_LIKE, sqlite.SQLITE_INDEX_CONSTRAINT_GLOB:
		if fixed && kind == Text {
			return pattern
		}
	case sqlite.SQLITE_INDEX_CONSTRAINT_EQ:
		switch listed := sqlite.Xsqlite3_vtab_in(s.tls, info, i, -1) != 0; {
		case !strings.EqualFold(libc.GoString(sqlite.Xsqlite3_vtab_collation(s.tls, info, i)), "BINARY"):
		case listed && kind == Text:
			sqlite.Xsqlite3_vtab_in(s.tls, info, i, 1)
			return list
		case fixed && kind == Text:
			return constant
		case !fixed && !listed && (kind == Text || kind == Integer):
			return lookup
		}
	}
	return useless
}

// orderOf returns the order that SQLite would like for a GROUP BY, DISTINCT or ORDER BY, or nil.
func orderOf(info *sqlite.Tsqlite3_index_info) (order []orderTerm) {
	for _, by := range unsafe.Slice(at[sqlite.Tsqlite3_index_orderby](info.FaOrderBy), info.FnOrderBy) {
		if by.FiColumn < 0 {
			return nil
		}
		order = append(order, orderTerm{int(by.FiColumn), by.Fdesc != 0})
	}
	return order
}

// scanOf returns what a plan needs loaded. A value that is not text narrows nothing, since SQLite
// may convert either side before it compares.
func (s *session) scanOf(table *source, p *plan, arguments []uintptr) Scan {
	var scan Scan
	equal := func(column string, values ...string) {
		if scan.Equal == nil {
			scan.Equal = map[string][]string{}
		}
		scan.Equal[column] = values
	}
	for i, t := range p.terms {
		switch name := table.Columns[t.column].Name; t.use {
		case constant:
			if value, isText := s.textOf(arguments[i]); isText {
				equal(name, value)
			}
		case list:
			if values, areText := s.listOf(arguments[i]); areText {
				equal(name, values...)
			}
		case pattern:
			value, _ := s.textOf(arguments[i])
			if scan.Prefix == nil {
				scan.Prefix = map[string]string{}
			}
			scan.Prefix[name] = literalStart(value)
		}
	}
	return scan
}

// literalStart returns the ASCII that begins whatever a LIKE or GLOB pattern matches.
func literalStart(pattern string) string {
	if i := strings.IndexFunc(pattern, func(c rune) bool { return c == 0 || c >= 0x80 || strings.ContainsRune("%_*?[", c) }); i >= 0 {
		return pattern[:i]
	}
	return pattern
}

func (s *session) textOf(value uintptr) (text string, isText bool) {
	if sqlite.Xsqlite3_value_type(s.tls, value) != sqlite.SQLITE_TEXT {
		return "", false
	}
	return goText(sqlite.Xsqlite3_value_text(s.tls, value), sqlite.Xsqlite3_value_bytes(s.tls, value)), true
}

func (s *session) listOf(list uintptr) (values []string, areText bool) {
	code := sqlite.Xsqlite3_vtab_in_first(s.tls, list, s.out)
	for ; code == sqlite.SQLITE_OK; code = sqlite.Xsqlite3_vtab_in_next(s.tls, list, s.out) {
		value, isText := s.textOf(*at[uintptr](s.out))
		if !isText || len(values) == maxListed {
			return nil, false
		}
		values = append(values, value)
	}
	return values, code == sqlite.SQLITE_DONE && len(values) > 0
}
