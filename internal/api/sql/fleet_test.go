package sql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// member is a tier master in a tree that has no sockets. Requests and parts still pass as JSON.
type member struct {
	name     string
	children []*member
	// rows is newest first.
	rows   []row.Task
	silent bool
	// log, which the tree shares, has who was asked and who measured.
	log *[]string
}

func (m *member) Rows(_ row.Cursor, _ row.Wants, visit row.Visit) row.Cursor {
	for _, r := range m.rows {
		visit(&r)
	}
	return row.Cursor{Done: true}
}

func (m *member) describe() tier.Tree {
	if m.children == nil {
		return tier.Tree{Name: m.name, Kind: tier.Node, State: tier.Active}
	}
	return tier.Tree{Name: m.name, Kind: tier.Branch, State: tier.Active}
}

func (m *member) Family() (self tier.Tree, children []api.Child, err error) {
	for _, child := range m.children {
		children = append(children, api.Child{Tree: child.describe()})
	}
	return m.describe(), children, nil
}

func (m *member) daemon() Daemon {
	d := Daemon{Read: func(_ context.Context, look func(row.Source)) error { look(m); return nil }}
	if m.children == nil {
		d.Usage = func(context.Context) map[string]runner.Usage {
			*m.log = append(*m.log, "measure")
			return map[string]runner.Usage{"a-" + m.name: {RSSBytes: 7}}
		}
	}
	return d
}

func overTheWire[T any](value *T) *T {
	data, err := json.Marshal(value)
	out := new(T)
	if err = errors.Join(err, json.Unmarshal(data, out)); err != nil {
		panic(err)
	}
	return out
}

func (m *member) ask(children []api.Child, q *request) (answers []api.Answer[*part]) {
	for _, asked := range children {
		child := m.children[slices.IndexFunc(m.children, func(c *member) bool { return c.name == asked.Name })]
		child.log, *m.log = m.log, append(*m.log, child.name)
		answer := api.Answer[*part]{Child: asked, Err: errors.New("no answer in time")}
		if !child.silent {
			reply, err := child.daemon().part(context.Background(), child, overTheWire(q))
			if answer.Reply, answer.Err = overTheWire(reply), nil; err != nil {
				answer.Err = &api.Problem{Status: 422, Field: "query", Detail: aboutQuery(err).Error()}
			}
		}
		answers = append(answers, answer)
	}
	return answers
}

func attempt(id string, number int, state task.State, path string) row.Task {
	node := path[strings.LastIndex(path, "/")+1:]
	return row.Task{
		ID: id, Attempt: "a-" + node, Number: number, Owner: "c", Route: "default", SubmittedAt: time.Unix(int64(number), 0),
		Run: task.Run{State: state, Path: path, Node: node},
	}
}

// smallTree has prod/a/{n1,n2} and prod/b/n3, and a running task that was given to each node.
func smallTree() (prod, a, b *member) {
	node := func(name string) *member {
		return &member{name: name, rows: []row.Task{attempt("t-"+name, 1, task.Running, name)}}
	}
	a, b = &member{name: "a", children: []*member{node("n1"), node("n2")}}, &member{name: "b", children: []*member{node("n3")}}
	return &member{name: "prod", children: []*member{a, b}}, a, b
}

func (m *member) query(t *testing.T, query string) (rows, asked string, warnings []string) {
	t.Helper()
	m.log = new([]string)
	table, err := m.daemon().answer(t.Context(), m, query)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return fmt.Sprint(table.Rows), strings.Join(*m.log, " "), table.Warnings
}

func TestOnlyWhatAQueryNeedsIsAskedFor(t *testing.T) {
	prod, _, _ := smallTree()
	for _, c := range []struct{ query, rows, asked string }{
		{"SELECT count(*) FROM tasks", "[[3]]", "a n1 n2 b n3"},
		{"SELECT sum(rss_bytes) FROM tasks", "[[21]]", "a n1 measure n2 measure b n3 measure"},
		{"SELECT sum(rss_bytes) FROM tasks WHERE node = 'n2'", "[[7]]", "a n2 measure b"},
		{"SELECT task_id FROM tasks WHERE node IN ('n1', 'n3')", "[[t-n1] [t-n3]]", "a n1 b n3"},
		{"SELECT task_id FROM tasks WHERE path = 'prod/a/n2'", "[[t-n2]]", "a n2"},
		{"SELECT task_id FROM tasks WHERE path LIKE 'PROD/B/%'", "[[t-n3]]", "b n3"},
		{"SELECT count(*) FROM attempts WHERE path GLOB 'prod/a*'", "[[2]]", "a n1 n2"},
		{"SELECT count(cpu_time_ms) FROM tasks WHERE state = 'FAIL'", "[[0]]", "a n1 n2 b n3"},
		{"SELECT count(*) FROM nodes", "[[3]]", "a b"},
		{"SELECT count(load) FROM nodes WHERE node = 'n3'", "[[1]]", "a b n3"},
		{"SELECT name FROM tiers WHERE path = 'prod/b'", "[[b]]", "b"},
		{"SELECT count(*) FROM nodes n CROSS JOIN tasks t ON t.node = n.node", "[[3]]", "a b a n1 n2 b n3"},
	} {
		if rows, asked, _ := prod.query(t, c.query); rows != c.rows || asked != c.asked {
			t.Errorf("%s gave %s and asked %q; want %s and %q", c.query, rows, asked, c.rows, c.asked)
		}
	}
}

