package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// gate is a file that a task waits for, so that the test says when it ends.
type gate string

func newGate(f *harness.Fleet, name string) gate { return gate(filepath.Join(f.Dir, name+".gate")) }

// wait is a line of shell.
func (g gate) wait() string { return fmt.Sprintf("until [ -e '%s' ]; do sleep 0.02; done", g) }

func (g gate) open(t *testing.T) {
	t.Helper()
	save(t, string(g), "")
}

func save(t *testing.T, file, content string) {
	t.Helper()
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func linesOf(file string) []string {
	content, _ := os.ReadFile(file)
	return strings.Fields(string(content))
}

func jsonOf[T any](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s is %q, which lacks %q", what, got, want)
	}
}

// post submits a task in one request, which must create it.
func post(d *harness.Daemon, query, body string) task.Status {
	return harness.As[task.Status](d.Do("POST", "/v1/tasks"+query, body).Want(201))
}

// pair starts a coordinator whose one tier is a node.
func pair(t *testing.T) (f *harness.Fleet, coordinator, node *harness.Daemon) {
	t.Helper()
	f = harness.New(t)
	node = f.Node("n1")
	coordinator = f.Coordinator("coordinator", harness.Tier("main", node))
	f.Start()
	coordinator.AwaitNodes(1)
	return f, coordinator, node
}

func TestATaskRunsThroughFourLevels(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(1, 1).Up()
	const spec = `{"id": "t1", "env": {"A": "b c"}, "resources": {"cpu": 0.5, "memory": "256MiB"},
		"command": ["sh", "-c", "echo $A $TASK_ID $TASK_ATTEMPT $TASK_NODE $TASK_PATH; echo oops >&2; echo '{\"n\": 7}' > $TASK_RESULT"]}`
	for d, path := range map[*harness.Daemon]string{
		tree.Coordinator: "prod/az-a/n1", tree.Cluster: "prod/az-a/n1", tree.Zones[0]: "az-a/n1", tree.Nodes[0]: "n1",
	} {
		reply := d.Do("POST", "/v1/tasks?wait=1m", spec).Want(201)
		status := harness.As[task.Status](reply)
		equal(t, d.Name+"'s state", status.State, task.Success)
		equal(t, d.Name+"'s path", status.Path, path)
		equal(t, d.Name+"'s owner", status.Owner, "admin")
		for _, part := range []string{`"exit_code":0`, `"result":{"n":7}`, `"resources":{"cpu":0.5,"memory":268435456}`} {
			contains(t, d.Name+"'s reply", reply.Body, part)
		}
		equal(t, "stdout", d.Do("GET", "/v1/tasks/t1/logs", "").Want(200).Body, "b c t1 1 n1 "+path+"\n")
		equal(t, "stderr", d.Do("GET", "/v1/tasks/t1/logs?stream=stderr&follow=true", "").Want(200).Body, "oops\n")

		d.Do("POST", "/v1/tasks", spec).Want(200)
		d.Do("POST", "/v1/tasks", `{"id": "t1", "command": ["false"]}`).Want(409)
		d.Do("GET", "/v1/tasks/t2", "").Want(404)
		d.DoAs("", "GET", "/readyz", "").Want(200)
		identity := harness.Get[tier.Identity](d, "/v1/status")
		if identity.Name != d.Name || !identity.Leader || identity.Version == "" {
			t.Errorf("%s says that it is %+v", d.Name, identity)
		}
	}
	for _, d := range f.Daemons() {
		if log := d.Log(); strings.Contains(log, "level=ERROR") {
			t.Errorf("all was well, yet %s logged:\n%s", d.Name, log)
		}
	}
}

func TestFiftyPostsOfOneIDMakeOneTask(t *testing.T) {
	t.Parallel()
	f, coordinator, node := pair(t)
	for _, d := range []*harness.Daemon{coordinator, node} {
		marker := filepath.Join(f.Dir, d.Name+".marker")
		spec := harness.Shell(`echo ran >> "$1"`, marker)
		spec.ID = "once"
		replies := make([]harness.Reply, 50)
		var posts sync.WaitGroup
		for i := range replies {
			posts.Go(func() { replies[i] = d.Do("POST", "/v1/tasks?wait=1m", jsonOf(spec)) })
		}
		posts.Wait()
		statuses := map[int]int{}
		for _, reply := range replies {
			statuses[reply.Status]++
			equal(t, "the state", harness.As[task.Status](reply).State, task.Success)
		}
		equal(t, "the count of each status", fmt.Sprint(statuses), "map[200:49 201:1]")
		equal(t, "the number of runs", len(linesOf(marker)), 1)
	}
}

