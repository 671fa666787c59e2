package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/turn"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/host/loop"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// stepper gives a real coordinator, which has no tiers and keeps no history, a turn for each call.
type stepper struct {
	core *coordinator.Core
	// deposed fails every commit. Watching is called when a call begins to wait.
	deposed  bool
	watching func()
	server   *Server
}

func newStepper(t *testing.T) *stepper {
	core, err := coordinator.New(tier.Boot{Now: time.Now(), Seed: "c"}, coordinator.Settings{Routes: routes.NewTable(nil, nil)})
	keys, keysErr := auth.NewKeyring(auth.Settings{Tokens: []string{"secret"}})
	if err := errors.Join(err, keysErr); err != nil {
		t.Fatal(err)
	}
	s := &stepper{core: core}
	s.server = NewCoordinator(Config{Kind: tier.Coordinator, Keys: keys, Fault: func() error { return nil }, Log: slog.New(slog.DiscardHandler)}, s)
	t.Cleanup(s.server.Close)
	_ = s.DoThen(t.Context(), nil, nil)
	return s
}

func (s *stepper) DoThen(_ context.Context, before, after func(*coordinator.Core)) error {
	_, _, err := turn.Take(s.core, time.Now(), []turn.Call[*coordinator.Core]{{Before: before, After: after}}, &turn.Host{
		Format: func() int { return 0 }, Committed: func() {}, Carry: func(tier.Effect) {},
		Commit: func([]tier.Record) error {
			if s.deposed {
				return loop.ErrUnknown
			}
			return nil
		},
	})
	return err
}

func (*stepper) Leading() bool                                  { return true }
func (s *stepper) WatchJob(id string) (<-chan struct{}, func()) { return s.WatchTask(id) }

func (s *stepper) WatchTask(string) (<-chan struct{}, func()) {
	s.watching()
	return nil, func() {}
}

func (s *stepper) call(method, path, body string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer secret")
	s.server.router.ServeHTTP(reply, request)
	return reply
}

func TestADeposedLeaderDoesNotSayNotFound(t *testing.T) {
	for _, request := range []string{"GET /v1/tasks/t", "DELETE /v1/tasks/t", "GET /v1/jobs/j", "DELETE /v1/jobs/j", "GET /v1/services/s"} {
		s := newStepper(t)
		method, path, _ := strings.Cut(request, " ")
		leading := s.call(method, path, "").Code
		s.deposed = true
		if deposed := s.call(method, path, "").Code; leading != http.StatusNotFound || deposed != http.StatusServiceUnavailable {
			t.Errorf("%s gives %d from a leader, and %d from one that was deposed", request, leading, deposed)
		}
	}
}

func TestATaskThatLeavesTheHistoryDuringAWaitIsShownAsItEnded(t *testing.T) {
	s := newStepper(t)
	s.watching = func() {
		_ = s.DoThen(t.Context(), func(c *coordinator.Core) {
			page, _ := c.List(task.Filter{})
			for _, status := range page.Tasks {
				_ = c.Terminate(tier.Caller{Admin: true}, status.ID, "")
			}
		}, nil)
	}
	reply := s.call(http.MethodPost, "/v1/batch?wait=1s", `{"tasks": [{"command": ["a"]}, {"command": ["b"]}]}`)
	var batch batchStatus
	if err := json.Unmarshal(reply.Body.Bytes(), &batch); err != nil || len(batch.Tasks) != 2 {
		t.Fatalf("%v: %s", err, reply.Body)
	}
	for _, status := range batch.Tasks {
		if _, err := s.core.Status(status.ID); status.Reason != task.ReasonTerminated || err == nil {
			t.Errorf("%s is shown as %s %s; reading it gives %v", status.ID, status.State, status.Reason, err)
		}
	}
}

func TestPartitionsAreCheckedAndKeptOneByOne(t *testing.T) {
	s := newStepper(t)
	job := func(id, stage string) string {
		return fmt.Sprintf(`{"id": %q, "stages": [{"name": "a", "task": {"command": ["x"]}}, {"name": "b", "task": {"command": ["x"]}, %s}]}`, id, stage)
	}
	for stage, field := range map[string]string{
		`"partitions": []`:                              "stages[1].partitions",
		`"partitions": {}`:                              "stages[1].partitions",
		`"partitions": [{}], "count": 1`:                "stages[1].count",
		`"partitions": [{}, null]`:                      "stages[1].partitions[1]",
		`"partitions": [{}, {"nod": "n"}]`:              "stages[1].partitions[1].nod",
		`"partitions": [{}, {}, {"inputs": [""]}]`:      "stages[1].partitions[2].inputs[0]",
		`"partitions": [{"env": {"A": null}}]`:          "stages[1].partitions[0].env.A",
		`"partitions": [{}, {"node": "n"}], "gang": {}`: "stages[1].partitions[1]",
	} {
		var p Problem
		if reply := s.call(http.MethodPost, "/v1/jobs", job("bad", stage)); json.Unmarshal(reply.Body.Bytes(), &p) != nil || !strings.HasPrefix(p.Field, field) {
			t.Errorf("%s gives %s", stage, reply.Body)
		}
	}
	for i, want := range []int{http.StatusCreated, http.StatusOK, http.StatusConflict} {
		stage := fmt.Sprintf(`"partitions": [{"args": ["first"]}, {}, {"args": ["<%d>"]}]`, i/2)
		if reply := s.call(http.MethodPost, "/v1/jobs", job("j", stage)); reply.Code != want {
			t.Errorf("submission %d gives %d: %s", i, reply.Code, reply.Body)
		}
	}
	for index, want := range []string{"x first", "x", "x <0>"} {
		if status, err := s.core.Status(fmt.Sprint("j.b.", index)); err != nil || strings.Join(status.Spec.Command, " ") != want {
			t.Errorf("task %d: %+v, %v", index, status.Spec, err)
		}
	}
}
