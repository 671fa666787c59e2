package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestAFullTierRefusesAndTheNextRunsTheTask(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	near := f.Branch("near")
	f.Node("n1", harness.Under(near), "node.cpu=1")
	f.Node("n2", harness.Under(near), "node.cpu=1", "node.resources.gpu=1")
	far := f.Node("far", "node.cpu=1")
	coordinator := f.Coordinator("coordinator", harness.Tier("near", near), harness.Tier("far", far), "routes.default.tiers=near,far")
	f.Start()
	coordinator.AwaitNodes(3)

	const hold = `{"command": ["sleep", "600"]}`
	equal(t, "the node with a GPU", post(near, "?wait=1m&until=RUNNING", `{"command": ["sleep", "600"], "resources": {"gpu": 1}}`).Node, "n2")
	equal(t, "the first task's path", post(coordinator, "?wait=1m&until=RUNNING", hold).Path, "near/n1")
	refused := post(near, "?wait=1m", hold)
	if refused.Reason != task.ReasonInsufficientResources || refused.State != task.Fail || len(refused.Refusals) == 0 || len(refused.Attempts) > 0 {
		t.Errorf("a full branch answered %+v", refused)
	}
	equal(t, "the reason for too much", post(near, "?wait=1m", `{"command": ["true"], "resources": {"memory": "2GiB"}}`).Reason, task.ReasonUnsatisfiable)
	equal(t, "a full node's reason, with no wait", post(f.Daemons()[1], "", hold).Reason, task.ReasonInsufficientResources)
	spilt := post(coordinator, "?wait=1m&until=RUNNING", hold)
	equal(t, "the second task's tier", spilt.Tier, "far")

	// With every tier full the rest wait, and then go by priority.
	order := filepath.Join(f.Dir, "order")
	var ids []string
	for _, priority := range []int{1, 9, 5} {
		spec := harness.Shell(`echo $2 >> "$1"`, order, fmt.Sprint(priority))
		spec.Priority = &priority
		ids = append(ids, coordinator.Submit(spec))
	}
	harness.Eventually(t, "the queue says that all three lack room", func() bool {
		count := 0
		for _, waiting := range harness.Get[struct{ Queue []task.Waiting }](coordinator, "/v1/queue").Queue {
			if waiting.Reason == task.ReasonInsufficientResources {
				count += waiting.Count
			}
		}
		return count == 3
	})
	coordinator.Do("DELETE", "/v1/tasks/"+spilt.ID, "").Want(200)
	for _, id := range ids {
		coordinator.Await(id, task.Success)
	}
	equal(t, "the order", strings.Join(linesOf(order), " "), "9 5 1")
}

func TestDaemonsJoinInAnyOrder(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][]int{"from the top": {0, 1, 2}, "from the node": {2, 1, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tree := harness.New(t).Tree(1, 1)
			id := tree.Coordinator.Start().Submit(harness.Shell("true"))
			masters := slices.Concat([]*harness.Daemon{tree.Cluster}, tree.Zones, tree.Nodes)
			for _, i := range order {
				masters[i].Start()
			}
			equal(t, "the path", tree.Coordinator.Await(id, task.Success).Path, "prod/az-a/n1")
		})
	}
}
