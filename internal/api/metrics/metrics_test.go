package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

type fullDisk struct{}

func (fullDisk) Stats() store.Stats { return store.Stats{Term: 7} }
func (fullDisk) Fault() error       { return errors.New("no room") }

// manyRoutes is a branch that has an attempt on each of a thousand routes.
type manyRoutes struct{}

func (manyRoutes) Tree() tier.Tree { return tier.Tree{Kind: tier.Branch} }

func (manyRoutes) Rows(_ row.Cursor, _ row.Wants, visit row.Visit) row.Cursor {
	for i := range 1000 {
		visit(&row.Task{Route: fmt.Sprint("r\"\xff\n", i), Run: task.Run{State: task.Running}})
	}
	return row.Cursor{Done: true}
}

func branch(leading bool, stuck error) *Metrics {
	return New(Daemon{
		Name: "b", Kind: tier.Branch, Store: fullDisk{}, Leading: func() bool { return leading },
		Read: func(_ context.Context, look func(row.Source)) error {
			if stuck == nil {
				look(manyRoutes{})
			}
			return stuck
		},
	})
}

func scrape(t *testing.T, m *Metrics, lines ...string) string {
	t.Helper()
	w := httptest.NewRecorder()
	m.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range lines {
		if !strings.Contains(w.Body.String(), "\n"+line+"\n") {
			t.Fatalf("no line %s in %d %.3000s", line, w.Code, w.Body)
		}
	}
	return w.Body.String()
}

func TestLabelsAreBoundedAndNothingIsLost(t *testing.T) {
	m := branch(true, nil)
	for i := range 1000 {
		m.Count(tier.Events{{Kind: tier.Refused, Reason: task.Reason(fmt.Sprint("new", i))}})
	}
	body := scrape(t, m,
		fmt.Sprintf(`tasktier_attempts{route="(other)",state="RUNNING"} %d`, 1000-maxRoutes),
		fmt.Sprintf(`tasktier_attempt_refusals_total{reason="(other)",route=""} %d`, 1000-(maxReasons-len(failures)-2)))
	if n := strings.Count(body, "\ntasktier_"); n > 400 {
		t.Errorf("there are %d series", n)
	}
}

func TestAFollowerOrAStuckLoopStillShowsItsStore(t *testing.T) {
	for line, m := range map[string]*Metrics{
		`tasktier_leader{kind="branch",name="b"} 0`: branch(false, nil),
		"tasktier_loop_responsive 0":                branch(true, context.DeadlineExceeded),
	} {
		if body := scrape(t, m, line, "tasktier_raft_term 7", "tasktier_store_writable 0"); strings.Contains(body, "tasktier_nodes") {
			t.Errorf("with %s, the core's gauges are shown", line)
		}
	}
}
