package engine

import (
	"context"
	"math"
	"slices"
	"strings"
)

// Table is one that queries may read. It has at most 63 columns.
type Table struct {
	Name    string
	Columns []Column
	// Load returns at least the rows that the scan admits. The engine checks every condition again.
	// It is called at most twice for a query.
	Load func(context.Context, Scan) (*Frame, error)
}

// Column describes one column of a table.
type Column struct {
	Name string
	Type Type
}

// Type says how a column is held in a Frame, and how SQL sees it.
type Type int

// The types. All but Text are held as numbers.
const (
	Text Type = iota
	Integer
	// Thousandths is seen as a real number.
	Thousandths
	// Time is held as Unix milliseconds, and seen as RFC 3339 text in UTC.
	Time
)

// Null stands for NULL among numbers. Among texts, the empty string does.
const Null = math.MinInt64

// Scan is what a query needs of a table.
type Scan struct {
	// Columns names those that the query reads.
	Columns []string `json:"columns,omitempty"`
	// Equal has, for some Text columns, the only values that are wanted.
	Equal map[string][]string `json:"equal,omitempty"`
	// Prefix has, for some Text columns, how the wanted values begin, in ASCII of either case.
	Prefix map[string]string `json:"prefix,omitempty"`
}

// Reads reports whether the query reads any of these columns.
func (s *Scan) Reads(columns ...string) bool {
	return slices.ContainsFunc(columns, func(column string) bool { return slices.Contains(s.Columns, column) })
}

// Admits reports whether a row with this value in a column may be wanted.
func (s *Scan) Admits(column, value string) bool {
	if values, limited := s.Equal[column]; limited && !slices.Contains(values, value) {
		return false
	}
	return hasPrefixFold(value, s.Prefix[column])
}

// AdmitsPrefix reports whether a row whose value in a column begins so may be wanted.
func (s *Scan) AdmitsPrefix(column, prefix string) bool {
	values, limited := s.Equal[column]
	if limited && !slices.ContainsFunc(values, func(value string) bool { return strings.HasPrefix(value, prefix) }) {
		return false
	}
	return hasPrefixFold(prefix, s.Prefix[column]) || hasPrefixFold(s.Prefix[column], prefix)
}

// Narrows reports whether the scan has a condition on a column.
func (s *Scan) Narrows(column string) bool {
	_, limited := s.Equal[column]
	return limited || s.Prefix[column] != ""
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// Frame holds rows by column. Vectors is in the order of the table's columns, and those that the
// query does not read may be empty.
type Frame struct {
	Rows    int
	Vectors []Vector
}

// Vector is one column's values, in one of its two lists.
type Vector struct {
	Texts   List[string]
	Numbers List[int64]
}

const chunkLength = 1024

// List grows without copying, so that adding to it is never slow, however long it is.
type List[T any] struct {
	chunks []*[chunkLength]T
	length int
}

// Add appends a value.
func (l *List[T]) Add(value T) {
	if l.length%chunkLength == 0 {
		l.chunks = append(l.chunks, new([chunkLength]T))
	}
	l.chunks[len(l.chunks)-1][uint(l.length)%chunkLength] = value
	l.length++
}

// At returns a value.
func (l *List[T]) At(i int32) T { return l.chunks[uint32(i)/chunkLength][uint32(i)%chunkLength] }
