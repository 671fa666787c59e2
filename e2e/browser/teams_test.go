//go:build browser

package browser

import (
	"net/http"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

func TestTeamsShowShareAgainstUseAndWorkIsHeld(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	c := f.Coordinator("coordinator", harness.Tier("main", f.Node("n1", "node.cpu=8", "node.resources.gpu=4")),
		"auth.users.ann.token=ann-secret", "auth.users.ann.team=ml", "teams.ml.share=3", "teams.ml.max.cpu=2")
	f.Start()
	c.AwaitNodes(1)
	c.Do(http.MethodPost, "/v1/tasks", `{"command": ["sleep", "600"], "resources": {"cpu": 4}}`).Want(http.StatusCreated)
	c.DoAs("ann-secret", http.MethodPost, "/v1/jobs",
		`{"id": "j", "stages": [{"name": "s", "count": 5, "task": {"command": ["sleep", "600"], "resources": {"gpu": 1}}}]}`).Want(http.StatusCreated)

	b := signedIn(t, c.URL, "ann-secret")
	b.visit("teams?range=1m")
	b.see("tbody tr", "ml375%50%", "2 CPU · 2 gpu2 CPU3")
	b.see("figure .slice:last-child .tip", "25 % used", "75 % entitled")
	b.see("figure .slice:last-child .tip", "50 % used", "25 % entitled")
	b.see("th", "gpu-hours")
	b.look("teams")
	b.click(".tabs a", "gpu")
	b.see("figure .slice:last-child .tip", "50 % used", "75 % entitled")

	b.visit("jobs/j")
	b.see(".facts", "Teamml", "Core-hours")
	b.confirm("Hold")
	b.see(".summary", "held")
	b.visit("tasks/j.s.4")
	b.see(".summary", "waits for the job j to be released")
	b.visit("jobs/j")
	b.confirm("Release")
	b.offers("Hold, Cancel job")
}