func TestABatchIsListedInPages(t *testing.T) {
	t.Parallel()
	_, coordinator, _ := pair(t)
	var specs []task.Spec
	var ids []string
	for i := range 25 {
		ids = append(ids, fmt.Sprint("b", i))
		specs = append(specs, task.Spec{ID: ids[i], Command: []string{"test", fmt.Sprint(i % 5), "!=", "0"}})
	}
	body := `{"tasks":` + jsonOf(specs) + `}`
	for i, status := range harness.As[task.Page](coordinator.Do("POST", "/v1/batch?wait=1m", body).Want(201)).Tasks {
		if status.ID != ids[i] || !status.State.Final() || (status.State == task.Fail) != (i%5 == 0) {
			t.Errorf("task %d is %s, %s", i, status.ID, status.State)
		}
	}
	coordinator.Do("POST", "/v1/batch", body).Want(200)

	var listed []string
	for cursor, more := "", true; more; {
		page := harness.Get[task.Page](coordinator, "/v1/tasks?limit=10&cursor="+cursor)
		if len(page.Tasks) > 10 {
			t.Fatalf("a page of %d", len(page.Tasks))
		}
		for _, status := range page.Tasks {
			listed = append(listed, status.ID)
		}
		cursor, more = page.Next, page.Next != ""
	}
	if !slices.Equal(listed, ids) {
		t.Errorf("listed %v, want %v", listed, ids)
	}
	equal(t, "the failed", len(harness.Get[task.Page](coordinator, "/v1/tasks?state=FAIL&owner=admin").Tasks), 5)
	equal(t, "an empty list", coordinator.Do("GET", "/v1/tasks?owner=nobody", "").Want(200).Body, `{"tasks":[]}`+"\n")
}

func TestWaitingAndTerminating(t *testing.T) {
	t.Parallel()
	_, coordinator, node := pair(t)
	for d, reason := range map[*harness.Daemon]task.Reason{coordinator: task.ReasonTerminated, node: task.ReasonPreempted} {
		running := post(d, "?wait=1m&until=RUNNING", `{"command": ["sleep", "600"], "retries": 0}`)
		if running.State != task.Running || !harness.Alive(running.PID) {
			t.Fatalf("got %+v", running)
		}
		path, began := "/v1/tasks/"+running.ID, time.Now()
		equal(t, "the state when the time is up", harness.Get[task.Status](d, path+"?wait=100ms").State, task.Running)
		if waited := time.Since(began); waited < 100*time.Millisecond {
			t.Errorf("the wait ended after %v", waited)
		}
		ended := harness.As[task.Status](d.Do("DELETE", path+"?wait=1m&reason="+string(reason), "").Want(200))
		if ended.State != task.Fail || ended.Reason != reason || ended.ExitCode != nil || harness.Alive(running.PID) {
			t.Errorf("got %+v", ended)
		}
		equal(t, "the version after a second DELETE", harness.As[task.Status](d.Do("DELETE", path, "").Want(200)).Version, ended.Version)
	}
}

