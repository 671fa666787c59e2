package tierctl_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/cli/deploy"
	"github.com/tasktier/tasktier/internal/testkit/harness"
)

// operator is a user who deploys on loopback addresses, which stand for hosts.
type operator struct {
	t       *testing.T
	fleet   *harness.Fleet
	dir     string
	started map[string]bool
}

func (o *operator) sh(script string, args ...string) (string, error) {
	cmd := exec.CommandContext(o.t.Context(), "sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = o.fleet.Dir, append(harness.Environ(), "PATH="+harness.Bin(o.t)+":"+os.Getenv("PATH"), "DIR="+o.dir)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (o *operator) tierctl(args ...string) (string, error) {
	return o.sh(`. "$DIR/tierctl.env" && exec tierctl "$@"`, args...)
}

// deploy runs tierctl init, and starts the daemons that are new, each in its host's directory.
func (o *operator) deploy(flags ...string) (outcome deploy.Outcome) {
	o.t.Helper()
	output, err := o.sh(`tierctl init "$DIR" --json --port 17700 --task-user '' --config-dir . --data-dir data "$@"`, flags...)
	if err != nil || json.Unmarshal([]byte(output), &outcome) != nil {
		o.t.Fatalf("tierctl init: %v: %s", err, output)
	}
	for _, written := range outcome.Daemons {
		if !o.started[written.URL] {
			o.started[written.URL] = true
			d := o.fleet.Master(written.Unit)
			d.Program, d.Dir, d.Config = filepath.Join(harness.Bin(o.t), written.Program), filepath.Join(o.dir, "hosts", written.Host), written.File
			d.Launch()
		}
	}
	return outcome
}

func TestWhatInitWritesRunsAndCanBeAddedTo(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	o := &operator{t: t, fleet: f, dir: filepath.Join(f.Dir, "it's a fleet"), started: map[string]bool{}}
	// The ports are fixed, so it is the addresses that keep two runs of this test apart.
	network := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(254), rand.IntN(256))
	one, two, three, late := network+"1", network+"2", network+"3", network+"4"
	all := strings.Join([]string{one, two, three}, ",")
	flags := []string{"--coordinator", all, "--zone", "az-a=" + all, "--zone", "az-b=" + one, "--nodes", "az-a=" + two, "--nodes", "az-b=" + three}
	runsAt := func(node, path string) {
		t.Helper()
		harness.Eventually(t, node+" has joined", func() bool {
			tree, _ := o.tierctl("tree")
			return strings.Contains(tree, "─ "+node+" ")
		})
		if output, err := o.tierctl("run", "--node", node, "--", "printenv", "TASK_PATH"); err != nil || !strings.Contains(output, path+"\n") {
			t.Fatalf("a task for %s: %v: %s", path, err, output)
		}
	}

	o.deploy(flags...)
	runsAt(two, "prod/az-a/"+two)
	runsAt(three, "prod/az-b/"+three)

	again := o.deploy(append(flags, "--nodes", late)...)
	if slices.ContainsFunc(again.Written, func(file string) bool { return !strings.Contains(file, late) && file != "fleet.json" }) {
		t.Errorf("adding %s wrote %q", late, again.Written)
	}
	runsAt(late, "prod/"+late)
}
