package inside

import (
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestAnImageGoesOnlyToANodeThatTakesIt(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	top := f.Branch("top")
	none := f.Node("none", harness.Under(top), "node.runtime=none", "node.cpu=16")
	broken := f.Node("broken", harness.Under(top), "node.runtime=no-such-runtime", "node.cpu=16")
	coordinator := f.Coordinator("coordinator", harness.Tier("main", top))
	f.Start()
	coordinator.AwaitNodes(2)
	spec := task.Spec{Command: []string{"true"}, Image: "127.0.0.1:1/never-pulled"}
	refused := none.Await(none.Submit(spec), task.Fail)
	if refused.Reason != task.ReasonUnsatisfiable || !strings.Contains(refused.Message, "container runtime") || !strings.Contains(broken.Log(), "no-such-runtime is not on") {
		t.Errorf("a node with no runtime answered %+v", refused)
	}
	id := coordinator.Submit(spec)
	coordinator.Run(harness.Shell("true"))
	f.Node("unset", harness.Under(top)).Start()
	status := coordinator.Await(id, task.Success)
	if status.Message != "run on the host, not in its image: node.runtime is not set on unset" || len(harness.Get[task.Page](broken, "/v1/tasks?state=FAIL").Tasks) > 0 {
		t.Errorf("it ended as %+v", status)
	}
}
