package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tasktier/tasktier/task"
)

var generous = Limits{Time: time.Minute, Rows: 100_000, Bytes: 8 << 20}

type item struct {
	id, node, state string
	size, milli     int64
}

var itemColumns = []Column{{"id", Text}, {"node", Text}, {"state", Text}, {"size", Integer}, {"cpu", Thousandths}}

func someItems(n int) []item {
	random := rand.New(rand.NewPCG(1, 2))
	nodes, states, sizes := []string{"n1", "N1", "n2", "n10", "5", "é", ""}, []string{"A", "B", "C"}, []int64{Null, -1, 0, 5, 7}
	items := make([]item, n)
	for i := range items {
		items[i] = item{fmt.Sprint("t", i), nodes[random.IntN(len(nodes))], states[random.IntN(3)], sizes[random.IntN(5)], random.Int64N(4) * 500}
	}
	return items
}

// itemTable gives no more than a scan asks for, and notes the scans.
func itemTable(items []item, scans *[]Scan) []Table {
	return []Table{{Name: "items", Columns: itemColumns, Load: func(_ context.Context, scan Scan) (*Frame, error) {
		if scans != nil {
			*scans = append(*scans, scan)
		}
		f := &Frame{Vectors: make([]Vector, len(itemColumns))}
		for _, it := range items {
			if !scan.Admits("id", it.id) || !scan.Admits("node", it.node) || !scan.Admits("state", it.state) {
				continue
			}
			f.Rows++
			for i, c := range itemColumns {
				if !scan.Reads(c.Name) {
					continue
				}
				if i < 3 {
					f.Vectors[i].Texts.Add([]string{it.id, it.node, it.state}[i])
				} else {
					f.Vectors[i].Numbers.Add([]int64{it.size, it.milli}[i-3])
				}
			}
		}
		return f, nil
	}}}
}

func ask(t *testing.T, query string) Result {
	t.Helper()
	result, err := Run(t.Context(), query, itemTable(someItems(10), nil), generous)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return result
}

