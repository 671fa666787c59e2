package e2e

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestASchedulesRunsAndTheirEventsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	replicas := harness.Replicas(3, f.Coordinator, "c", harness.Tier("main", f.Node("n1")))
	f.Start()
	leader, c := harness.Leader(replicas...), harness.Client(replicas...)
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()
	cursor, err := c.EventCursor(ctx)
	equal(t, "the error of the cursor", err, nil)
	spec := harness.Shell(`echo $TASK_SCHEDULED_AT`)
	_, err = c.PutSchedule(ctx, task.Schedule{Name: "tick", Cron: "@every 1s", Overlap: task.OverlapAllow, Task: &spec})
	equal(t, "the error of the schedule", err, nil)

	var made, ended []string
	enough := errors.New("enough")
	err = c.Events(ctx, task.EventFilter{Cursor: cursor}, func(e task.Event) error {
		switch {
		case e.Kind != task.JobEvent:
		case e.State == task.Pending:
			made = append(made, e.ID)
		case e.State == task.Success:
			if ended = append(ended, e.ID); len(ended) == 2 {
				leader.Kill()
			}
		}
		// Runs that were made after the kill have ended, and none from before is missing.
		if len(ended) >= 6 && !slices.ContainsFunc(made[:min(4, len(made))], func(id string) bool { return !slices.Contains(ended, id) }) {
			return enough
		}
		return nil
	})
	if slices.Sort(ended); !errors.Is(err, enough) || len(slices.Compact(slices.Clone(ended))) != len(ended) {
		t.Fatalf("%v ended, and then: %v", ended, err)
	}
	leader = harness.Leader(replicas...)
	at, _ := time.Parse("tick-20060102T150405Z", ended[0])
	equal(t, "TASK_SCHEDULED_AT", leader.Output(ended[0]+".run.0"), at.Format(time.RFC3339)+"\n")
	leader.Do("GET", "/v1/events?cursor=other-1-0", "").Want(http.StatusGone)
}

func TestPipelinesAsAUserDrivesThem(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1")
	c := f.Coordinator("c", harness.Tier("main", node), "auth.users.bob.token=bob-0123456789abcdef", "auth.users.bob.role=submit")
	f.Start()
	notices := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notices <- r.Header.Get("Authorization") + " " + string(body)
	}))
	defer hook.Close()
	tierctl := func(input string, args ...string) string {
		cmd := f.Tierctl(c, args...)
		cmd.Stdin = strings.NewReader(input)
		output, _ := cmd.CombinedOutput()
		return string(output)
	}

	tierctl("", "run", "--id", "sweep", "--grid", "lr=1,2", "--grid", "depth=3,4", "--", "sh", "-c", `echo $(({lr} * {depth})) > $TASK_RESULT`)
	best := tierctl("", "sql", "--format", "csv", "SELECT labels ->> 'lr', labels ->> 'depth', result FROM tasks ORDER BY result + 0 DESC LIMIT 1")
	contains(t, "the best of the sweep", best, "2,4,8")
	equal(t, "the tasks of one value", len(harness.Get[task.Page](c, "/v1/tasks?label=lr=2&since=1h").Tasks), 2)
	equal(t, "the tasks of the future", len(harness.Get[task.Page](c, "/v1/tasks?since=2999-01-01T00:00:00Z").Tasks), 0)
	equal(t, "what follows it", tierctl("", "run", "--after", "sweep", "--", "echo", "next"), "next\n")
	contains(t, "the refusal", tierctl("", "run", "--after", "nothing", "--", "true"), `after[0]: there is no task or job "nothing"`)
	contains(t, "a node's refusal", node.Do("POST", "/v1/tasks", `{"command": ["true"], "after": ["x"]}`).Want(422).Body, `"field":"after"`)

	equal(t, "what submit prints", tierctl(`
name: nightly
cron: 0 2 * * *
timezone: Europe/Berlin
job:
  labels: {team: etl}
  notify: {url: "`+hook.URL+`", token: hush}
  stages:
    - {name: load, task: {command: ["false"], env: {KEY: secret}}, partitions: [{env: {OTHER: secret}}]}
`, "submit", "-"), "nightly\n")
	contains(t, "the list", tierctl("", "schedule", "pause", "nightly"), "paused")
	tierctl("", "schedule", "run", "--wait", "nightly")
	contains(t, "the last runs", tierctl("", "schedule", "show", "nightly"), "FAIL (exit_code")
	select {
	case notice := <-notices:
		contains(t, "the notice", notice, `Bearer hush {"id":"nightly-`)
		contains(t, "the notice", notice, `"state":"FAIL"`)
	case <-time.After(harness.Patience):
		t.Fatal("no notice came")
	}
	equal(t, "the tasks with the job's label", len(harness.Get[task.Page](c, "/v1/tasks?label=team=etl").Tasks), 1)
	contains(t, "SQL", tierctl("", "sql", "--format", "csv", "SELECT name, paused, j.state FROM schedules JOIN jobs j ON j.schedule = name"), "nightly,1,FAIL")
	if shown := c.DoAs("bob-0123456789abcdef", "GET", "/v1/schedules/nightly", "").Want(200).Body; strings.Contains(shown, "secret") || strings.Contains(shown, "hush") {
		t.Errorf("another user sees %s", shown)
	}
	c.DoAs("bob-0123456789abcdef", "DELETE", "/v1/schedules/nightly", "").Want(403)
	contains(t, "the refusal", c.Do("PUT", "/v1/schedules/x", `{"cron": "0 0 30 2 *", "task": {"command": ["true"]}}`).Want(422).Body, `"field":"cron"`)
	contains(t, "the answer", tierctl("", "schedule", "delete", "nightly"), "deleted")
	c.Do("GET", "/v1/schedules/nightly", "").Want(404)
}

func TestAReaderOfEventsThatStallsDelaysNobody(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	coordinator := f.Coordinator("batch", harness.Tier("main", f.Node("n1")), "history.max=100", "routes.default.tiers=main", "routes.default.when_full=fail")
	f.Start()
	coordinator.AwaitNodes(1)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, coordinator.URL+"/v1/events", nil)
	request.Header.Set("Authorization", "Bearer "+coordinator.Token)
	stalled, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer stalled.Body.Close()

	// These are more events than the log keeps, or the connection can buffer.
	id := strings.Repeat("j", 50)
	coordinator.Do("POST", "/v1/jobs", `{"id": "`+id+`", "stages": [{"name": "s", "count": 50000, "task": {"command": ["true"], "resources": {"cpu": 999}}}]}`).Want(201)
	equal(t, "the job's failures", harness.Get[task.JobStatus](coordinator, "/v1/jobs/"+id+"?wait=1m").Counts.Fail, 50000)
	equal(t, "the next task", coordinator.Run(harness.Shell("true")).State, task.Success)

	// It is not kept what it has missed: its stream ends, and its cursor is too old.
	cursor := ""
	for lines := bufio.NewScanner(stalled.Body); lines.Scan(); {
		if after, is := strings.CutPrefix(lines.Text(), "id: "); is {
			cursor = after
		}
	}
	coordinator.Do("GET", "/v1/events?cursor="+cursor, "").Want(http.StatusGone)
}
