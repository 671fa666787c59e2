package sql

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestCoordinatorsTablesAndTheTierThatTheyShare(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(2, 1)
	one, prod, azB := tree.Coordinator, tree.Cluster, tree.Zones[1]
	other := f.Coordinator("other", harness.Tier("all", prod), harness.Tier("zone", azB),
		"routes.default.tiers=zone", "routes.wide.tiers=all")
	tree.Up()
	harness.Eventually(t, "the second coordinator has both its tiers", func() bool { return len(query(other, "SELECT * FROM nodes").Warnings) == 0 })

	hold(t, one, "same-id", "n1")
	hold(t, other, "same-id", "n2")
	flaky := harness.Shell(`[ $TASK_ATTEMPT = 2 ]`)
	flaky.ID, flaky.Retries = "flaky", 1
	other.Run(flaky)
	locked := `{"id": "%s", "command": ["sleep", "300"], "resources": {"cpu": 0.1}, "locks": [{"name": "wiki"}], "placement": {"node": "n1"}}`
	one.Do(http.MethodPost, "/v1/tasks", fmt.Sprintf(locked, "holder")).Want(http.StatusCreated)
	one.Await("holder", task.Running)
	one.Do(http.MethodPost, "/v1/tasks", fmt.Sprintf(locked, "waiter")).Want(http.StatusCreated)
	one.Do(http.MethodPost, "/v1/jobs", `{"id": "etl", "stages": [
		{"name": "map", "task": {"command": ["true"], "resources": {"cpu": 0.1}, "placement": {"node": "n2"}}, "count": 3},
		{"name": "huge", "task": {"command": ["true"], "resources": {"cpu": 64}}, "count": 1000, "after": ["map"]}]}`).Want(http.StatusCreated)
	one.Do(http.MethodPut, "/v1/services/web", `{"replicas": 2, "task": {"command": ["true"], "env": {"A": "hush"}, "resources": {"gpu": 1}}}`).Want(http.StatusCreated)
	for i := range 3 {
		one.Await(fmt.Sprint("etl.map.", i), task.Success)
	}

	expect(t, one, "SELECT count(*) FROM system.runtime.tasks WHERE node = 'n1' AND state = 'RUNNING'", "[[2]]")
	expect(t, one, "SELECT state, reason, count(*), count(rss_bytes) FROM tasks GROUP BY 1, 2",
		"[[PENDING lock 1 0] [PENDING unsatisfiable 1002 0] [RUNNING <nil> 2 2] [SUCCESS <nil> 3 0]]")
	expect(t, one, "SELECT stage, path, count(*) FROM attempts WHERE job_id = 'etl' AND unixepoch(finished_at, 'subsec') >= unixepoch(started_at, 'subsec') GROUP BY 1, 2",
		"[[map prod/az-b/n2 3]]")
	expect(t, one, "SELECT job_id, state, pending, success, stages ->> '$[1].name' FROM jobs", "[[etl RUNNING 1000 3 huge]]")
	expect(t, one, "SELECT name, replicas, healthy FROM services", "[[web 2 0]]")
	expect(t, one, "SELECT name, state, task_id FROM locks", "[[wiki held holder] [wiki waiting waiter]]")
	expect(t, one, "SELECT path, tier, cpu, cpu_free, running FROM nodes", "[[prod/az-a/n1 main 2 1.8 2] [prod/az-b/n2 main 2 1.9 1]]")

	// This coordinator reaches n2 by two ways.
	expect(t, other, "SELECT path FROM nodes", "[[prod/az-a/n1] [prod/az-b/n2]]")
	expect(t, other, "SELECT task_id, attempts, path, rss_bytes > 0 FROM tasks", "[[same-id 1 az-b/n2 1] [flaky 2 az-b/n2 <nil>]]")
	expect(t, other, "SELECT number, a.state FROM tasks JOIN attempts a USING (attempt_id) WHERE a.task_id = 'flaky'", "[[2 SUCCESS]]")

	expect(t, prod, "SELECT owner, task_id, state, attempts FROM tasks WHERE job_id IS NULL ORDER BY 1, 2",
		"[[coordinator holder RUNNING 1] [coordinator same-id RUNNING 1] [other flaky SUCCESS 2] [other same-id RUNNING 1]]")
	expect(t, prod, "SELECT count(*) FROM tasks WHERE state = 'FAIL'", "[[0]]")
	expect(t, prod, "SELECT number, state FROM attempts WHERE task_id = 'flaky' ORDER BY 1", "[[1 FAIL] [2 SUCCESS]]")

	tree.Nodes[0].Kill()
	expect(t, one, "SELECT count(*) FROM tasks WHERE state = 'RUNNING'", "[[2]]")
	expect(t, one, "SELECT count(*), count(rss_bytes) FROM tasks WHERE state = 'RUNNING'", "[[2 0]]", "prod/az-a/n1")
	expect(t, one, "SELECT count(rss_bytes) FROM tasks WHERE node = 'n2'", "[[0]]")
}
