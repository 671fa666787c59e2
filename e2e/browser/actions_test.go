//go:build browser

package browser

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// smallFleet starts a coordinator over one node, and signs in to it.
func smallFleet(t *testing.T) (*harness.Daemon, *tab) {
	fleet := harness.New(t)
	coordinator := fleet.Coordinator("main", harness.Tier("one", fleet.Node("n1")))
	fleet.Start()
	coordinator.AwaitNodes(1)
	return coordinator, signedIn(t, coordinator.URL, coordinator.Token)
}

func TestRunAndCancelByKeyboardAlone(t *testing.T) {
	t.Parallel()
	coordinator, b := smallFleet(t)
	b.press("\t")
	b.await("document.activeElement.textContent === 'Skip to the content'")
	b.press("?")
	b.see("dialog", "Keyboard shortcuts")
	b.press(kb.Escape)
	b.count("dialog", 0)

	b.press("gr")
	b.at("run")
	b.press("/echo \"$GREETING\"; sleep 600\t\tlots\r")
	b.see("[role=alert]", "is not a size")
	b.await("document.activeElement.name === 'memory'")
	b.press("\b\b\b\b64MiB\t\t\t\t\t\ttyped\tGREETING=a=b c")
	b.tabTo("Run")
	b.press("\r")
	b.at("tasks/typed")
	b.see(".output", "a=b c\n")

	b.tabTo("Cancel task")
	b.press("\r")
	b.await("document.activeElement.textContent === 'Go back'")
	b.tabTo("Cancel task")
	b.press("\r")
	b.see(".summary", "terminated")
	b.count("dialog", 0)
	if status := coordinator.Await("typed", task.Fail); status.Reason != task.ReasonTerminated || status.Spec.Needs().Memory != 64<<20 {
		t.Errorf("got %+v", status)
	}

	b.press("gc/")
	b.press("a", kb.ModifierCtrl)
	b.press("SELECT nonsense FROM tasks")
	b.press("\r", kb.ModifierCtrl)
	b.see("[role=alert]", "nonsense")
	b.fill("q", "SELECT 6 * 7 AS answer, task_id FROM tasks")
	b.press("\r", kb.ModifierCtrl)
	b.see(".result tr", "42typed")
	b.await("new URLSearchParams(location.search).get('q').startsWith('SELECT 6 * 7')")
}

func TestAnUpdateDisturbsNothing(t *testing.T) {
	t.Parallel()
	coordinator, b := smallFleet(t)
	submit := func(id string) { coordinator.Submit(task.Spec{ID: id, Command: []string{"true"}}) }
	submit("first")
	b.open("tasks")
	b.see("td a", "first")
	b.fill("owner", "half a wor")
	b.tabTo("first")
	submit("second")
	b.see("tbody tr:first-child", "second")
	b.await("document.activeElement.textContent === 'first' && document.querySelector('[name=owner]').value === 'half a wor'")
}

func TestFiltersAndPaging(t *testing.T) {
	t.Parallel()
	coordinator, b := smallFleet(t)
	coordinator.Run(task.Spec{ID: "small", Command: []string{"true"}})
	specs := make([]task.Spec, 120)
	for i := range specs {
		// They fit nowhere, and so wait. Being one batch, they have one time.
		specs[i] = task.Spec{
			ID: fmt.Sprintf("big-%03d", i), Command: []string{"true"},
			Resources: task.Request{MilliCPU: 64_000}, Labels: map[string]string{"tenth": fmt.Sprint(i%10 == 0)},
		}
	}
	if _, err := harness.Client(coordinator).SubmitBatch(t.Context(), specs); err != nil {
		t.Fatal(err)
	}
	b.see("figcaption", "Waitingpeak 120", "1 succeeded")

	b.click("nav a", "Tasks")
	b.see("tbody tr:first-child", "big-119")
	b.see(".tabs a", "all121", "pending120", "success1")
	b.see("tbody tr:last-child", "big-070")
	b.await("document.querySelector('.pager a:last-child').focus() || true")
	b.press("\r")
	b.see("tbody tr:first-child", "big-069")
	b.press("\r")
	b.see("tbody tr:last-child", "small")
	b.count("tbody tr", 21)
	b.await("history.back() || true")
	b.see("tbody tr:first-child", "big-069")

	b.fill("label", "tenth=true\r")
	b.at("tasks?label=tenth%3Dtrue")
	b.count("tbody tr", 12)
	b.fill("q", "BIG-1\r")
	b.count("tbody tr", 2)
	b.click(".tabs a", "success")
	b.click("a", "Clear the filters")
	b.await("document.querySelector('[name=label]').value === ''")
	b.fill("path", "n1\r")
	b.count("tbody tr", 1)
	b.see("tbody tr", "small")
}

func TestCancelAndRetryAJob(t *testing.T) {
	t.Parallel()
	coordinator, b := smallFleet(t)
	coordinator.Do(http.MethodPost, "/v1/jobs", `{"id": "nap", "stages": [{"name": "all", "count": 2, "task": {"command": ["sleep", "600"]}}]}`).Want(http.StatusCreated)
	b.open("jobs/nap")
	b.count(".track .unfinished", 2)
	b.click("button", "Cancel job")
	b.click("dialog button", "Cancel job")
	b.count(".track .plain", 2)
	b.click("button", "Retry job")
	b.click("dialog button", "Retry job")
	b.see(".facts div", "Retry ofnap")
	b.see(".legend", "2 running")
}

func TestDrainAndResume(t *testing.T) {
	t.Parallel()
	coordinator, b := smallFleet(t)
	b.click(".treemap a", "n1")
	for _, step := range []struct {
		button string
		state  tier.State
	}{{"Drain", tier.Draining}, {"Resume", tier.Active}} {
		b.click("main button", step.button)
		b.click("dialog button", step.button)
		b.see(".summary .badge", string(step.state))
		b.count("dialog", 0)
		if got := harness.Get[tier.Tree](coordinator, "/v1/tree").Children[0].State; got != step.state {
			t.Errorf("after %s the node is %s", step.button, got)
		}
	}
}

func TestThemes(t *testing.T) {
	t.Parallel()
	_, node := loneNode(t)
	b := signedIn(t, node.URL, node.Token)
	const red = `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]`
	const light, dark = red + " > 200", red + " < 50"
	b.prefer("dark")
	b.await(dark)
	b.prefer("light")
	b.await(light)
	b.click("button", "Light or dark")
	b.await(dark)
	b.open("tree")
	b.see("h1", "Tree")
	b.await(dark)
	b.click("button", "Light or dark")
	b.await(light)
}
