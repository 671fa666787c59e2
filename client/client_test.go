package client

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tasktier/tasktier/task"
)

// serve answers the nth request with the nth step, and any more with the last.
func serve(t *testing.T, steps ...http.HandlerFunc) string {
	t.Helper()
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		steps[min(int(calls.Add(1)), len(steps))-1](w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func reply(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}
}

// cutAfter breaks the connection once it has sent body.
func cutAfter(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, body)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
}

func connect(t *testing.T, config Config) *Client {
	t.Helper()
	c, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestALostReplyIsSentAgainWithTheSameID(t *testing.T) {
	var mu sync.Mutex
	var ids []string
	noting := func(next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			var spec task.Spec
			if err := json.NewDecoder(r.Body).Decode(&spec); err != nil {
				t.Error(err)
			}
			mu.Lock()
			ids = append(ids, spec.ID)
			mu.Unlock()
			next(w, r)
		}
	}
	c := connect(t, Config{URLs: []string{
		serve(t, noting(cutAfter(`{"id":`))),
		serve(t, noting(reply(503, `{"detail":"no leader"}`))),
		serve(t, noting(reply(200, `{"state":"PENDING","a_new_field":1}`))),
	}})
	status, err := c.Submit(t.Context(), task.Spec{Command: []string{"true"}})
	if err != nil || status.ID == "" || fmt.Sprint(ids) != fmt.Sprint([]string{status.ID, status.ID, status.ID}) {
		t.Fatalf("got %+v, %v after sending %q", status, err, ids)
	}
	if _, err := c.Submit(t.Context(), task.Spec{Command: []string{"true"}}); err != nil || len(ids) != 4 || ids[3] == ids[0] {
		t.Errorf("the next task should go straight to the replica that answered, with a new id: %v, %q", err, ids)
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRetryAfterIsHonouredUntilPatienceRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at []time.Duration
		began := time.Now()
		c := connect(t, Config{URLs: []string{"http://127.0.0.1:1"}, Patience: 10 * time.Second, Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
			at = append(at, time.Since(began))
			return &http.Response{StatusCode: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"4"}}, Body: http.NoBody, Request: r}, nil
		})})
		status, err := c.Submit(t.Context(), task.Spec{Command: []string{"true"}})
		if !errors.Is(err, ErrUnavailable) || status.ID == "" || fmt.Sprint(at) != "[0s 4s 8s]" {
			t.Errorf("got id %q and %v after tries at %v", status.ID, err, at)
		}
	})
}

func TestAHungReplicaIsLeftForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connect(t, Config{URLs: []string{"http://127.0.0.1:1", "http://127.0.0.1:2"}, Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.Port() == "1" {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"name":"second"}`))}, nil
		})})
		if identity, err := c.Identity(t.Context()); err != nil || identity.Name != "second" {
			t.Errorf("got %+v, %v", identity, err)
		}
	})
}

func TestProblemsMatchTheErrorsOfPackageTask(t *testing.T) {
	for code, want := range map[int]error{401: task.ErrForbidden, 403: task.ErrForbidden, 404: task.ErrNotFound, 409: task.ErrConflict, 429: task.ErrOverloaded} {
		c := connect(t, Config{URLs: []string{serve(t, reply(code, `{"detail":"route: no","field":"route"}`), reply(200, "{}"))}})
		_, err := c.Task(t.Context(), "a")
		fault, _ := errors.AsType[*task.FieldError](err)
		if !errors.Is(err, want) || fault == nil || *fault != (task.FieldError{Field: "route", Message: "no"}) {
			t.Errorf("%d gave %v, with the field %v", code, err, fault)
		}
	}
}

func TestARemovalThatWasRepeatedSucceeds(t *testing.T) {
	c := connect(t, Config{URLs: []string{serve(t, cutAfter("{"), reply(404, `{"detail":"gone"}`))}})
	if err := c.DeleteService(t.Context(), "web"); err != nil {
		t.Errorf("after a lost reply: %v", err)
	}
	if err := c.DeleteService(t.Context(), "web"); !errors.Is(err, task.ErrNotFound) {
		t.Errorf("at the first try: %v", err)
	}
}

func TestLogsResumeAtTheRightByteOfTheSameAttempt(t *testing.T) {
	ofAttempt2 := func(next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if got := r.URL.Query().Get("attempt"); got != "2" {
				t.Errorf("asked for attempt %q", got)
			}
			next(w, r)
		}
	}
	c := connect(t, Config{URLs: []string{serve(t,
		reply(200, `{"state":"PENDING"}`), reply(200, `{"state":"RUNNING","attempts":[{"number":1},{"number":2}]}`),
		ofAttempt2(cutAfter("one tw")), ofAttempt2(cutAfter("one")), ofAttempt2(reply(502, "")), ofAttempt2(reply(200, "one two three")),
	)}})
	var out strings.Builder
	if err := c.Logs(t.Context(), "a", LogOptions{Follow: true}, &out); err != nil || out.String() != "one two three" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestLogsThatWereCutMeanwhileAreNotSpliced(t *testing.T) {
	c := connect(t, Config{URLs: []string{serve(t, cutAfter("one tw"), reply(200, "[cut] three four"))}})
	var out strings.Builder
	if err := c.Logs(t.Context(), "a", LogOptions{Attempt: 1}, &out); !errors.Is(err, errLogMoved) || out.String() != "one tw" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestAnIDCannotNameAnotherRoute(t *testing.T) {
	for id, want := range map[string]string{"a/../b?c": "/v1/tasks/a%2F..%2Fb%3Fc", "..": "/v1/tasks/%20..", "": "/v1/tasks/%20"} {
		if got := path("tasks", id); got != want {
			t.Errorf("%q gave %s", id, got)
		}
	}
}

func TestCAFileIsTrustedAndAStrangerIsNotRetried(t *testing.T) {
	server := httptest.NewUnstartedServer(reply(200, `{"name":"secure"}`))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if _, err := connect(t, Config{URLs: []string{server.URL}}).Identity(ctx); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with no CA file: %v", err)
	}
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	if identity, err := connect(t, Config{URLs: []string{server.URL}, CAFile: file}).Identity(ctx); err != nil || identity.Name != "secure" {
		t.Errorf("with the CA file: %+v, %v", identity, err)
	}
}
