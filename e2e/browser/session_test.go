//go:build browser

package browser

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

const readToken = "a+reader's/token=&%41"

// loneNode starts a node that has the user viewer.
func loneNode(t *testing.T) (*harness.Fleet, *harness.Daemon) {
	fleet := harness.New(t)
	return fleet, fleet.Node("n1", "auth.users.viewer.role=read", "auth.users.viewer.token="+readToken).Start()
}

func TestTheLinkOfTierctlSignsIn(t *testing.T) {
	t.Parallel()
	fleet, node := loneNode(t)
	link, err := fleet.Tierctl(node, "ui", "--no-open", "--token", readToken).Output()
	if err != nil {
		t.Fatal(err)
	}
	b := newTab(t, node.URL)
	run(b, chromedp.Navigate(strings.TrimSpace(string(link))))
	b.see("h1", "Overview")
	b.at("")
	for _, entry := range run(b, chromedp.NavigationEntries()).Entries {
		if strings.Contains(entry.URL, "token") {
			t.Errorf("the tab's history has %s", entry.URL)
		}
	}
	run(b, chromedp.Navigate(node.URL))
	b.see("h1", "Overview")
	b.at("")
}

func TestSigningInAndOut(t *testing.T) {
	t.Parallel()
	_, node := loneNode(t)
	b := newTab(t, node.URL)
	b.open("sql")
	b.fill("token", "wrong\r")
	b.see("[role=alert]", "does not know the token")
	b.picture("sign-in")
	b.fill("token", readToken+"\r")
	b.see("h1", "SQL")

	b.click("button", "Sign out")
	b.see("button", "Sign in")
	b.await("localStorage.length === 0")

	// A link pasted into a tab that is open already does not load the document again.
	run(b, chromedp.Evaluate[string](script("location.hash = 'token=' + encodeURIComponent(%s)", readToken)))
	b.see("h1", "SQL")
	b.at("sql")

	b.click("nav a", "Tree")
	node.Set("auth.users.viewer.token=another-token-for-the-viewer")
	node.Reload()
	b.see("[role=alert]", "no longer takes your token")
}

func TestAReaderSeesNoSecretsAndChangesNothing(t *testing.T) {
	t.Parallel()
	_, node := loneNode(t)
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer hook.Close()
	spec := harness.Shell("sleep 600")
	spec.ID, spec.Env, spec.Notify = "export", map[string]string{"PASSWORD": "secret-value"}, &task.Notify{URL: hook.URL, Token: "secret-token"}
	node.Await(node.Submit(spec), task.Running)

	admin := signedIn(t, node.URL, node.Token)
	admin.open("tasks/export")
	admin.see(".chip", "PASSWORD=secret-value")
	admin.offers("Cancel task")
	admin.await("!document.documentElement.outerHTML.includes('secret-token')")

	b := signedIn(t, node.URL, readToken)
	const noSecret = "!document.documentElement.outerHTML.includes('secret-')"
	b.open("tasks/export")
	b.see(".chip", "PASSWORD=<hidden>")
	b.await(noSecret)
	b.offers("")
	b.await("document.querySelector('.sidebar nav').textContent === 'OverviewTreeTasksSQL'")
	b.open("run")
	b.see(".empty", "This needs the role submit")

	b.open("sql")
	b.click("button.chip", "tasks")
	b.see(".result td", "export")
	b.await(noSecret)
}

func TestAnotherSiteHasNoAuthority(t *testing.T) {
	t.Parallel()
	_, node := loneNode(t)
	b := signedIn(t, node.URL, node.Token)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<!doctype html><body>")) }))
	defer other.Close()
	run(b, chromedp.Navigate(other.URL))
	// The request does reach the daemon, with any cookie that the browser has for it.
	answer := run(b, chromedp.Evaluate[string](script(
		`fetch(%s, {method: 'POST', mode: 'no-cors', credentials: 'include', body: '{"command": ["true"]}'}).then(r => r.type, () => 'blocked')`,
		node.URL+"/v1/tasks"), chromedp.EvalAwaitPromise))
	if page := harness.Get[task.Page](node, "/v1/tasks"); answer != "opaque" || len(page.Tasks) > 0 {
		t.Errorf("the answer was %s, and the tasks are %+v", answer, page.Tasks)
	}
	if policy := node.DoAs("", http.MethodGet, "/ui/", "").Want(http.StatusOK).Header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") {
		t.Errorf("another site may frame the dashboard: %s", policy)
	}
}
