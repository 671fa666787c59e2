package e2e

import (
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestPlacementOnARealTree(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	prod := f.Branch("prod", "tier.labels.region=eu")
	a, b := f.Branch("az-a", harness.Under(prod), "tier.level=az"), f.Branch("az-b", harness.Under(prod), "tier.level=az", "tier.labels.disk=ssd")
	f.Node("a1", harness.Under(a))
	a2 := f.Node("a2", harness.Under(a))
	f.Node("b1", harness.Under(b))
	c := f.Coordinator("coordinator", harness.Tier("prod", prod))
	f.Start()
	c.AwaitNodes(3)
	run := func(placement string) task.Status {
		return post(c, "?wait=1m", `{"command": ["true"], "placement": `+placement+`}`)
	}
	equal(t, "a pin by name", run(`{"node": "a1"}`).Path, "prod/az-a/a1")
	equal(t, "a pin by path", run(`{"node": "prod/az-b/b1"}`).Node, "b1")
	equal(t, "a pin by URL", run(`{"node": "`+a2.URL+`"}`).Node, "a2")
	equal(t, "inherited labels", run(`{"require": {"region": "eu", "disk": "ssd"}}`).Node, "b1")
	equal(t, "a key's second node", run(`{"key": "part-17"}`).Node, run(`{"key": "part-17"}`).Node)

	const replica = `{"command": ["sleep", "600"], "placement": {"group": "wiki", "apart": "az"}}`
	first, second := post(c, "?wait=1m&until=RUNNING", replica), post(c, "?wait=1m&until=RUNNING", replica)
	if first.State != task.Running || second.State != task.Running || (first.Node == "b1") == (second.Node == "b1") {
		t.Errorf("two replicas are at %q and %q", first.Path, second.Path)
	}
	for spec, why := range map[string]string{
		replica: "lack a place in group wiki",
		`{"command": ["true"], "placement": {"group": "g", "apart": "rack"}}`:                         "3 nodes lack a level named rack",
		`{"command": ["true"], "resources": {"cpu": 999}, "placement": {"require": {"disk": "ssd"}}}`: "needs 999 CPU; 2 nodes lack disk=ssd, 1 node lacks CPU",
	} {
		id := post(c, "", spec).ID
		harness.Eventually(t, "a task waits because of: "+why, func() bool {
			status := harness.Get[task.Status](c, "/v1/tasks/"+id)
			return status.State == task.Pending && strings.Contains(status.Message, why)
		})
	}
}

func TestATierHoldsACoordinatorToItsUsersMaxPriority(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	const token = "the-token-of-staging"
	node := f.Node("n1", "node.cpu=1", "auth.users.staging.token="+token, "auth.users.staging.max_priority=10")
	c := f.Coordinator("staging", harness.Tier("n1", node), "tiers.n1.token="+token, "routes.default.when_full=preempt,fail")
	f.Start()
	c.AwaitNodes(1)
	victim := post(node, "?wait=1m&until=RUNNING", `{"command": ["sleep", "600"], "priority": 5}`)
	greedy := post(c, "?wait=1m", `{"command": ["true"], "priority": 11}`)
	if greedy.Reason != task.ReasonUnsatisfiable || !strings.Contains(greedy.Message, "max_priority") {
		t.Errorf("a priority past the limit gave %+v", greedy.Run)
	}
	equal(t, "a priority within it", post(c, "?wait=1m", `{"id": "fair", "command": ["true"], "priority": 10}`).State, task.Success)
	equal(t, "what the victim is told", node.Await(victim.ID, task.Fail).Message, "preempted by fair of staging, at priority 10")
}
