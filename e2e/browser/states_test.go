//go:build browser

package browser

import (
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestEmptyAndMissing(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	coordinator := fleet.Coordinator("main", harness.Tier("one", fleet.Branch("prod")))
	fleet.Start()
	b := signedIn(t, coordinator.URL, coordinator.Token)
	b.see("main", "No node has joined it", "Nothing is waiting")
	b.settled()
	b.picture("empty-overview")
	for address, text := range map[string]string{
		"tasks": "No tasks yet", "jobs": "No jobs yet", "services": "No services", "locks": "No locks are held",
		"tasks?state=FAIL": "No tasks match", "tree/prod": "Nothing is below it", "tree/nowhere": "No tier has this path",
		"tasks/nothing": "Not found", "jobs/nothing": "Not found", "services/nothing": "Not found",
		"nonsense": "There is no such page", "locks/more": "There is no such page",
	} {
		b.visit(address)
		b.see(".empty", text)
	}
}

func TestATierMaster(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	branch := fleet.Branch("prod")
	fleet.Node("n1", harness.Under(branch))
	coordinator := fleet.Coordinator("main", harness.Tier("one", branch))
	fleet.Start()
	spec := harness.Shell("echo through the coordinator")
	spec.ID = "greeting"
	coordinator.Run(spec)

	b := signedIn(t, branch.URL, branch.Token)
	b.see(".tile", "n1")
	b.see("figcaption", "1 succeeded")
	b.await("document.querySelector('.sidebar nav').textContent === 'OverviewTreeTasksRunSQL'")
	b.click("nav a", "Tasks")
	b.click("td a", "greeting")
	b.see(".output", "through the coordinator")
	b.open("jobs")
	b.see(".empty", "A tier master has no jobs")

	// It has no queue, so it refuses at once what does not fit.
	b.open("run")
	b.fill("command", "true")
	b.fill("cpu", "64\r")
	b.see(".summary", "unsatisfiable")
	b.see(".way .refused", "unsatisfiable")
	b.see(".empty", "The task never started")
}

func TestADaemonThatGoesAndComesBack(t *testing.T) {
	t.Parallel()
	fleet, node := loneNode(t)
	gate := fleet.Dir + "/gate"
	id := node.Submit(harness.Shell(`echo before; until [ -e "$1" ]; do sleep 0.1; done; echo after`, gate))
	node.Await(id, task.Running)
	b := signedIn(t, node.URL, node.Token)
	b.open("tasks/" + id)
	b.see(".output", "before")

	node.Kill()
	b.see("[role=alert]", "This page is out of date", "The output was cut off")
	b.see(".live", "Retrying")
	b.see(".output", "before")
	b.picture("stale")
	b.click("nav a", "Tree")
	b.see("[role=alert]", "The daemon does not answer")
	b.picture("failed")
	b.await("history.back() || true")

	node.Start()
	b.see(".output", "before")
	node.Run(harness.Shell(`touch "$1"`, gate))
	b.await(`document.querySelector('.output').textContent === 'before\nafter\n'`)
	b.see(".summary", "success")
	b.see(".live", "Final")
	b.settled()
}

func TestASilentNodeIsShown(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	branch := fleet.Branch("prod")
	node := fleet.Node("n1", harness.Under(branch))
	fleet.Start()
	branch.AwaitNodes(1)
	b := signedIn(t, branch.URL, branch.Token)
	b.see(".figure", "all active")
	node.Kill()
	b.see(".tile", "unreachable")
	b.see(".figure", "1 not active")
	b.see(".notice.warn", "n1")
}

func TestLongOutputKeepsItsEnd(t *testing.T) {
	t.Parallel()
	_, node := loneNode(t)
	id := node.Run(harness.Shell("seq 1000000")).ID
	b := signedIn(t, node.URL, node.Token)
	b.open("tasks/" + id)
	b.see(".output", "999999\n1000000\n")
	b.see(".pager", "6.6 MiB, of which this is the end")
	b.await("(e => e.textContent.length <= 200000 && e.scrollTop + e.clientHeight >= e.scrollHeight - 1)(document.querySelector('.output'))")
}
