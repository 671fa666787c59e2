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

// manyTeams is a coordinator on which each of a thousand teams holds a resource of its own.
type manyTeams struct{ manyRoutes }

func (manyTeams) Tree() tier.Tree                { return tier.Tree{Kind: tier.Coordinator} }
func (manyTeams) Tallies() map[string]*row.Tally { return nil }
func (manyTeams) Queue() []task.Waiting          { return nil }
func (manyTeams) Services() []task.ServiceStatus { return nil }

func (manyTeams) Teams() (teams []task.Team) {
	for i := range 1000 {
		held := task.Resources{MilliCPU: 500, Named: map[string]int64{fmt.Sprint("r", i): 1}}
		teams = append(teams, task.Team{Name: fmt.Sprint("t", i), Running: held, Waiting: 1})
	}
	return teams
}

func TestTeamsAreBoundedAndNothingIsLost(t *testing.T) {
	m := New(Daemon{
		Name: "c", Kind: tier.Coordinator, Store: fullDisk{}, Leading: func() bool { return true },
		Read: func(_ context.Context, look func(row.Source)) error { look(manyTeams{}); return nil },
	})
	body := scrape(t, m, `tasktier_team_waiting_tasks{team="(other)"} 900`, `tasktier_team_held{resource="cpu",team="t0"} 0.5`,
		`tasktier_team_held{resource="(other)",team="(other)"} 900`)
	if n := strings.Count(body, "\ntasktier_team"); n > 8*maxTeams {
		t.Errorf("there are %d series", n)
	}
}
