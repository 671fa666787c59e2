//go:build upgrade

package upgrade

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// The release stores a spec with each notice, so this job's failure is a commit of over 1 GiB, which each
// of its cores tries again. It takes the release about 3 GiB to get there.
func TestADirectoryThatTheReleaseCannotCommitToRecovers(t *testing.T) {
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) }))
	defer hook.Close()
	f := harness.New(t)
	node := f.Node("n1", "node.cpu=1")
	coordinator := f.Coordinator("coordinator", harness.Tier("main", node), "routes.strict.tiers=main", "routes.strict.when_full=fail")
	current := coordinator.Program
	useRelease(t, coordinator)
	f.Start()
	coordinator.AwaitNodes(1)

	part := strings.Repeat("<", 1000) + strings.Repeat("x", 63_000)
	heavy := task.Spec{
		Command: []string{"true", part, part, part, part}, Route: "strict", Resources: task.Request{MilliCPU: 2000}, Notify: &task.Notify{URL: hook.URL},
	}
	body, err := json.Marshal(task.Job{ID: "j", Stages: []task.Stage{
		{Name: "a", Task: task.Spec{Command: []string{"true"}}}, {Name: "b", Task: heavy, After: []string{"a"}, Count: new(5000)},
	}})
	check(t, err)
	coordinator.Do("POST", "/v1/jobs", string(body)).Want(201)
	harness.Eventually(t, "the release fails to commit", func() bool { return strings.Contains(coordinator.Log(), "is over the limit of") })
	coordinator.Kill()

	coordinator.Program = current
	coordinator.Start()
	if job := harness.Get[task.JobStatus](coordinator, "/v1/jobs/j?wait=1m"); job.Counts != (task.Counts{Success: 1, Fail: 5000}) {
		t.Errorf("the job is %s, with %+v", job.State, job.Counts)
	}
	if status := coordinator.Run(task.Spec{Command: []string{"true"}}); status.State != task.Success {
		t.Errorf("a later task is %s: %s", status.State, status.Message)
	}
}
