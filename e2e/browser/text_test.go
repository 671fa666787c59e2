//go:build browser

package browser

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

const markup = `"'><img id=planted src=x onerror=alert(1)><script id=planted>alert(1)</script>' OR 1=1 --`

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	node := fleet.Node("n1", "tier.labels.rack="+markup)
	coordinator := fleet.Coordinator("main", harness.Tier("one", node))
	fleet.Start()
	coordinator.Run(harness.Shell("true"))
	spec := harness.Shell(`printf '%s\n\033[31mred\033[0m\n10%%\r100%%\n\377' "$1"; echo "$1" >&2; sleep 600`, markup)
	spec.ID, spec.Env = "odd", map[string]string{"A": markup}
	spec.Labels = map[string]string{"note": markup, "<b>": "long" + strings.Repeat("g", 200)}
	spec.Locks = []task.Lock{{Name: markup}}
	coordinator.Await(coordinator.Submit(spec), task.Running)
	coordinator.Do(http.MethodPost, "/v1/tasks?wait=1m", script(`{"id": "missing", "command": [%s]}`, markup)).Want(http.StatusCreated)

	b := signedIn(t, coordinator.URL, coordinator.Token)
	b.resize(380, 800)
	for _, c := range []struct{ address, selector, text string }{
		{"tasks/odd", ".output", markup + "\nred\n100%\n"},
		{"tasks/odd?stream=stderr", ".output", markup},
		{"tasks/odd", ".chip", "A=" + markup},
		{"tasks/missing", ".summary", "<img id=planted"},
		{"tasks", ".chip", "note=" + markup},
		{"locks", "td", markup},
		{"tree/n1", ".chip", "rack=" + markup},
		{"tree/" + url.PathEscape(markup), "h1", markup},
		{"tasks?label=" + url.QueryEscape("note="+markup), ".pager", "1 task,"},
		{"tasks?owner=" + url.QueryEscape("' OR ''='") + "&q=%00&before=%27~%27", ".empty", "No tasks match"},
		{"tasks?owner=" + url.QueryEscape("' OR ''='"), ".empty", "No tasks match"},
	} {
		b.visit(c.address)
		b.see(c.selector, c.text)
		b.settled()
		b.count("#planted, main b", 0)
	}

	b.open("sql?q=" + url.QueryEscape(`SELECT name AS "<b>" FROM locks`))
	b.see(".empty", "No query has run")
	b.click("button", "Run query")
	b.see("td", markup)
	b.see("th", "<b>")
	b.count("#planted, main b", 0)
}