// withPlain gives use a session in which the table plain is SQLite's own copy of items.
func withPlain(t testing.TB, tables []Table, use func(*session)) {
	t.Helper()
	seat := <-seats
	defer func() { seats <- seat }()
	err := withSession(t.Context(), seat, tables, func(s *session) error {
		create := "CREATE TABLE plain(id TEXT, node TEXT, state TEXT, size INTEGER, cpu REAL); INSERT INTO plain SELECT * FROM items"
		if _, err := s.conn.ExecContext(s.ctx, create); err != nil {
			return err
		}
		use(s)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// selectPlainly reads rows as any user of the driver would, with no sink.
func selectPlainly(s *session, query string) (Result, error) {
	rows, err := s.conn.QueryContext(s.ctx, query)
	if err != nil {
		return Result{}, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	result := Result{Columns: columns, Rows: [][]any{}}
	for err == nil && rows.Next() {
		row, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			into[i] = &row[i]
		}
		err = rows.Scan(into...)
		result.Rows = append(result.Rows, row)
	}
	return result, errors.Join(err, rows.Err())
}

// Narrowed loads, lookups and our own sort must never change an answer.
func TestAnswersAreThoseOfAPlainTable(t *testing.T) {
	conditions := []string{
		"1", "a.node = 'n1'", "a.node = 'n1' COLLATE NOCASE", "a.node COLLATE NOCASE IN ('n1')", "a.node = 5", "a.node IN (5, 'n2')",
		"a.node IN ('n1', NULL)", "a.node = ''", "a.node IS NULL", "a.node LIKE 'n1%'", "a.node GLOB 'n[12]'", "a.node LIKE 'n_'",
		"a.node NOT LIKE 'n%'", "a.node LIKE 'nn1' ESCAPE 'n'", "a.node LIKE 'é'", "a.node = 'n' || 1", "a.state IN ('A', 'C')", "a.state <> 'A'",
		"a.node = 'n2' OR a.state = 'B'", "a.size = 5", "a.size = '5'", "a.size = 2 + 3.0", "a.cpu = 0.5", "a.node = NULL",
		"a.node IN (SELECT node FROM T WHERE state = 'A' AND size = 7)", "(a.node, a.state) = ('n1', 'A')",
		"(a.node, a.state) IN (VALUES ('n1', 'A'), ('n2', 'B'))",
		"'n1' = a.node", "a.node IN ('n1', 'n' || 2)", "a.node = 'n1  ' COLLATE RTRIM", "a.node COLLATE NOCASE IN ('n1', 'N1')", "a.node IN ('n1', 'n10', 5.0)",
		"a.size IN (5, '5', 7.0)", "a.node LIKE a.node", "a.node IN ('n1', 'n2') AND a.state IN ('A', 'B')", "a.node = 'n1' AND a.node IN ('n1', 'n2')",
	}
	shapes := []string{
		"SELECT * FROM T a WHERE (%s) AND (%s) ORDER BY node DESC, size, id",
		"SELECT state, node, count(*), sum(cpu) FROM T a WHERE (%s) AND (%s) GROUP BY state, node",
		"SELECT size, count(*) FROM T a WHERE (%s) OR (%s) GROUP BY size ORDER BY size DESC NULLS FIRST",
		"SELECT DISTINCT node FROM T a WHERE (%s) AND (%s) ORDER BY node COLLATE NOCASE, node LIMIT 4 OFFSET 1",
		"SELECT count(*), count(b.id) FROM T a LEFT JOIN T b ON b.node = a.node AND b.state = 'A' WHERE (%s) AND (%s)",
		"SELECT count(*) FROM T a JOIN T b ON b.node = a.size OR (b.id = a.id AND b.state = 'B') WHERE (%s) AND (%s)",
		"SELECT count(*), count(a.id) FROM T a FULL JOIN T b ON b.size = a.size AND (%s) WHERE b.state = 'A' OR (%s)",
		"SELECT id, (SELECT count(*) FROM T b WHERE b.node IN (a.node, 'n2')) FROM T a WHERE (%s) AND (%s) ORDER BY id",
	}
	tables, random := itemTable(someItems(60), nil), rand.New(rand.NewPCG(3, 4))
	withPlain(t, tables, func(s *session) {
		for _, shape := range shapes {
			for _, condition := range conditions {
				for _, other := range []string{"1", conditions[random.IntN(len(conditions))]} {
					query := fmt.Sprintf(shape, condition, other)
					want, err := selectPlainly(s, strings.ReplaceAll(query, " T ", " plain "))
					got, failure := Run(t.Context(), strings.ReplaceAll(query, " T ", " items "), tables, generous)
					if err != nil || failure != nil || !reflect.DeepEqual(got.Rows, want.Rows) {
						t.Errorf("%s\n got %v %v\nwant %v %v", query, got.Rows, failure, want.Rows, err)
					}
				}
			}
		}
	})
}

func TestWhatATableIsAskedFor(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT 1":                   "[]",
		"SELECT count(*) FROM items": "[{[] map[] map[]}]",
		"SELECT count(*) FROM items WHERE node = 'n1' AND state = 'A'":              "[{[node state] map[node:[n1] state:[A]] map[]}]",
		"SELECT id FROM items WHERE state = 'A' OR state = 'B'":                     "[{[id state] map[state:[A B]] map[]}]",
		"SELECT id FROM items WHERE id IN ('t2', 'it''s')":                          "[{[id] map[id:[t2 it's]] map[]}]",
		"SELECT id FROM items WHERE 't2' = id":                                      "[{[id] map[id:[t2]] map[]}]",
		"SELECT size FROM items WHERE node LIKE 'n1%'":                              "[{[node size] map[] map[node:n1]}]",
		"SELECT count(*) FROM items a JOIN items b USING (node)":                    "[{[node] map[] map[]}]",
		"SELECT 1 FROM items WHERE id = 't1' UNION SELECT size FROM items":          "[{[id size] map[id:[t1]] map[]} {[id size] map[] map[]}]",
		"SELECT 1 FROM json_each('[1,2,3]') j CROSS JOIN items ON items.id = j.key": "[{[id] map[] map[]}]",
	} {
		var scans []Scan
		if _, err := Run(t.Context(), query, itemTable(someItems(10), &scans), generous); err != nil || fmt.Sprint(scans) != want {
			t.Errorf("%s: asked for %v, want %s: %v", query, scans, want, err)
		}
	}
}

func TestAJoinDoesNotCompareEveryPair(t *testing.T) {
	// Ten billion pairs would be far past the limit.
	for _, on := range []string{"a.id = b.id", "a.id = b.id COLLATE NOCASE", "a.id = b.id AND a.id <> 'none'"} {
		result, err := Run(t.Context(), "SELECT count(*) FROM items a JOIN items b ON "+on, itemTable(someItems(100_000), nil), generous)
		if err != nil || result.Rows[0][0] != int64(100_000) {
			t.Fatal(on, result, err)
		}
	}
}

func TestIndicesAndSortsAreBounded(t *testing.T) {
	defer func(was int) { maxDistinct = was }(maxDistinct)
	maxDistinct = 5
	for _, query := range []string{"SELECT count(*) FROM items a JOIN items b USING (id)", "SELECT id FROM items GROUP BY id"} {
		if _, err := Run(t.Context(), query, itemTable(someItems(10), nil), generous); !errors.Is(err, tooVaried()) {
			t.Errorf("%s gave %v", query, err)
		}
	}
}

func TestNamesAndValues(t *testing.T) {
	for query, want := range map[string]any{
		"SELECT count(*) FROM system.runtime.items;;":                                           int64(10),
		"SELECT count(*) FROM \"SYSTEM\" . [Runtime] /* it's */ . `items` -- ; no more":         int64(10),
		"SELECT min(system.runtime.items.id) FROM system.runtime.items":                         "t0",
		"WITH items AS (SELECT * FROM system.runtime.items LIMIT 2) SELECT count(*) FROM items": int64(2),
		"SELECT 'it''s system.runtime.items; ok'":                                               "it's system.runtime.items; ok",
		`SELECT '{"a":{"b":1.5}}' ->> '$.a.b'`:                                                  1.5,
		"SELECT count(*) FROM json_tree('[[1]]')":                                               int64(3),
		"SELECT 9223372036854775807":                                                            int64(9223372036854775807),
		"SELECT x'00ff'":                                                                        "00ff",
		"SELECT 1e999":                                                                          "Inf",
		"SELECT CAST(x'61ff' AS TEXT)":                                                          "a\uFFFD",
		"VALUES (NULL)":                                                                         nil,
	} {
		if got := ask(t, query).Rows[0][0]; got != want {
			t.Errorf("%s gave %#v, want %#v", query, got, want)
		}
	}
	want := []string{"(SELECT 1 FROM system.runtime.items)", "system.runtime.x"}
	if got := ask(t, `SELECT (SELECT 1 FROM system.runtime.items), 2 AS "system.runtime.x"`).Columns; !slices.Equal(got, want) {
		t.Errorf("the columns are %q", got)
	}
}

const forever = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "out.db")
	for query, want := range map[string]string{
		"DELETE FROM items": "read-only",
		"WITH x AS (SELECT 1) DELETE FROM system.runtime.items":     "read-only",
		"WITH x AS (SELECT 1) UPDATE sqlite_schema SET name = 1":    "read-only",
		"/* */ CREATE TEMP TABLE x(a)":                              "read-only",
		"ATTACH '" + file + "' AS x":                                "read-only",
		"VACUUM INTO '" + file + "'":                                "read-only",
		"PRAGMA hard_heap_limit = 1":                                "read-only",
		"SELECT * FROM pragma_database_list":                        "read-only",
		"SELECT count(*) FROM pragma_compile_options":               "read-only",
		"SELECT load_extension('" + file + "')":                     "read-only",
		"SELECT * FROM sqlite_dbpage":                               "no such table",
		"SELECT * FROM dbstat":                                      "no such table",
		"SELECT * FROM " + sinkName:                                 "no such table",
		"SELECT :name":                                              "parameter",
		"SELECT 1; DROP TABLE items":                                "more than one statement",
		" -- nothing":                                               "is empty",
		"SELECT 1\x00; SELECT 2":                                    "NUL",
		"SELEC 1":                                                   `near "SELEC"`,
		"SELECT 'open":                                              "unrecognized token",
		"SELECT ?":                                                  "parameter",
		"SELECT * FROM system.runtime.item":                         "no such table: system.runtime.item; system.runtime has items",
		`SELECT * FROM items WHERE "nod" = 'n1'`:                    "no such column",
		"SELECT json_extract(id, '$.a') FROM items":                 "malformed JSON",
		"SELECT " + strings.Repeat("(", 50_000) + "1":               "",
		"SELECT '" + strings.Repeat("x", maxQueryBytes) + "'":       "longer than 256KiB",
		"SELECT randomblob(1e9)":                                    "larger than 1MiB",
		forever + "SELECT i FROM n":                                 "more than 100000 rows",
		forever + "SELECT hex(zeroblob(1000)) FROM n":               "larger than 8MiB",
		forever + "SELECT zeroblob(500000) || i FROM n ORDER BY -i": "more memory than the 256MiB",
	} {
		_, err := Run(t.Context(), query, itemTable(someItems(10), nil), generous)
		if _, refused := errors.AsType[Refusal](err); !refused || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gave %v, want a refusal with %q", query, err, want)
		}
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("a query made %v", files)
	}
	ask(t, "SELECT * FROM items")
}

