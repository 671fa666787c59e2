package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// zoneOfTwo starts a coordinator whose one tier is a branch with the nodes n1 and n2.
func zoneOfTwo(t *testing.T) *harness.Daemon {
	t.Helper()
	f := harness.New(t)
	zone := f.Branch("az")
	for _, name := range []string{"n1", "n2"} {
		f.Node(name, harness.Under(zone))
	}
	coordinator := f.Coordinator("coordinator", harness.Tier("main", zone))
	f.Start()
	coordinator.AwaitNodes(2)
	return coordinator
}

func postJob(d *harness.Daemon, query string, job task.Job) task.JobStatus {
	return harness.As[task.JobStatus](d.Do("POST", "/v1/jobs"+query, jsonOf(job)).Want(201))
}

func endOfJob(d *harness.Daemon, id string) task.JobStatus {
	return harness.Get[task.JobStatus](d, "/v1/jobs/"+id+"?wait=1m")
}

func TestAJobsGraphIsCheckedAndStopsOnFailure(t *testing.T) {
	t.Parallel()
	_, coordinator, _ := pair(t)
	stage := func(name, script string, after ...string) task.Stage {
		return task.Stage{Name: name, Task: harness.Shell(script), After: after}
	}
	refusal := func(stages ...task.Stage) string {
		return coordinator.Do("POST", "/v1/jobs", jsonOf(task.Job{Stages: stages})).Want(422).Body
	}
	contains(t, "a cycle", refusal(stage("a", "true", "b"), stage("b", "true", "a")), "a after b after a")
	contains(t, "an unknown name", refusal(stage("a", "true", "nowhere")), "nowhere")

	bad := stage("bad", "exit 3")
	bad.OnFailure = task.Stop
	job := postJob(coordinator, "?wait=1m", task.Job{Stages: []task.Stage{stage("beside", "exec sleep 600"), bad, stage("behind", "true", "bad")}})
	equal(t, "the reasons", fmt.Sprintln(job.Reason, job.Stages[0].Reason, job.Stages[2].Reason), "exit_code terminated dependency_failed\n")
	equal(t, "the exit code", *job.Stages[1].Failures[0].ExitCode, 3)
}

func TestTierctlRetriesAJobWhoseTasksHaveLeftTheHistory(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	coordinator := f.Coordinator("coordinator", harness.Tier("main", f.Node("n1")), "history.max=1")
	f.Start()
	mended, ran := newGate(f, "mended"), filepath.Join(f.Dir, "ran")
	// The directory is there only while a task runs, so a second at the same time would fail.
	work := harness.Shell(`mkdir "$1.busy" && echo $TASK_INDEX >>"$1" && sleep 0.05 && rmdir "$1.busy" &&
		echo $TASK_INDEX >"$TASK_RESULT" && { [ $TASK_INDEX != 2 ] || [ -e "$2" ]; }`, ran, string(mended))
	job := postJob(coordinator, "?wait=1m", task.Job{ID: "etl", Stages: []task.Stage{
		{Name: "map", Task: work, Count: new(4), MaxParallel: 1},
		{Name: "sum", Task: harness.Shell(`cat "$TASK_UPSTREAM"`), After: []string{"map"}, Upstream: true},
	}})
	equal(t, "the counts", job.Counts, task.Counts{Success: 3, Fail: 2})
	coordinator.Restart()
	harness.Eventually(t, "the task has left the history", func() bool { return coordinator.Do("GET", "/v1/tasks/etl.map.0", "").Status == 404 })
	equal(t, "the counts after a restart", endOfJob(coordinator, "etl").Counts, job.Counts)

	mended.open(t)
	if output, err := f.Tierctl(coordinator, "retry", "--wait", "--id", "again", "etl").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	equal(t, "what ran", strings.Join(linesOf(ran), " "), "0 1 2 3 2")
	var told []string
	for line := range strings.Lines(coordinator.Output("again.sum.0")) {
		var upstream struct {
			ID, Node string
			Result   int
		}
		if err := json.Unmarshal([]byte(line), &upstream); err != nil {
			t.Fatal(err)
		}
		told = append(told, fmt.Sprint(upstream))
	}
	equal(t, "TASK_UPSTREAM", strings.Join(told, ""), "{etl.map.0 n1 0}{etl.map.1 n1 1}{again.map.2 n1 2}{etl.map.3 n1 3}")
}

