package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// outline writes a tree as "a(b c:draining)".
func outline(tree tier.Tree) string {
	text := tree.Name
	if tree.State != tier.Active {
		text += ":" + string(tree.State)
	}
	var below []string
	for _, child := range tree.Children {
		below = append(below, outline(child))
	}
	if slices.Sort(below); len(below) > 0 {
		text += "(" + strings.Join(below, " ") + ")"
	}
	return text
}

func TestTheTreeShowsASilentChildAsUnreachable(t *testing.T) {
	t.Parallel()
	tree := harness.New(t).Tree(2, 1).Up()
	show := func(query string) tier.Tree { return harness.Get[tier.Tree](tree.Coordinator, "/v1/tree"+query) }
	whole := show("")
	equal(t, "the tree", outline(whole), "coordinator(prod(az-a(n1) az-b(n2)))")
	equal(t, "two levels", outline(show("?depth=2")), "coordinator(prod(az-a az-b))")
	equal(t, "no level", outline(show("?depth=0")), "coordinator")
	prod := whole.Children[0]
	equal(t, "the cluster", fmt.Sprint(prod.Tier, " ", prod.Kind, " ", prod.Level, " ", prod.URL, " ", prod.Capacity.Total),
		"main branch cluster "+tree.Cluster.URL+" 4 CPU, 2GiB memory")
	contains(t, "a leaf", tree.Nodes[0].Do("GET", "/v1/tree", "").Body, `"children":[]`)

	tree.Nodes[0].Pause()
	tree.Zones[1].Kill()
	equal(t, "the harmed tree", outline(show("")), "coordinator(prod(az-a(n1:unreachable) az-b:unreachable))")
}

func TestDrainAndPoolCallsFindTheirTierMaster(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(2, 1)
	for _, zone := range tree.Zones {
		tree.Nodes = append(tree.Nodes, f.Node("twin", harness.Under(zone), "node.cpu=0.5"))
	}
	coordinator, n1 := tree.Up().Coordinator, tree.Nodes[0]
	state := func(d *harness.Daemon) tier.State { return harness.Get[tier.Tree](d, "/v1/tree?depth=0").State }

	for _, path := range []string{"prod/az-a/n1", "main/az-a/n1", "az-a/n1", "n1"} {
		coordinator.Do("POST", "/v1/drain?path="+path, "").Want(204)
		equal(t, "the state after draining "+path, state(n1), tier.Draining)
		n1.DoAs("", "GET", "/readyz", "").Want(503)
		tree.Cluster.Do("DELETE", "/v1/drain?path=n1", "").Want(204)
		equal(t, "the state after resuming", state(n1), tier.Active)
	}
	contains(t, "the problem", coordinator.Do("POST", "/v1/drain?path=twin", "").Want(422).Body, "main/az-a/twin or main/az-b/twin")
	coordinator.Do("POST", "/v1/drain?path=prod/az-a/n2", "").Want(404)

	running := post(coordinator, "?wait=1m&until=RUNNING", `{"command": ["sleep", "600"]}`)
	zone := filepath.Dir(running.Path)
	coordinator.Do("POST", "/v1/drain?path="+zone, "").Want(204)
	if other := coordinator.Run(harness.Shell("true")); other.Node == running.Node || !harness.Alive(running.PID) {
		t.Errorf("after a drain, a task ran on %s and the old one is alive: %v", other.Node, harness.Alive(running.PID))
	}
	coordinator.Do("POST", "/v1/drain?evict=true&path="+zone, "").Want(204)
	harness.Eventually(t, "the task has moved", func() bool {
		moved := harness.Get[task.Status](coordinator, "/v1/tasks/"+running.ID)
		return moved.State == task.Running && moved.Node != running.Node && moved.Attempts[0].Reason == task.ReasonPreempted
	})

	equal(t, "a zone's pool", harness.Get[tier.Pool](coordinator, "/v1/pool?path=az-b").Path, "prod/az-b")
	contains(t, "the problem", coordinator.Do("GET", "/v1/pool?path=n1", "").Want(422).Body, "only a branch has a pool")
	grant := harness.As[tier.Grant](coordinator.Do("POST", "/v1/pool/grow", `{"id": "g", "nodes": 2}`).Want(200))
	if grant.Granted != 0 || !strings.Contains(grant.Reason, "az-b: there is no pool.provider") {
		t.Errorf("with no provider the grant is %+v", grant)
	}
}