// The check of a statement's first word is only for its message.
func TestTheEngineItselfRefusesWhatIsNotARead(t *testing.T) {
	file := filepath.Join(t.TempDir(), "out.db")
	withPlain(t, itemTable(someItems(3), nil), func(s *session) {
		for _, query := range []string{"DELETE FROM plain", "ATTACH '" + file + "' AS x", "VACUUM INTO '" + file + "'", "PRAGMA temp_store = FILE", "BEGIN"} {
			if _, err := s.answer(statement{text: query}, generous); !errors.Is(err, readOnly) {
				t.Errorf("%s gave %v", query, err)
			}
		}
	})
}

func TestEndlessQueriesEndAndFreeTheirSeats(t *testing.T) {
	var group sync.WaitGroup
	for i := range 2 * maxQueries {
		// The second is endless only after its first row.
		query := forever + []string{"SELECT count(*) FROM n", "SELECT i FROM n WHERE i = 1"}[i%2]
		group.Go(func() {
			_, err := Run(t.Context(), query, nil, Limits{Time: 300 * time.Millisecond, Rows: 1, Bytes: 100})
			if !errors.Is(err, task.ErrOverloaded) && !strings.Contains(fmt.Sprint(err), "past its limit of 300ms") {
				t.Errorf("got %v", err)
			}
		})
	}
	group.Wait()
	var held []int
	for range maxQueries {
		held = append(held, <-seats)
	}
	if _, err := Run(t.Context(), "SELECT 1", nil, Limits{Time: time.Millisecond}); !errors.Is(err, task.ErrOverloaded) {
		t.Errorf("with no seat free, got %v", err)
	}
	for _, seat := range held {
		seats <- seat
	}
}

func TestATablesErrorIsTheQuerys(t *testing.T) {
	broken := errors.New("no leader")
	tables := []Table{{Name: "items", Columns: itemColumns, Load: func(context.Context, Scan) (*Frame, error) { return nil, broken }}}
	if _, err := Run(t.Context(), "SELECT count(*) FROM items", tables, generous); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
}