func TestInputsArriveWhileAStageRunsUntilItsJobIsAbandoned(t *testing.T) {
	t.Parallel()
	f, coordinator, _ := pair(t)
	fed := newGate(f, "fed")
	postJob(coordinator, "", task.Job{ID: "q", Open: true, CloseAfter: task.Duration(200 * time.Millisecond), Stages: []task.Stage{{
		Name: "scan", Task: harness.Shell(fed.wait() + `; echo $(cat "$TASK_INPUTS")`), TargetBytes: 100, MinInputs: 2, MaxInputs: 3,
		Inputs: []task.Input{{Name: "huge", Bytes: 500}, {Name: "a", Bytes: 1}, {Name: "b"}},
	}}})
	coordinator.Await("q.scan.0", task.Running)
	coordinator.Restart()
	if _, err := harness.Client(coordinator).AddInputs(t.Context(), "q", "scan", task.Inputs{
		Inputs: []task.Input{{Name: "a", Bytes: 1}, {Name: "k", Key: "other"}, {Name: "c"}, {Name: "d"}},
	}); err != nil {
		t.Fatal(err)
	}
	fed.open(t)
	job := endOfJob(coordinator, "q")
	equal(t, "the counts", job.Counts, task.Counts{Success: 3})
	contains(t, "the message", job.Message, "was closed after 200ms")
	for i, want := range []string{"huge a\n", "b c d\n", "k\n"} {
		equal(t, "a task's inputs", coordinator.Output(fmt.Sprint("q.scan.", i)), want)
	}

	empty := coordinator.Do("POST", "/v1/jobs?wait=1m", `{"stages": [{"name": "s", "inputs": [], "task": {"command": ["false"]}}]}`)
	equal(t, "a job with no inputs", harness.As[task.JobStatus](empty.Want(201)).State, task.Success)
}

func TestAnEagerStageMakesWayForWhatItFollows(t *testing.T) {
	t.Parallel()
	f, coordinator, _ := pair(t)
	stumble, produced := newGate(f, "stumble"), newGate(f, "produced")
	produce := harness.Shell(stumble.wait()+`; [ $TASK_ATTEMPT -gt 1 ] && touch "$1"`, string(produced))
	produce.Retries = 1
	postJob(coordinator, "", task.Job{ID: "j", Stages: []task.Stage{
		{Name: "produce", Task: produce},
		{Name: "consume", Task: harness.Shell(produced.wait()), Count: new(2), After: []string{"produce"}, Eager: true},
	}})
	coordinator.Await("j.consume.0", task.Running)
	// The second consumer takes the producer's room during its backoff. Neither can end until it runs again.
	stumble.open(t)
	equal(t, "the counts", endOfJob(coordinator, "j").Counts, task.Counts{Success: 3})
}

func TestAStragglerAndARetryGoToAnotherNode(t *testing.T) {
	t.Parallel()
	coordinator := zoneOfTwo(t)
	slow := harness.Shell(`[ $TASK_INDEX.$TASK_ATTEMPT != 1.1 ] || exec sleep 600`)
	job := postJob(coordinator, "?wait=1m", task.Job{ID: "j", Stages: []task.Stage{{Name: "s", Task: slow, Count: new(2), Speculate: true}}})
	equal(t, "the counts", job.Counts, task.Counts{Success: 2})
	straggler := coordinator.Await("j.s.1", task.Success)
	first := straggler.Attempts[0]
	equal(t, "the first attempt's reason", first.Reason, task.ReasonTerminated)
	equal(t, "the winner ran on the same node", straggler.Node == first.Node, false)
	harness.Eventually(t, "the first attempt has ended", func() bool { return !harness.Alive(first.PID) })

	// The key alone would send it back to the same node.
	flaky := harness.Shell(`[ $TASK_ATTEMPT -gt 1 ]`)
	flaky.Retries, flaky.Placement = 1, &task.Placement{Key: "k"}
	retried := coordinator.Run(flaky)
	equal(t, "the retry ran on the same node", retried.Node == retried.Attempts[0].Node, false)
}
