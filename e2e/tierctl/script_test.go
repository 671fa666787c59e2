// Package tierctl_test runs what users touch against real daemons: tierctl, the Go client and configs/.
package tierctl_test

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tasktier/tasktier/internal/cli/devtree"
	"github.com/tasktier/tasktier/internal/testkit/harness"
)

// TestScripts gives each script a tree of its own: n1 in az-a and n2 in az-b.
func TestScripts(t *testing.T) {
	bin := harness.Bin(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Deadline:            time.Now().Add(4 * time.Minute),
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			tree, err := devtree.Start(t.Context(), devtree.Options{Bin: bin, Zones: 2, Nodes: 1, Settings: []string{"node.cpu=2"}})
			if err != nil {
				return err
			}
			env.Defer(func() {
				if err := errors.Join(tree.Check(), tree.Stop()); err != nil {
					t.Error(err)
				}
			})
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("TASKTIER_URL", tree.URL)
			env.Setenv("TASKTIER_TOKEN", tree.Token)
			env.Setenv("NODE_URL", tree.Daemon("n1").URL)
			env.Setenv("TREE", tree.Dir)
			return nil
		},
	})
}

// exits is exec for a command that must end with the code given first.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}