func TestFailuresSayWhy(t *testing.T) {
	t.Parallel()
	_, coordinator, _ := pair(t)
	for _, c := range []struct {
		spec   string
		reason task.Reason
		says   string
	}{
		{`{"command": ["sh", "-c", "exit 3"]}`, task.ReasonExitCode, `"exit_code":3`},
		{`{"command": ["sh", "-c", "kill -9 $$"]}`, task.ReasonSignal, `"signal":9`},
		{`{"command": ["sleep", "600"], "timeout": "50ms"}`, task.ReasonTimeout, `"timeout":"50ms"`},
		{`{"command": ["/no/such/program"]}`, task.ReasonStartFailed, "no such file"},
		{`{"command": ["true"], "dir": "/no/such/dir"}`, task.ReasonStartFailed, "no such file"},
	} {
		status := post(coordinator, "?wait=1m", c.spec)
		equal(t, "the reason of "+c.spec, status.Reason, c.reason)
		contains(t, "the status", jsonOf(status), c.says)
	}

	retried := post(coordinator, "?wait=1m", `{"command": ["sh", "-c", "echo try $TASK_ATTEMPT; [ $TASK_ATTEMPT = 2 ]"], "retries": 2}`)
	if retried.State != task.Success || len(retried.Attempts) != 2 || retried.Attempts[0].Reason != task.ReasonExitCode {
		t.Fatalf("got %+v", retried)
	}
	logs := "/v1/tasks/" + retried.ID + "/logs"
	equal(t, "the first attempt's output", coordinator.Do("GET", logs+"?attempt=1", "").Want(200).Body, "try 1\n")
	equal(t, "the latest attempt's output", coordinator.Do("GET", logs, "").Want(200).Body, "try 2\n")
	coordinator.Do("GET", logs+"?attempt=3&follow=true", "").Want(404)
}

func TestOutputIsFollowedThroughTheTree(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(1, 1)
	// The tiers in between forget an attempt as soon as they may.
	tree.Cluster.Set("history.max=1")
	tree.Zones[0].Set("history.max=1")
	coordinator := tree.Up().Coordinator
	room, end := newGate(f, "room"), newGate(f, "end")
	blocker, spec := harness.Shell(room.wait()), harness.Shell("echo first; "+end.wait()+"; echo last; sleep 600")
	blocker.Resources.MilliCPU, spec.Resources.MilliCPU = 2000, 2000
	coordinator.Await(coordinator.Submit(blocker), task.Running)
	id := coordinator.Submit(spec)
	logs := "/v1/tasks/" + id + "/logs"
	equal(t, "the output before the start", coordinator.Do("GET", logs, "").Want(200).Body, "")

	time.AfterFunc(100*time.Millisecond, func() { _ = os.WriteFile(string(room), nil, 0o600) })
	response, err := coordinator.Open(t.Context(), f.Token, "GET", logs+"?follow=true", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	lines := bufio.NewReader(response.Body)
	line, _ := lines.ReadString('\n')
	equal(t, "the first line", line, "first\n")
	end.open(t)
	line, _ = lines.ReadString('\n')
	equal(t, "the last line", line, "last\n")

	tree.Nodes[0].Kill()
	if _, err := io.ReadAll(lines); err == nil {
		t.Error("output that was cut off ended as if it were whole")
	}
	contains(t, "the problem", coordinator.Do("GET", logs, "").Want(503).Body, "n1 is unreachable")
	tree.Nodes[0].Start()
	coordinator.Do("DELETE", "/v1/tasks/"+id+"?wait=1m", "").Want(200)
	for range 3 {
		coordinator.Run(harness.Shell("true"))
	}
	equal(t, "the output later", coordinator.Do("GET", logs+"?follow=1", "").Want(200).Body, "first\nlast\n")
}

func TestNoticesComeInOrderDespiteFailures(t *testing.T) {
	t.Parallel()
	_, coordinator, node := pair(t)
	for _, d := range []*harness.Daemon{coordinator, node} {
		var tries atomic.Int32
		notices := make(chan string, 100)
		hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if tries.Add(1) == 1 {
				http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
				return
			}
			var status task.Status
			err := json.Unmarshal(body, &status)
			notices <- fmt.Sprint(r.URL.Path, " ", r.Header.Get("Authorization"), " ", status.State, " ", strings.Contains(string(body), "hunter2"), " ", err)
		}))
		t.Cleanup(hook.Close)
		spec := harness.Shell("true")
		spec.Notify = &task.Notify{URL: hook.URL + "/hook", Token: "hunter2"}
		if status := d.Run(spec); status.Spec.Notify.Token != "" {
			t.Error("the notify token is shown")
		}
		harness.Eventually(t, "both notices have come", func() bool { return len(notices) >= 2 })
		equal(t, "the first notice", <-notices, "/hook Bearer hunter2 RUNNING false <nil>")
		equal(t, "the second notice", <-notices, "/hook Bearer hunter2 SUCCESS false <nil>")
	}
}
