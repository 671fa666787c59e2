package e2e

import (
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestJobsOverREST(t *testing.T) {
	t.Parallel()
	f, coordinator, _ := pair(t)
	call := func(status int, method, path, body string) task.JobStatus {
		t.Helper()
		return harness.As[task.JobStatus](coordinator.Do(method, "/v1/jobs"+path, body).Want(status))
	}

	mended := newGate(f, "mended")
	etl := `{"id": "etl", "stages": [
		{"name": "map", "count": 6, "task": {"command": ["sh", "-c", "[ $TASK_INDEX != 4 ] || [ -e ` + string(mended) + ` ]"]}},
		{"name": "load", "after": ["map"], "task": {"command": ["sh", "-c", "cat $TASK_INPUTS"]}, "partitions": [{"inputs": ["a", "b"]}, {"inputs": ["c"]}]}]}`
	equal(t, "the counts", call(201, "POST", "?wait=1m", etl).Counts, task.Counts{Success: 5, Fail: 3})
	equal(t, "the state", call(200, "POST", "", etl).State, task.Fail)
	equal(t, "the job's successes", len(harness.Get[task.Page](coordinator, "/v1/tasks?job=etl&state=SUCCESS").Tasks), 5)
	mended.open(t)
	equal(t, "the retry's counts", call(201, "POST", "/etl/retry?wait=1m", `{"id": "again"}`).Counts, task.Counts{Success: 3, Skipped: 5})
	call(200, "POST", "/etl/retry", `{"id": "again"}`)
	equal(t, "a partition's inputs", coordinator.Output("again.load.0"), "a\nb\n")

	call(201, "POST", "", `{"id": "plan", "open": true}`)
	call(200, "PUT", "/plan/stages/scan", `{"max_inputs": 2, "task": {"command": ["true"]}}`)
	call(200, "PUT", "/plan/stages/spare", `{"after": ["scan"], "task": {"command": ["false"]}}`)
	call(200, "DELETE", "/plan/stages/spare", "")
	call(200, "PUT", "/plan/stages/limit", `{"task": {"command": ["sleep", "600"]}}`)
	call(200, "POST", "/plan/stages/scan/inputs", `{"inputs": [{"name": "a"}, {"name": "b"}, {"name": "c"}], "sealed": true}`)
	coordinator.Await("plan.limit.0", task.Running)
	coordinator.Do("DELETE", "/v1/jobs/plan/stages/limit", "").Want(409)
	call(200, "POST", "/plan/stages/limit/finish", "")
	plan := call(200, "POST", "/plan/close?wait=1m", "")
	equal(t, "the open job's state", plan.State, task.Success)
	equal(t, "its packed stage", plan.Stages[0].Counts.Success, 2)
	coordinator.Do("PUT", "/v1/jobs/plan/stages/late", `{"task": {"command": ["true"]}}`).Want(409)

	huge := call(201, "POST", "?wait=1m&until=RUNNING", `{"stages": [{"name": "s", "count": 1000000, "task": {"command": ["sleep", "600"]}}]}`)
	equal(t, "the huge job's size", huge.Counts.Pending+huge.Counts.Running, 1_000_000)
	equal(t, "its reason once cancelled", call(200, "DELETE", "/"+huge.ID+"?wait=1m", "").Reason, task.ReasonTerminated)
	equal(t, "the failed jobs", len(harness.Get[struct{ Jobs []task.JobStatus }](coordinator, "/v1/jobs?state=FAIL").Jobs), 2)
	coordinator.Do("GET", "/v1/jobs/none", "").Want(404)
}

func TestServicesAndLocksOverREST(t *testing.T) {
	t.Parallel()
	_, coordinator, _ := pair(t)
	const service = `{"replicas": 2, "task": {"command": ["sleep", "600"], "resources": {"cpu": 0.1}}}`
	coordinator.Do("PUT", "/v1/services/web", service).Want(201)
	coordinator.Do("PUT", "/v1/services/web", service).Want(200)
	harness.Eventually(t, "the service is ready", func() bool {
		return harness.Get[task.ServiceStatus](coordinator, "/v1/services/web").State == task.ServiceReady
	})
	listed := harness.Get[struct{ Services []task.ServiceStatus }](coordinator, "/v1/services").Services
	if len(listed) != 1 || len(listed[0].Instances) != 2 {
		t.Errorf("listed %+v", listed)
	}
	coordinator.Do("DELETE", "/v1/services/web", "").Want(200)
	harness.Eventually(t, "the service has gone", func() bool { return coordinator.Do("GET", "/v1/services/web", "").Status == 404 })

	equal(t, "no locks", coordinator.Do("GET", "/v1/locks", "").Want(200).Body, `{"holders":[],"waiters":[]}`+"\n")
	const locked = `{"command": ["sleep", "600"], "locks": [{"name": "wiki"}]}`
	holder := post(coordinator, "?wait=1m&until=RUNNING", locked)
	waiter := post(coordinator, "", locked)
	locks := harness.Get[task.Locks](coordinator, "/v1/locks")
	if len(locks.Holders) != 1 || locks.Holders[0].Task != holder.ID || len(locks.Waiters) != 1 || locks.Waiters[0].Task != waiter.ID {
		t.Errorf("the locks are %+v", locks)
	}
}
