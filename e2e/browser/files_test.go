//go:build browser

package browser

import (
	"io"
	"os"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestATaskShowsItsFilesAndGivesItsOutputs(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	c := f.Coordinator("coordinator", harness.Tier("main", f.Node("n1")))
	f.Start()
	digest, err := harness.Client(c).PutFile(t.Context(), func(w io.Writer) error {
		_, err := io.WriteString(w, "the data")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	c.Submit(task.Spec{
		ID: "fit", Command: []string{"true"}, Files: []task.File{{Digest: digest, Path: "<b>.csv"}}, Outputs: []string{"*.csv"},
		Setup: harness.Shell("until [ -e $1/go ]; do sleep 0.05; done", f.Dir).Command,
	})
	b := signedIn(t, c.URL, c.Token)
	b.visit("tasks/fit")
	b.see(".summary", "preparing", "runs its set-up")
	b.see(".facts", "<b>.csv", digest[:19], "*.csv")
	if err := os.WriteFile(f.Dir+"/go", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	b.see(".facts", "Stored1 file")
	b.look("files")
	saveHere := cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: f.Dir}
	if _, err := chromedp.Call(b.ctx, cdpbrowser.SetDownloadBehavior, saveHere); err != nil {
		t.Fatal(err)
	}
	b.click("button", "Download outputs")
	harness.Eventually(t, "the outputs are saved", func() bool {
		saved, _ := os.ReadFile(f.Dir + "/fit.tar")
		return strings.Contains(string(saved), "the data")
	})
}
