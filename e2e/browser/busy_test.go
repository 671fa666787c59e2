//go:build browser

package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// busyTree starts two zones and a pool, and gives them work of every kind, in every state.
func busyTree(t *testing.T) *harness.Daemon {
	fleet := harness.New(t)
	tree := fleet.Tree(2, 3)
	for i, node := range tree.Nodes {
		node.Set("node.cpu=8", "node.memory=32GiB", "tier.labels.disk="+[]string{"ssd", "hdd"}[i%2])
	}
	tree.Zones[1].Set("pool.provider=process", "pool.min=1", "pool.max=4", "pool.node.cpu=4", "pool.node.memory=16GiB")
	c := tree.Coordinator
	c.Set("routes.realtime.tiers=main", "routes.realtime.priority=75", "routes.realtime.preemptible=false",
		"routes.realtime.when_full=preempt,grow", "routes.realtime.match.datasource=clicks", "routes.batch.tiers=main")
	fleet.Start()
	c.AwaitNodes(len(tree.Nodes) + 1)

	post := func(path, body string) { c.Do(http.MethodPost, "/v1/"+path, body).Want(http.StatusCreated) }
	c.Do(http.MethodPost, "/v1/drain?path=prod/az-a/n3", "").Want(http.StatusNoContent)
	post("jobs?wait=1m", `{"id": "nightly-etl", "stages": [
		{"name": "scan", "count": 12, "task": {"command": ["sh", "-c", "sleep 0.$((TASK_INDEX % 5 + 3))"], "resources": {"cpu": 2}}},
		{"name": "clean", "count": 40, "after": ["scan"], "task": {"command": ["sh", "-c", "sleep 0.$((TASK_INDEX % 7 + 2))"], "resources": {"cpu": 2}}},
		{"name": "sample", "count": 8, "after": ["scan"], "task": {"command": ["sh", "-c", "sleep 0.6; [ $TASK_INDEX != 5 ]"], "resources": {"cpu": 2}}},
		{"name": "load", "count": 10, "after": ["clean", "scan"], "task": {"command": ["sleep", "0.8"], "resources": {"cpu": 2}}},
		{"name": "report", "after": ["load", "sample"], "task": {"command": ["true"]}}]}`)
	post("jobs", `{"id": "reindex", "stages": [
		{"name": "index", "count": 9, "task": {"command": ["sleep", "600"], "route": "batch", "resources": {"cpu": 1.5, "memory": "4GiB"}}},
		{"name": "merge", "count": 3, "after": ["index"], "task": {"command": ["true"], "route": "batch"}}]}`)
	post("tasks", `{"id": "ingest-clicks", "retries": 1, "labels": {"datasource": "clicks"}, "env": {"TOPIC": "clicks"}, "resources": {"cpu": 2, "memory": "8GiB"},
		"locks": [{"name": "clicks", "interval": "2026-01-01/2026-01-02"}],
		"command": ["sh", "-c", "echo attempt $TASK_ATTEMPT; [ $TASK_ATTEMPT = 2 ] || exit 3; seq -f 'published segment %g' 12; sleep 600"]}`)
	harness.Eventually(t, "the second attempt runs", func() bool {
		status := harness.Get[task.Status](c, "/v1/tasks/ingest-clicks")
		return status.State == task.Running && len(status.Attempts) == 2
	})
	post("tasks", `{"id": "compact-clicks", "route": "batch", "command": ["true"], "locks": [{"name": "clicks"}]}`)
	post("tasks", `{"id": "train-model", "command": ["./train", "--epochs", "3"], "labels": {"team": "ml"}, "resources": {"cpu": 4, "gpu": 2}}`)
	c.Do(http.MethodPut, "/v1/services/cache", `{"replicas": 3, "task": {"command": ["sleep", "600"], "ports": ["resp"], "resources": {"cpu": 2, "memory": "6GiB"}}}`).Want(http.StatusCreated)
	return c
}

func TestEveryPageOfABusyTree(t *testing.T) {
	t.Parallel()
	c := busyTree(t)
	pages := []struct {
		name, address string
		// Each is a selector, a colon and a space, and a text.
		shows []string
	}{
		{"overview", "", []string{".figure: Nodes71 not active", ".figure: Waiting5on 2 routes", ".pool: process pool · 1 of 4", ".tile: draining", ".waiting tr: unsatisfiable", "figcaption: 69 succeeded"}},
		{"tree", "tree", []string{"tbody tr:first-child: prod/az-a/n3", ".box: az-b", ".chip: disk=ssd"}},
		{"branch", "tree/prod/az-b", []string{".facts: 1 machine, of 1 to 4", ".tile: n4"}},
		{"node", "tree/" + harness.Get[task.Status](c, "/v1/tasks/ingest-clicks").Path, []string{".summary: in prod / az-", "tbody tr: ingest-clicks"}},
		{"queue", "queue", []string{".facts: preempt → grow → wait", ".waiting .why: lock", ".waiting tr: 4 CPU · 2 gpu"}},
		{"tasks", "tasks", []string{"tbody tr: train-model", ".chip: team=ml"}},
		{"task", "tasks/ingest-clicks", []string{".output: attempt 2", "tbody tr:first-child: exit_code", ".way .busy: runs it", ".way: route realtime"}},
		{"first-attempt", "tasks/ingest-clicks?attempt=1", []string{".output: attempt 1"}},
		{"waiting-task", "tasks/train-model", []string{".summary: unsatisfiable", ".way .refused: gpu"}},
		{"jobs", "jobs", []string{"tbody tr:first-child: reindex", "tbody tr: 69 of 71"}},
		{"job", "jobs/nightly-etl", []string{".stage: 7 of 8 · 1 failed", ".timeline .node: n1", "td a: nightly-etl.sample.5"}},
		{"services", "services", []string{"tbody tr: 3 of 3 healthy"}},
		{"service", "services/cache", []string{".chip: resp=127.0.0.1:"}},
		{"locks", "locks", []string{"tbody tr:first-child: ingest-clicksholds", "tbody tr:last-child: compact-clickswaits"}},
		{"run", "run", []string{"option: realtime"}},
		{"sql", "sql", []string{"button: Busiest nodes"}},
	}
	b := signedIn(t, c.URL, c.Token)
	for _, page := range pages {
		b.visit(page.address)
		for _, shown := range page.shows {
			selector, text, _ := strings.Cut(shown, ": ")
			b.see(selector, text)
		}
		for _, look := range []struct {
			name, scheme string
			width        int64
		}{{"", "light", 1360}, {"-dark", "dark", 1360}, {"-medium", "light", 820}, {"-narrow", "light", 380}} {
			b.prefer(look.scheme)
			b.resize(look.width, 860)
			b.settled()
			b.picture(page.name + look.name)
		}
	}

	b.resize(1360, 860)
	for _, chip := range []string{"tasks", "attempts", "nodes", "tiers", "jobs", "services", "locks", "Tasks by state", "Most memory", "Failures by node", "Busiest nodes"} {
		b.visit("sql")
		b.click("button.chip", chip)
		b.see(".result td", "")
		b.settled()
	}
	b.picture("sql")

	b.open("jobs/nightly-etl")
	b.count(".track a", 70)
	b.count(".track .bad", 1)
	b.count(".edge", 6)
	b.click(".stage", "sample")
	b.at("tasks?job=nightly-etl&stage=sample")
	b.count("tbody tr", 8)
	b.fill("stage", "scan\r")
	b.see("tbody tr:first-child", "nightly-etl.scan.11")
}
