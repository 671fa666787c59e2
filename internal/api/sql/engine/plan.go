package engine

import (
	"slices"
	"strings"

	"modernc.org/sqlite/vtab"
)

// maxListed bounds the values of an IN list that is passed on to a table.
const maxListed = 256

// plan is one way to go through a table. SQLite asks for several, and picks one by its cost.
type plan struct {
	// terms describes the arguments that SQLite will pass, in order.
	terms []term
	order []vtab.OrderBy
}

// term is a column's equality with a value, or its match of a LIKE or GLOB pattern.
type term struct {
	column  int
	pattern bool
}

func (t *source) BestIndex(info *vtab.IndexInfo) error {
	t.used |= info.ColUsed
	p, rows, joined := &plan{}, 100_000.0, false
	for i, c := range info.Constraints {
		if !c.Usable || c.Column < 0 {
			continue
		}
		column, equal := t.Columns[c.Column], c.Op == vtab.OpEQ
		constant := equal && t.session.statement.beside[column.Name] != nil
		switch {
		case column.Type == Text && (constant || c.Op == vtab.OpLIKE || c.Op == vtab.OpGLOB):
			// Over a half, or SQLite would answer an OR with a scan for each side.
			rows *= 0.6
		case equal && (column.Type == Text || column.Type == Integer):
			rows, joined = rows/10_000, true
		default:
			continue
		}
		info.Constraints[i].ArgIndex = len(p.terms)
		p.terms = append(p.terms, term{c.Column, !equal})
	}
	if !joined && !slices.ContainsFunc(info.OrderBy, func(by vtab.OrderBy) bool { return by.Column < 0 }) {
		p.order, info.OrderByConsumed = info.OrderBy, len(info.OrderBy) > 0
	}
	info.IdxNum, info.EstimatedCost, info.EstimatedRows = int64(len(t.plans)), rows+1, int64(rows)+1
	t.plans = append(t.plans, p)
	return nil
}

// scanOf guesses, from a plan's first arguments, what all of them will need loaded. SQLite passes an IN
// list one value at a time, just as it does a join's keys, so only the query's text tells them apart.
// A value that is not text narrows nothing, since SQLite may convert either side before it compares.
func (t *source) scanOf(p *plan, arguments []vtab.Value) Scan {
	scan, written := Scan{Equal: map[string][]string{}, Prefix: map[string]string{}}, &t.session.statement
	for i, term := range p.terms {
		name := t.Columns[term.column].Name
		value, isText := arguments[i].(string)
		switch listed := written.beside[name]; {
		case !isText || t.Columns[term.column].Type != Text || !written.literals[value]:
		case term.pattern:
			scan.Prefix[name] = strings.Clone(literalStart(value))
		case written.collates:
		case !slices.Contains(listed, value):
			scan.Equal[name] = []string{strings.Clone(value)}
		case len(listed) <= maxListed:
			scan.Equal[name] = listed
		}
	}
	return scan
}

// covers reports whether a scan admits every row that a plan's arguments do.
func (t *source) covers(scan *Scan, p *plan, arguments []vtab.Value) bool {
	implied := func(column string, pattern bool, by func(string) bool) bool {
		for i, term := range p.terms {
			if value, isText := arguments[i].(string); isText && term.pattern == pattern && t.Columns[term.column].Name == column && by(value) {
				return true
			}
		}
		return false
	}
	for column, values := range scan.Equal {
		if !implied(column, false, func(value string) bool { return slices.Contains(values, value) }) {
			return false
		}
	}
	for column, prefix := range scan.Prefix {
		if prefix != "" && !implied(column, true, func(pattern string) bool { return strings.HasPrefix(pattern, prefix) }) {
			return false
		}
	}
	return true
}

// literalStart returns the ASCII that begins whatever a LIKE or GLOB pattern matches.
func literalStart(pattern string) string {
	if i := strings.IndexFunc(pattern, func(c rune) bool { return c == 0 || c >= 0x80 || strings.ContainsRune("%_*?[", c) }); i >= 0 {
		return pattern[:i]
	}
	return pattern
}