// forwardedTo returns the status of a request that seems to come from another replica.
func forwardedTo(t *testing.T, d *harness.Daemon) int {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, d.URL+"/readyz", nil)
	request.Header.Set("Tasktier-Forwarded-For", "127.0.0.1:1")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode
}

func TestAnyReplicaAnswers(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1")
	replicas := harness.Replicas(3, f.Coordinator, "coordinator", harness.Tier("main", node), "auth.users.ci.token=ci-token")
	f.Start()
	leader := harness.Leader(replicas...)
	followers := slices.DeleteFunc(slices.Clone(replicas), func(d *harness.Daemon) bool { return d == leader })
	for _, d := range followers {
		harness.Eventually(t, "the follower knows its leader", func() bool { return d.DoAs("", "GET", "/readyz", "").Status == 200 })
		status := harness.As[task.Status](d.DoAs("ci-token", "POST", "/v1/tasks?wait=1m", `{"command": ["echo", "hello"]}`).Want(201))
		equal(t, "the owner", status.Owner, "ci")
		equal(t, "the output", d.Do("GET", "/v1/tasks/"+status.ID+"/logs?follow=true", "").Want(200).Body, "hello\n")
		equal(t, "a forwarded problem", harness.As[problem](d.Do("POST", "/v1/tasks", `{}`).Want(422)).Field, "command")
		equal(t, "whether it leads", harness.Get[tier.Identity](d, "/v1/status").Leader, false)
		equal(t, "the replicas", len(harness.Get[struct{ Replicas []tier.Replica }](d, "/v1/replicas").Replicas), 3)
		equal(t, "the answer to a request that was forwarded already", forwardedTo(t, d), 503)
		equal(t, "its audit lines for ci", strings.Count(d.Log(), "user=ci"), 0)
	}
	equal(t, "the leader's audit lines for ci", strings.Count(leader.Log(), "user=ci"), 2)
	backup := filepath.Join(f.Dir, "backup")
	save(t, backup, followers[0].Do("GET", "/v1/backup", "").Want(200).Body)

	// A request that went to a frozen leader comes back once that is given up for lost.
	leader.Pause()
	followers[1].Kill()
	survivor := followers[0]
	equal(t, "Retry-After", survivor.Do("GET", "/v1/tasks", "").Want(503).Header.Get("Retry-After"), "1")
	survivor.DoAs("", "GET", "/readyz", "").Want(503)
	survivor.DoAs("", "GET", "/healthz", "").Want(200)
	survivor.Do("GET", "/v1/status", "").Want(200)

	restored := f.Coordinator("coordinator", harness.Tier("main", node))
	if said, code := invoke(t, restored, "--config", restored.Config, "--restore", backup); code != 0 {
		t.Fatalf("--restore exited with %d: %s", code, said)
	}
	equal(t, "the restored tasks", len(harness.Get[task.Page](restored.Start(), "/v1/tasks?state=SUCCESS").Tasks), 2)
}

func TestATierIsSeenThroughAProxy(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1")
	coordinator := f.Coordinator("batch", "tiers.main.urls="+newTap(t, node).url)
	f.Start()
	done := coordinator.Run(harness.Shell("echo out"))
	equal(t, "the tier's state", harness.Get[tier.Tree](coordinator, "/v1/tree").Children[0].State, tier.Active)
	said, _ := f.Tierctl(coordinator, "logs", done.ID).CombinedOutput()
	equal(t, "the output", string(said), "out\n")
}
