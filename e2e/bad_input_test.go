package e2e

import (
	"io"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

type problem struct {
	Title, Detail, Field string
	Status               int
}

func TestBadInputNamesTheFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	f, coordinator, node := pair(t)
	const good = `{"command": ["true"]}`
	with := func(fields string) string { return `{"command": ["true"], ` + fields + `}` }
	stages := func(list string) string { return `{"stages": [` + list + `]}` }
	for _, c := range []struct {
		at            *harness.Daemon
		request, body string
		status        int
		field         string
	}{
		{coordinator, "POST /v1/tasks", `{"command": [`, 400, "command"},
		{coordinator, "POST /v1/tasks", ``, 400, ""},
		{coordinator, "POST /v1/tasks", with(`"colour": "red"`), 422, "colour"},
		{coordinator, "POST /v1/tasks", `{}`, 422, "command"},
		{coordinator, "POST /v1/tasks", `{"command": []}`, 422, "command"},
		{coordinator, "POST /v1/tasks", `{"command": ["echo", "a\u0000b"]}`, 422, "command[1]"},
		{coordinator, "POST /v1/tasks", with(`"id": "../x"`), 422, "id"},
		{coordinator, "POST /v1/tasks", with(`"resources": {"gpu": -1}`), 422, "resources.gpu"},
		{coordinator, "POST /v1/tasks", with(`"route": "scenic"`), 422, "route"},
		{coordinator, "POST /v1/tasks", with(`"dir": "` + strings.Repeat("x", task.MaxSpecBytes) + `"`), 422, "spec"},
		{coordinator, "POST /v1/tasks?wait=30", good, 422, "wait"},
		{coordinator, "POST /v1/tasks?wiat=30s", good, 422, "wiat"},
		{coordinator, "POST /v1/tasks?wait=1s&until=DONE", good, 422, "until"},
		{coordinator, "POST /v1/batch", `{}`, 422, "tasks"},
		{coordinator, "POST /v1/batch", `{"tasks": [` + good + `, {"command": [""]}]}`, 422, "tasks[1].command"},
		{coordinator, "POST /v1/batch", `{"tasks": [` + good + `,` + with(`"route": "scenic"`) + `]}`, 422, "tasks[1].route"},
		{coordinator, "POST /v1/batch", `{"tasks": [` + strings.Repeat(good+",", task.MaxBatchTasks) + good + `]}`, 422, "tasks"},
		{coordinator, "GET /v1/tasks?limit=-1", ``, 422, "limit"},
		{coordinator, "GET /v1/tasks?state=ASLEEP", ``, 422, "state"},
		{coordinator, "GET /v1/tasks?cursor=nonsense", ``, 422, "cursor"},
		{coordinator, "GET /v1/tasks/x/logs?stream=../token", ``, 422, "stream"},
		{coordinator, "GET /v1/tree?depth=1&depth=2", ``, 422, "depth"},
		{coordinator, "POST /v1/jobs", stages(`{"name": "a", "after": ["a"], "task": ` + good + `}`), 422, "stages[0].after"},
		{coordinator, "POST /v1/jobs", stages(`{"name": "a", "count": 10000001, "task": ` + good + `}`), 422, "stages[0].count"},
		{coordinator, "POST /v1/jobs", stages(`{"name": "a", "task": ` + with(`"route": "scenic"`) + `}`), 422, "stages[0].task.route"},
		{coordinator, "PUT /v1/services/web", `{"name": "api", "task": ` + good + `}`, 422, "name"},
		{coordinator, "POST /v1/drain", ``, 422, "path"},
		{coordinator, "POST /v1/drain?path=n9", ``, 404, "path"},
		{coordinator, "POST /v1/pool/grow", `{"nodes": 0}`, 422, "nodes"},
		{coordinator, "POST /v1/replicas", `{"url": "ftp://127.0.0.1"}`, 422, "url"},
		{coordinator, "PUT /v1/tasks", good, 405, ""},
		{node, "POST /v1/tasks", with(`"retries": 1`), 422, "retries"},
		{node, "POST /v1/tasks", with(`"route": "default"`), 422, "route"},
		{node, "POST /v1/tasks", with(`"locks": [{"name": "a"}]`), 422, "locks"},
		{node, "POST /v1/jobs", `{}`, 404, ""},
		{node, "GET /v1/attempts/..%2F..%2Fformat/logs", ``, 422, "id"},
		{node, "GET /v1/attempts/%2E%2E/logs", ``, 422, "id"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		reply := c.at.Do(method, path, c.body)
		p := harness.As[problem](reply)
		if reply.Status != c.status || p.Status != c.status || p.Field != c.field || p.Detail == "" || p.Title == "" ||
			reply.Header.Get("Content-Type") != "application/problem+json" {
			t.Errorf("%s %.80s: got %d %.300s, want %d about %q", c.request, c.body, reply.Status, reply.Body, c.status, c.field)
		}
	}

	// A body of unknown length, one byte over the limit.
	response, err := coordinator.Open(t.Context(), f.Token, "POST", "/v1/tasks", io.MultiReader(strings.NewReader(strings.Repeat(" ", 32<<20+1))))
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	equal(t, "the status for a huge body", response.StatusCode, 413)

	for _, d := range f.Daemons() {
		equal(t, "the tasks at "+d.Name, len(harness.Get[task.Page](d, "/v1/tasks").Tasks), 0)
	}
	equal(t, "the jobs", coordinator.Do("GET", "/v1/jobs", "").Body, `{"jobs":[]}`+"\n")
	equal(t, "the services", coordinator.Do("GET", "/v1/services", "").Body, `{"services":[]}`+"\n")
}
