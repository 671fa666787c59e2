//go:build browser

package browser

import (
	"net/http"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// look checks the page at three widths, and saves its pictures.
func (b *tab) look(name string) {
	b.t.Helper()
	for suffix, width := range map[string]int64{"": 1360, "-820": 820, "-390": 390} {
		b.resize(width, 860)
		b.await("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
		b.picture(name + suffix)
	}
	b.resize(1360, 860)
}

// confirm presses a button of the page, and then that of its dialog.
func (b *tab) confirm(label string) {
	b.t.Helper()
	b.click("main button", label)
	b.click("dialog button", label)
	b.count("dialog", 0)
}

// offers waits until the page's buttons that change something are exactly these.
func (b *tab) offers(labels string) {
	b.t.Helper()
	b.await(script("[...document.querySelectorAll('button.action')].map(e => e.textContent).join(', ') === %s", labels))
}

// twoZones starts n1 in az-a and n2 in az-b, and runs the task "long" on one, whose zone and node it returns.
func twoZones(t *testing.T) (c, zone, node *harness.Daemon, path string, b *tab) {
	tree := harness.New(t).Tree(2, 1)
	for _, z := range tree.Zones {
		z.Set("tier.lost_after=3s")
	}
	c = tree.Up().Coordinator
	status := c.Await(c.Submit(task.Spec{ID: "long", Command: []string{"sleep", "600"}}), task.Running)
	i := 0
	if status.Node != tree.Nodes[0].Name {
		i = 1
	}
	return c, tree.Zones[i], tree.Nodes[i], status.Path, signedIn(t, c.URL, c.Token)
}

func TestADrainCanBeEscalatedAndSaysWhoseItIs(t *testing.T) {
	t.Parallel()
	c, zone, _, path, b := twoZones(t)
	b.visit("tree/prod/" + zone.Name)
	b.confirm("Drain")
	b.offers("Evict, Resume")

	b.visit("tree/" + path)
	b.see(".notice", "because prod/"+zone.Name+", above it, is being drained")
	b.offers("Evict")
	b.look("drained-from-above")
	b.confirm("Evict")
	b.offers("Lift its own drain")
	harness.Eventually(t, "the task runs elsewhere", func() bool {
		status := harness.Get[task.Status](c, "/v1/tasks/long")
		return status.State == task.Running && status.Path != path
	})
	b.confirm("Lift its own drain")
	b.offers("Evict")
}

func TestANodeThatItsPoolGivesBackCannotBeResumed(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	branch := fleet.Branch("prod", "pool.provider=process", "pool.min=0", "pool.max=1", "pool.node.cpu=1").Start()
	branch.Do(http.MethodPost, "/v1/pool/grow", `{"nodes": 1}`).Want(http.StatusOK)
	branch.AwaitNodes(1)
	status := branch.Await(branch.Submit(harness.Shell("sleep 600")), task.Running)
	branch.Do(http.MethodPost, "/v1/pool/shrink", `{"nodes": 1}`).Want(http.StatusOK)
	b := signedIn(t, branch.URL, branch.Token)
	b.see(".tile", status.Node)
	b.whole(".tile strong")
	b.look("pool-node")
	b.visit("tree/" + status.Path)
	b.see(".notice", "because its pool is giving it back")
	b.offers("Evict")
}

func TestADeadNodeSaysWhereItsTasksWent(t *testing.T) {
	t.Parallel()
	c, zone, node, path, b := twoZones(t)
	node.Kill()
	var status task.Status
	harness.Eventually(t, "the task runs elsewhere", func() bool {
		status = harness.Get[task.Status](c, "/v1/tasks/long")
		return status.State == task.Running && status.Path != path
	})
	b.visit("tree/" + path)
	b.see("tbody tr", "long", "running"+status.Path)
	b.count(".figure", 0)
	b.look("dead-node")

	zone.Kill()
	b.visit("tree/prod/" + zone.Name)
	b.see(".empty", "What is below it is not known")
	b.see("tbody tr", status.Path)
	b.offers("")
}

func TestChartsDrawEveryAttempt(t *testing.T) {
	t.Parallel()
	c, b := smallFleet(t)
	// The first attempt spans several of the chart's instants, and the wait for the second at most one or two.
	spec := harness.Shell(`[ $TASK_ATTEMPT = 2 ] && exec sleep 600; sleep 6; exit 1`)
	spec.ID, spec.Retries = "twice", 1
	c.Submit(spec)
	harness.Eventually(t, "the second attempt runs", func() bool {
		status := harness.Get[task.Status](c, "/v1/tasks/twice")
		return status.State == task.Running && len(status.Attempts) == 2
	})
	c.Do(http.MethodDelete, "/v1/tasks/twice", "")
	first := c.Await("twice", task.Fail).Attempts[0]
	b.visit("?range=1m")
	b.see("figcaption", "0 failed", "1 cancelled")
	midway := first.StartedAt.Add(first.FinishedAt.Sub(first.StartedAt) / 2).Local().Format("15:04:05")
	b.see(".tip", midway+"1 running", midway+"0 waiting")
	b.visit("tasks/twice")
	b.see(".summary .badge", "cancelled")
}

func TestATimelineSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	c := fleet.Coordinator("main", harness.Tier("one", fleet.Node("n1")), "history.max=3")
	fleet.Start()
	c.Do(http.MethodPost, "/v1/jobs?wait=1m", `{"id": "many", "stages": [{"name": "all", "count": 8, "task": {"command": ["true"]}}]}`)
	b := signedIn(t, c.URL, c.Token)
	b.visit("jobs/many")
	b.see(".notice", "Some attempts have left the history")
}

func TestAPageSaysWhetherItIsLive(t *testing.T) {
	t.Parallel()
	c, b := smallFleet(t)
	b.visit("tasks/" + c.Run(harness.Shell("true")).ID)
	b.see(".live", "Final")
	b.see("time", "s ago")

	c.Do(http.MethodPut, "/v1/services/web", `{"task": {"command": ["sleep", "600"]}}`).Want(http.StatusCreated)
	b.visit("services/web")
	b.see(".gauge", "1 of 1 healthy")
	c.Do(http.MethodDelete, "/v1/services/web", "")
	b.see(".empty", "Not found")
	b.count(".gauge", 0)

	b.visit("locks")
	b.see(".empty", "No locks are held")
	c.Pause()
	b.see(".live", "No answer")
	b.see(".notice", "may be out of date")
	c.Resume()
	b.see(".live", "Live")
}
