package e2e

import (
	"os/exec"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestACopyOfANodesDirectoryHarmsNothing(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	zone := f.Branch("az-a").Start()
	node := f.Node("n1", harness.Under(zone)).Start()
	zone.AwaitNodes(1)
	end := newGate(f, "end")
	running, _ := startReady(t, zone, harness.Shell("echo ready; "+end.wait()))

	// The second is as the first release left it, with no home.json.
	for _, script := range []string{`cp -a "$1" "$2"`, `cp -a "$1" "$2" && rm "$2/home.json"`} {
		twin := f.Node("n1", harness.Under(zone))
		if said, err := exec.Command("sh", "-c", script, "sh", node.DataDir, twin.DataDir).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
		twin.Launch()
		equal(t, "the copy's exit code", twin.ExitCode(), 1)
		contains(t, "the copy's log", twin.Log(), "is a copy of "+node.DataDir)
	}
	end.open(t)
	equal(t, "the task's pid", zone.Await(running.ID, task.Success).PID, running.PID)
}
