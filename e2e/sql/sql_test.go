// Package sql tests SQL and metrics on real daemons.
package sql

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func post(d *harness.Daemon, token, query string) harness.Reply {
	body, _ := json.Marshal(map[string]string{"query": query})
	return d.DoAs(token, http.MethodPost, "/v1/sql", string(body))
}

func query(d *harness.Daemon, query string) tier.Table {
	return harness.As[tier.Table](post(d, d.Token, query).Want(http.StatusOK))
}

// expect wants these rows, as fmt prints them, and a warning for each of the silent paths alone.
func expect(t *testing.T, d *harness.Daemon, statement, rows string, silent ...string) {
	t.Helper()
	table := query(d, statement)
	var named []string
	for _, warning := range table.Warnings {
		named = append(named, strings.Fields(warning)[0])
	}
	if fmt.Sprint(table.Rows) != rows || fmt.Sprint(named) != fmt.Sprint(silent) {
		t.Errorf("at %s: %s\n got %v %q\nwant %s and warnings about %v", d.Name, statement, table.Rows, table.Warnings, rows, silent)
	}
}

// hold starts a task, and returns once it has CPU time and memory to show. The shell stays, and execs
// nothing: in the midst of an exec the kernel gives a process no memory.
func hold(t *testing.T, d *harness.Daemon, id, node string) {
	t.Helper()
	spec := harness.Shell(`i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; echo held; sleep 300 & wait`)
	spec.ID, spec.Resources.MilliCPU, spec.Placement = id, 100, &task.Placement{Node: node}
	spec.Labels = map[string]string{"team": "t-" + node}
	d.Await(d.Submit(spec), task.Running)
	harness.Eventually(t, id+" has done its work", func() bool { return d.Output(id) == "held\n" })
}

func TestATierMastersTables(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	prod := f.Branch("prod", "tier.labels.env=prod", "auth.users.eve.token=eve-0123456789abcdef", "auth.users.eve.role=read")
	azA, azB := f.Branch("az-a", harness.Under(prod)), f.Branch("az-b", harness.Under(prod))
	n1 := f.Node("n1", harness.Under(azA), "tier.labels.disk=ssd")
	f.Node("n2", harness.Under(azB))
	f.Start()
	prod.AwaitNodes(2)
	hold(t, prod, "top", "n1")
	hold(t, azB, "middle", "n2")
	hold(t, n1, "bottom", "n1")
	secret := harness.Shell("exit 3")
	secret.ID, secret.Env = "failed", map[string]string{"KEY": "hush-env"}
	secret.Notify = &task.Notify{URL: n1.URL + "/healthz", Token: "hush-token"}
	n1.Await(n1.Submit(secret), task.Fail)

	const onN1 = "SELECT count(*) FROM system.runtime.tasks WHERE node = 'n1' AND state = 'RUNNING'"
	expect(t, prod, onN1, "[[2]]")
	expect(t, prod, "SELECT task_id, path, exit_code FROM tasks ORDER BY 1",
		"[[bottom prod/az-a/n1 <nil>] [failed prod/az-a/n1 3] [middle prod/az-b/n2 <nil>] [top prod/az-a/n1 <nil>]]")
	expect(t, azA, "SELECT task_id, path FROM attempts WHERE path LIKE 'az-a/%' AND state = 'RUNNING' ORDER BY 1", "[[bottom az-a/n1] [top az-a/n1]]")
	expect(t, n1, "SELECT count(*), count(rss_bytes), min(path) FROM tasks", "[[3 2 n1]]")
	expect(t, prod, `SELECT n.node, n.labels, t.labels ->> 'team', sum(t.cpu), count(t.rss_bytes), n.load >= 0
		FROM nodes n JOIN tasks t USING (path) WHERE t.state = 'RUNNING' GROUP BY 1`,
		`[[n1 {"disk":"ssd","env":"prod"} t-n1 0.2 2 1] [n2 {"env":"prod"} t-n2 0.1 1 1]]`)
	expect(t, prod, "SELECT path, parent FROM tiers WHERE kind = 'branch'", "[[prod <nil>] [prod/az-a prod] [prod/az-b prod]]")
	expect(t, prod, "SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM services) + (SELECT count(*) FROM locks)", "[[0]]")
	harness.Eventually(t, "every running task has used CPU time and memory", func() bool {
		return fmt.Sprint(query(prod, "SELECT count(*) FROM tasks WHERE cpu_time_ms > 0 AND rss_bytes > 0").Rows) == "[[3]]"
	})

	for _, table := range []string{"tasks", "attempts", "nodes", "tiers"} {
		body := post(prod, "eve-0123456789abcdef", "SELECT * FROM "+table).Want(http.StatusOK).Body
		if strings.Contains(body, "hush") || strings.Contains(body, f.Token) {
			t.Errorf("%s shows a secret: %s", table, body)
		}
	}
	post(prod, "", "SELECT 1").Want(http.StatusUnauthorized)
	if body := post(prod, f.Token, "DELETE FROM tasks").Want(http.StatusUnprocessableEntity).Body; !strings.Contains(body, "read-only") {
		t.Errorf("a write gave %s", body)
	}

	// A frozen zone keeps its connections open, so only time tells that it is silent.
	azB.Pause()
	expect(t, prod, "SELECT task_id, state FROM tasks WHERE rss_bytes > 0 UNION ALL SELECT node, state FROM nodes ORDER BY 1",
		"[[bottom RUNNING] [n1 active] [top RUNNING]]", "prod/az-b")
	expect(t, prod, "SELECT count(rss_bytes) FROM tasks WHERE path LIKE 'prod/az-a/%'", "[[2]]")
	azB.Kill()
	n1.Kill()
	expect(t, prod, onN1, "[[1]]", "prod/az-a/n1", "prod/az-b")
	expect(t, prod, "SELECT node, state, load FROM nodes", "[[n1 unreachable <nil>]]", "prod/az-a/n1", "prod/az-b")
	output, err := f.Tierctl(prod, "sql", "--csv", onN1).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 || !strings.Contains(string(output), "prod/az-b did not answer") {
		t.Errorf("tierctl gave %v: %s", err, output)
	}
}

func TestTasksOfANodeThatChangedItsParentAreListedOnce(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	prod := f.Branch("prod")
	old, next := f.Branch("old", harness.Under(prod)), f.Branch("next", harness.Under(prod))
	node := f.Node("n1", harness.Under(old))
	f.Start()
	prod.AwaitNodes(1)
	hold(t, prod, "stays", "n1")
	node.Set(harness.Under(next))
	node.Restart()
	next.AwaitNodes(1)
	harness.Eventually(t, "prod hears from the new parent", func() bool { return len(query(prod, "SELECT 1 FROM nodes WHERE path = 'prod/next/n1'").Rows) == 1 })
	harness.Eventually(t, "the former parent misses the node", func() bool { return len(query(old, "SELECT 1 FROM nodes").Warnings) == 1 })
	harness.Eventually(t, "the node has found its task again", func() bool { return len(query(node, "SELECT 1 FROM tasks WHERE state = 'RUNNING'").Rows) == 1 })
	expect(t, next, "SELECT task_id, path FROM tasks", "[[stays next/n1]]")
	expect(t, prod, "SELECT task_id, path FROM tasks", "[[stays prod/next/n1]]", "prod/old/n1")
}
