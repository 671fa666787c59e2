package sql

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/task"
)

// maxLoadedBytes bounds the rows that one query holds, over all its tables.
var maxLoadedBytes = 256 << 20

// column is how one column is had from an R. It has one of text and number.
type column[R any] struct {
	engine.Column
	text   func(*R) string
	number func(*R) int64
	// made means that the text is not shared with the core, and so takes memory of its own.
	made bool
}

func text[R any, S ~string](name string, get func(*R) S) column[R] {
	return column[R]{Column: engine.Column{Name: name}, text: func(r *R) string { return string(get(r)) }}
}

func number[R any](name string, kind engine.Type, get func(*R) int64) column[R] {
	return column[R]{Column: engine.Column{Name: name, Type: kind}, number: get}
}

func integer[R any, N ~int | ~int64 | ~uint64](name string, get func(*R) N) column[R] {
	return number(name, engine.Integer, func(r *R) int64 { return int64(get(r)) })
}

// optional is an integer that is NULL unless known.
func optional[R any, N ~int | ~int64 | ~uint64](name string, get func(*R) (n N, known bool)) column[R] {
	return number(name, engine.Integer, func(r *R) int64 {
		if n, known := get(r); known {
			return int64(n)
		}
		return engine.Null
	})
}

func boolean[R any](name string, get func(*R) bool) column[R] {
	return integer(name, func(r *R) int {
		if get(r) {
			return 1
		}
		return 0
	})
}

func instant[R any](name string, get func(*R) time.Time) column[R] {
	return number(name, engine.Time, func(r *R) int64 {
		if t := get(r); !t.IsZero() {
			return t.UnixMilli()
		}
		return engine.Null
	})
}

// document is a column of JSON, which has empty in place of null.
func document[R, V any](name, empty string, get func(*R) V) column[R] {
	return column[R]{Column: engine.Column{Name: name}, made: true, text: func(r *R) string {
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(get(r)); err != nil || out.String() == "null\n" {
			return empty
		}
		return strings.TrimSuffix(out.String(), "\n")
	}}
}

// labels is document for labels. Queries often group by them, so it does without reflection.
func labels[R any](get func(*R) map[string]string) column[R] {
	return column[R]{Column: engine.Column{Name: "labels"}, made: true, text: func(r *R) string {
		all, names, out := get(r), make([]string, 0, 16), make([]byte, 0, 256)
		for name := range all {
			names = append(names, name)
		}
		slices.Sort(names)
		out = append(out, '{')
		for i, name := range names {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendQuoted(append(appendQuoted(out, name), ':'), all[name])
		}
		return string(append(out, '}'))
	}}
}

func appendQuoted(out []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			// Its one error is for invalid UTF-8, which it has replaced.
			quoted, _ := jsontext.AppendQuote(nil, text)
			return append(out, quoted...)
		}
	}
	return append(append(append(out, '"'), text...), '"')
}

// matcher returns a test of the scan's conditions. It leaves those on JSON to the engine.
func matcher[R any](columns []column[R], scan *engine.Scan) func(*R) bool {
	var narrowed []column[R]
	for _, c := range columns {
		if c.text != nil && !c.made && scan.Narrows(c.Name) {
			narrowed = append(narrowed, c)
		}
	}
	return func(r *R) bool {
		for i := range narrowed {
			if !scan.Admits(narrowed[i].Name, narrowed[i].text(r)) {
				return false
			}
		}
		return true
	}
}

// sink keeps the columns that a query reads, of the rows that it may want.
type sink[R any] struct {
	run     *run
	name    string
	columns []column[R]
	read    []int
	matches func(*R) bool
	frame   engine.Frame
}

// rowBytes is what the engine needs to order or index a row.
const rowBytes = 16

// add takes a row, unless the query already holds more than it may.
func (s *sink[R]) add(r *R) error {
	if !s.matches(r) {
		return nil
	}
	bytes := rowBytes
	for _, i := range s.read {
		c, vector := &s.columns[i], &s.frame.Vectors[i]
		if c.text == nil {
			vector.Numbers.Add(c.number(r))
			bytes += 8
			continue
		}
		value := c.text(r)
		vector.Texts.Add(value)
		if bytes += 16; c.made {
			bytes += len(value)
		}
	}
	s.frame.Rows++
	if s.run.bytes += bytes; s.run.bytes > maxLoadedBytes {
		return engine.Refusal(fmt.Sprintf("the rows of %s take more memory than the %s that a query may have; "+
			"filter on node, path, state or job_id, or read fewer columns", s.name, task.Size(maxLoadedBytes)))
	}
	return nil
}

// table joins columns to what yields their rows.
func table[R any](r *run, name string, columns []column[R], rows func(*run, context.Context, engine.Scan, func(*R) error) error) engine.Table {
	t := engine.Table{Name: name}
	for _, c := range columns {
		t.Columns = append(t.Columns, c.Column)
	}
	held := 0
	t.Load = func(ctx context.Context, scan engine.Scan) (*engine.Frame, error) {
		s := &sink[R]{run: r, name: name, columns: columns, matches: matcher(columns, &scan)}
		s.frame.Vectors = make([]engine.Vector, len(columns))
		for i, c := range columns {
			if scan.Reads(c.Name) {
				s.read = append(s.read, i)
			}
		}
		// A second load replaces the first.
		r.bytes -= held
		others := r.bytes
		err := rows(r, ctx, scan, s.add)
		held = r.bytes - others
		return &s.frame, err
	}
	return t
}
