//go:build browser

package browser

import (
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

func TestATasksPageListsItsFiles(t *testing.T) {
	t.Parallel()
	node := harness.New(t).Node("n1").Start()
	id := node.Run(harness.Shell(`mkdir "a&b"; echo text >"a&b/$1"`, markup[:30])).ID
	b := signedIn(t, node.URL, node.Token)
	b.visit("tasks/" + id)
	b.click("a", "List them")
	b.click("a", "a&b/")
	b.see("td", markup[:30])
	b.count("#planted", 0)
	b.look("task-files")
}