func TestASilentTierIsNamedAndWaitedForOnce(t *testing.T) {
	prod, a, _ := smallTree()
	a.children[1].silent = true
	rows, asked, warnings := prod.query(t, "SELECT (SELECT count(*) FROM tasks), (SELECT group_concat(state) FROM nodes WHERE labels = '{}')")
	if rows != "[[2 active,unreachable,active]]" || strings.Count(asked, "n2") != 1 || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "prod/a/n2 ") {
		t.Fatal(rows, asked, warnings)
	}
}

func TestATaskThatMovedBetweenTiersIsOneRow(t *testing.T) {
	prod, a, b := smallTree()
	through := attempt("through", 1, task.Running, "a/n1")
	through.Inherited = true
	prod.rows = []row.Task{attempt("through", 1, task.Running, "prod/a/n1"), attempt("moved", 1, task.Fail, "prod/a/n1")}
	a.rows = []row.Task{through, attempt("twins", 2, task.Fail, "a/n2"), attempt("twins", 1, task.Success, "a/n1"), attempt("moved", 2, task.Fail, "a/n1")}
	b.rows = []row.Task{attempt("moved", 3, task.Running, "b/n3")}
	for query, want := range map[string]string{
		"SELECT task_id, state, node, attempts FROM tasks WHERE task_id NOT LIKE 't-%' ORDER BY 1": "[[moved RUNNING n3 3] [through RUNNING n1 1] [twins SUCCESS n1 2]]",
		"SELECT count(*) FROM tasks WHERE state = 'FAIL'":                                          "[[0]]",
		"SELECT count(*) FROM attempts WHERE state = 'FAIL'":                                       "[[3]]",
	} {
		if rows, _, _ := prod.query(t, query); rows != want {
			t.Errorf("%s gave %s, want %s", query, rows, want)
		}
	}
}

func TestLabelsComeBackAsTheyWere(t *testing.T) {
	prod, a, _ := smallTree()
	const odd = "a\"b\\c\n<é>'"
	a.children[0].rows[0].Labels = map[string]string{"z": "plain", odd: odd}
	if rows, _, _ := prod.query(t, "SELECT key, value FROM tasks, json_each(labels)"); rows != fmt.Sprint([][]string{{odd, odd}, {"z", "plain"}}) {
		t.Fatal(rows)
	}
}

func TestACycleEnds(t *testing.T) {
	prod, a, _ := smallTree()
	a.children = append(a.children, a)
	if _, _, warnings := prod.query(t, "SELECT * FROM nodes"); len(warnings) == 0 || !strings.Contains(warnings[0], "cycle") {
		t.Fatal(warnings)
	}
}

func TestPastALimitThereIsAnErrorAndNoShortAnswer(t *testing.T) {
	for want, limit := range map[string]*int{"more than 1 attempts": &maxGathered, "take more memory": &maxLoadedBytes} {
		was := *limit
		*limit = 1
		prod, _, _ := smallTree()
		prod.log = new([]string)
		_, err := prod.daemon().answer(t.Context(), prod, "SELECT count(*) FROM tasks")
		*limit = was
		if bad, ok := errors.AsType[*task.FieldError](err); !ok || !strings.Contains(bad.Message, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheManualNamesEveryColumn(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/sql.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range new(run).tables() {
		section := regexp.MustCompile("(?s)\n### [^\n]*`" + table.Name + "`.*?\n##").Find(manual)
		for _, c := range table.Columns {
			if !strings.Contains(string(section), "`"+c.Name+"`") {
				t.Errorf("docs/sql.md does not describe %s.%s", table.Name, c.Name)
			}
		}
	}
}

func TestTheManualsExamplesRun(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/sql.md")
	must(t, err)
	prod, _, _ := smallTree()
	for example := range strings.SplitSeq(regexp.MustCompile("(?s)```sql\n(.*?);\n```").FindStringSubmatch(string(manual))[1], ";") {
		prod.query(t, example)
	}
}
