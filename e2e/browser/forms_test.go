//go:build browser

package browser

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// holds waits until a field has a value.
func (b *tab) holds(name, value string) {
	b.t.Helper()
	b.await(script("document.querySelector(%s)?.value === %s", "main [name="+name+"]", value))
}

// whole waits until the elements that a selector finds are shown, with none of their text cut off.
func (b *tab) whole(selector string) {
	b.t.Helper()
	b.await(script(`(all => all.length && all.every(e => e.offsetWidth && e.scrollWidth <= e.offsetWidth + 1))([...document.querySelectorAll(%s)])`, selector))
}

func TestTheRunFormReadsAsAFlagDoesAndIsKept(t *testing.T) {
	t.Parallel()
	c, b := smallFleet(t)
	b.visit("run")
	typed := map[string]string{"command": "true", "id": "once", "cpu": "500m", "timeout": "1d", "retries": "010", "env": "A = b", "labels": "team=vision "}
	for name, text := range typed {
		b.fill(name, text)
	}
	b.fill("memory", "4096\r")
	b.see("[role=alert]", "give a unit")
	b.fill("memory", "\r")
	b.at("tasks/once")
	spec := c.Await("once", task.Success).Spec
	if spec.Env["A"] != "b" || spec.Labels["team"] != "vision" || spec.Resources.MilliCPU != 500 || spec.Retries != 10 || spec.Timeout != task.Duration(24*time.Hour) {
		t.Errorf("got %+v", spec)
	}

	b.await("history.back() || true")
	for name, text := range typed {
		b.holds(name, text)
	}
	b.click("main button", "Run")
	b.see("[role=alert]", "once ran already, and ended")
	b.look("ran-already")

	c.Run(harness.Shell("true"))
	b.visit("tasks")
	b.count("tbody tr", 2)
	b.fill("label", " team = vision ")
	b.click(".tabs a", "success")
	b.at("tasks?label=team+%3D+vision&state=SUCCESS")
	b.count("tbody tr", 1)
	b.await("history.back() || true")
	b.holds("label", "")
}

func TestTheConsoleKeepsTheQueryAndShowsWholeCells(t *testing.T) {
	t.Parallel()
	c, b := smallFleet(t)
	c.Await(c.Submit(harness.Shell("exit 3", strings.Repeat("long ", 60))), task.Fail)
	b.visit("sql")
	b.fill("q", "SELECT 'mine'")
	b.click("button.chip", "tasks")
	b.see(".result td", "long long")
	b.holds("q", "SELECT 'mine'")
	b.whole(".cell")
	b.look("sql-cells")
	b.click("button.chip", "Failed in the last hour")
	b.see(".result th", "finished_at")
	b.see(".result td", "exited with 3")
	b.click("button.chip", "CPU by owner")
	b.see(".result th", "core_seconds_held")
	b.click("button", "Put my query back")
	b.holds("q", "SELECT 'mine'")
}

func TestAFailureIsEasyToFindAndRead(t *testing.T) {
	t.Parallel()
	c, b := smallFleet(t)
	for _, script := range []string{"echo noise; echo broken >&2; exit 1", "echo broken; exit 1"} {
		b.visit("tasks/" + c.Await(c.Submit(harness.Shell(script)), task.Fail).ID)
		b.see(".output", "broken")
	}

	const service = `{"task": {"command": ["sh", "-c", "COMMAND"], "ports": ["a-port-with-a-rather-long-name"], "resources": {"cpu": 0.1}}}`
	c.Do(http.MethodPut, "/v1/services/web", strings.Replace(service, "COMMAND", "sleep 600", 1)).Want(http.StatusCreated)
	b.visit("services/web")
	b.see(".gauge", "1 of 1 healthy")
	c.Do(http.MethodPut, "/v1/services/web", strings.Replace(service, "COMMAND", "exit 7", 1)).Want(http.StatusOK)
	b.see(".summary", "halted")
	b.resize(390, 860)
	b.whole("td .chip")
	b.look("halted")
	b.click(".summary a", "web.0.r2")
	b.see("tbody", "exited with 7")
}

func TestEachTabKeepsItsUser(t *testing.T) {
	t.Parallel()
	_, node := loneNode(t)
	b := signedIn(t, node.URL, node.Token)
	b.see("#user", "(admin)")
	ctx, cancel := chromedp.NewContext(b.ctx)
	defer cancel()
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1360, 860)); err != nil {
		t.Fatal(err)
	}
	other := &tab{t, ctx, node.URL}
	other.open("tree/n1#token=" + url.PathEscape(readToken))
	other.see("#user", "viewer (read)")
	other.see(".summary", "active")
	other.offers("")

	b.open("run")
	b.see("#user", "(admin)")
	b.fill("command", "true")
	b.fill("id", "mine\r")
	b.at("tasks/mine")

	other.click("button", "Sign out")
	b.see("button", "Sign in")
}
