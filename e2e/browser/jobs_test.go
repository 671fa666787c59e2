//go:build browser

package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestAJobTellsFailedFromCancelledAndSkipped(t *testing.T) {
	t.Parallel()
	c, b := smallFleet(t)
	long := "a-stage-with-" + strings.Repeat("W", 46)
	c.Do(http.MethodPost, "/v1/jobs", script(`{"id": "mixed", "stages": [
		{"name": %s, "count": 6, "task": {"command": ["true"], "resources": {"cpu": 0.1}}},
		{"name": "nap", "count": 2, "task": {"command": ["sleep", "600"], "resources": {"cpu": 0.1}}},
		{"name": "broken", "task": {"command": ["false"], "resources": {"cpu": 0.1}}}]}`, long)).Want(http.StatusCreated)
	harness.Eventually(t, "only the naps are left", func() bool {
		return harness.Get[task.JobStatus](c, "/v1/jobs/mixed").Counts == task.Counts{Running: 2, Success: 6, Fail: 1}
	})
	b.visit("jobs/mixed")
	b.confirm("Cancel job")
	b.see(".aside .legend", "6 succeeded1 failed2 cancelled")
	b.see(".card:last-child tbody tr:first-child", "mixed.broken.0")
	b.count(".track .bad", 1)
	b.count(".track .plain", 2)
	b.count(".notice", 0)
	b.whole(".stage strong")
	b.await("[...document.querySelectorAll('.stage')].every(e => e.scrollHeight <= e.offsetHeight)")

	b.confirm("Retry job")
	b.see(".stage", "6 skipped")
	b.await("!document.body.textContent.includes('0 of 6')")
	b.click(".facts a", "mixed")
	b.see(".notice", "This job has been retried as j-")
	b.look("retried-job")
	b.click("main button", "Retry again")
	b.see("dialog", "It has been retried already")
	b.visit("jobs")
	b.see("tbody tr:last-child", "retried as j-")
}
