package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

var users = []string{
	"auth.users.viewer.token=viewer-secret", "auth.users.viewer.role=read",
	"auth.users.ann.token=ann-secret", "auth.users.ann.role=submit", "auth.users.ann.max_priority=10",
	"auth.users.bob.token=bob-secret", "auth.users.bob.role=submit",
	"auth.users.ops.token=ops-secret", "auth.users.ops.role=admin",
}

// roleOf is the policy, written apart from the handlers so that a slip in one of them is seen.
func roleOf(method, path string) string {
	under := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
	}
	switch {
	case path == "/healthz" || path == "/readyz" || path == "/openapi.json":
		return "anyone"
	case under("/v1/backup", "/v1/raft", "/v1/gossip"):
		return "admin"
	case regexp.MustCompile(`^/v1/(tasks|attempts)/[^/]+/(exec|stdin|files|listing)$`).MatchString(path):
		return "submit"
	case under("/v1/link"):
		return "submit"
	case method == "GET" || method == "HEAD" || path == "/v1/sql":
		return "read"
	case under("/v1/tasks", "/v1/batch", "/v1/jobs", "/v1/services", "/v1/schedules", "/v1/files"):
		return "submit"
	}
	return "admin"
}

func TestEveryRouteNeedsItsRole(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	type operation struct {
		Role string `json:"x-role"`
	}
	for d, undocumented := range map[*harness.Daemon][]string{
		f.Coordinator("coordinator", users...): {"GET /v1/raft", "POST /v1/raft", "GET /v1/link"},
		f.Branch("branch", users...):           {"GET /v1/raft", "POST /v1/raft", "GET /v1/gossip", "GET /v1/link"},
		f.Node("node", users...):               {"GET /v1/link", "GET /v1/nothing"},
	} {
		d.Start()
		requests := undocumented
		for path, operations := range harness.As[struct {
			Paths map[string]map[string]operation
		}](d.DoAs("", "GET", "/openapi.json", "").Want(200)).Paths {
			for method, op := range operations {
				method = strings.ToUpper(method)
				equal(t, "the documented role of "+method+" "+path, op.Role, roleOf(method, path))
				requests = append(requests, method+" "+regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "x"))
			}
		}
		if len(requests) < 18 {
			t.Errorf("%s has only these routes: %v", d.Name, requests)
		}
		for _, request := range requests {
			checkRoles(t, d, request)
		}
	}
}

func checkRoles(t *testing.T, d *harness.Daemon, request string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	needed := slices.Index([]string{"anyone", "read", "submit", "admin"}, roleOf(method, path))
	if path == "/v1/events" {
		path += "?cursor=none" // Or the reply would never end.
	}
	for token, rank := range map[string]int{"": 0, "wrong": 0, d.Token + "x": 0, "viewer-secret": 1, "ann-secret": 2, "ops-secret": 3, d.Token: 3} {
		reply := d.DoAs(token, method, path, "")
		switch {
		case rank >= needed && (reply.Status == 401 || reply.Status == 403 || reply.Status == 500 || reply.Err != nil),
			rank < needed && rank == 0 && (reply.Status != 401 || reply.Header.Get("WWW-Authenticate") == ""),
			rank < needed && rank > 0 && reply.Status != 403:
			t.Errorf("%s at %s with the token %q: %d %s %v", request, d.Name, token, reply.Status, reply.Body, reply.Err)
		}
	}
}

func TestUsersKeepToTheirOwn(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1", append(users, "auth.users.team.token=team-secret")...)
	coordinator := f.Coordinator("coordinator", append(users, harness.Tier("main", node), "tiers.main.token=team-secret")...)
	f.Start()
	const spec = `{"command": ["sleep", "600"], "env": {"KEY": "hunter2"}, "resources": {"cpu": 0.1}}`
	seenBy := func(d *harness.Daemon, path string) (who []string) {
		for _, name := range []string{"viewer", "ann", "bob", "ops"} {
			body := d.DoAs(name+"-secret", "GET", path, "").Want(200).Body
			contains(t, path, body, `"KEY"`)
			if strings.Contains(body, "hunter2") {
				who = append(who, name)
			}
		}
		return who
	}

	coordinator.DoAs("ann-secret", "PUT", "/v1/services/web", `{"task": `+spec+`}`).Want(201)
	coordinator.DoAs("ann-secret", "POST", "/v1/jobs", `{"id": "j", "open": true, "stages": [{"name": "s", "task": `+spec+`}]}`).Want(201)
	for _, path := range []string{"/v1/services", "/v1/services/web", "/v1/tasks/j.s.0"} {
		equal(t, "who sees the value at "+path, strings.Join(seenBy(coordinator, path), " "), "ann ops")
	}
	for _, request := range []string{
		"DELETE /v1/services/web", "DELETE /v1/jobs/j", "DELETE /v1/tasks/j.s.0", "POST /v1/jobs/j/close", "POST /v1/jobs/j/retry",
		"DELETE /v1/jobs/j/stages/s", "POST /v1/jobs/j/stages/s/finish",
	} {
		method, path, _ := strings.Cut(request, " ")
		coordinator.DoAs("bob-secret", method, path, "").Want(403)
	}
	coordinator.DoAs("bob-secret", "PUT", "/v1/services/web", `{"task": {"command": ["false"]}}`).Want(403)
	coordinator.DoAs("bob-secret", "PUT", "/v1/jobs/j/stages/more", `{"task": {"command": ["false"]}}`).Want(403)
	attempt := coordinator.Await("j.s.0", task.Running).Attempts[0].ID
	equal(t, "who sees the value at the tier", strings.Join(seenBy(node, "/v1/tasks/"+attempt), " "), "ops")
	node.DoAs("bob-secret", "DELETE", "/v1/tasks/"+attempt, "").Want(403)

	for _, d := range f.Daemons() {
		id := harness.As[task.Status](d.DoAs("ann-secret", "POST", "/v1/tasks?wait=1m&until=RUNNING", spec).Want(201)).ID
		for _, path := range []string{"/v1/tasks?owner=ann", "/v1/tasks/" + id} {
			equal(t, "who sees the value at "+path, strings.Join(seenBy(d, path), " "), "ann ops")
		}
		d.DoAs("ann-secret", "POST", "/v1/tasks", `{"command": ["true"], "priority": 11}`).Want(403)
		d.DoAs("bob-secret", "DELETE", "/v1/tasks/"+id, "").Want(403)
		equal(t, "the state after another's DELETE", harness.Get[task.Status](d, "/v1/tasks/"+id+"?wait=50ms").State, task.Running)
		d.DoAs("ann-secret", "DELETE", "/v1/tasks/"+id, "").Want(200)
		for _, line := range []string{
			`user=ann method=POST path=/v1/tasks query="until=RUNNING&wait=1m" task=` + id + " status=201",
			"user=bob method=DELETE path=/v1/tasks/" + id + " status=403",
			"user=ann method=DELETE path=/v1/tasks/" + id + " status=200",
		} {
			equal(t, "the count of the audit line "+line, strings.Count(d.Log(), line), 1)
		}
	}

	// A coordinator with a submit token has all that it needs of its tier, and no more.
	equal(t, "the output", coordinator.Output(coordinator.Run(harness.Shell("echo hello")).ID), "hello\n")
	coordinator.AwaitNodes(1)
	contains(t, "the problem", coordinator.DoAs("ops-secret", "POST", "/v1/drain?path=n1", "").Want(403).Body, "ask that tier directly")
	contains(t, "the audit log", coordinator.Log(), `user=ops method=POST path=/v1/drain query="path=n1" status=403`)
}
