package tierctl_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// shipped starts a daemon from a file of configs/, changing only where it listens and keeps its data.
func shipped(t *testing.T, d *harness.Daemon, file string, env ...string) *harness.Daemon {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../../configs", file+".properties"))
	if err == nil {
		err = os.WriteFile(d.Config, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	d.Env = append(d.Env, "TASKTIER_HTTP_ADDRESS="+d.Address, "TASKTIER_DATA_DIR="+d.DataDir, "TASKTIER_AUTH_TOKEN="+d.Token)
	d.Env = append(d.Env, env...)
	return d.Start()
}

func TestTheShippedCoordinatorsShareTheShippedTree(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	cluster := shipped(t, f.Branch("prod"), "cluster")
	zone := shipped(t, f.Branch("az-a"), "az", "TASKTIER_TIER_PARENT="+cluster.URL)
	shipped(t, f.Node("n1"), "node", "TASKTIER_TIER_PARENT="+zone.URL, "TASKTIER_NODE_CPU=1")
	coordinator := func(name, file string) *harness.Daemon {
		d := shipped(t, f.Coordinator(name), file, "TASKTIER_TIERS_PROD_URLS="+cluster.URL)
		d.AwaitNodes(1)
		return d
	}
	inZone := task.Spec{Command: []string{"true"}, Placement: &task.Placement{Require: map[string]string{"zone": "a", "disk": "ssd"}}}
	if path := coordinator("main", "coordinator").Run(inZone).Path; path != "prod/az-a/n1" {
		t.Errorf("the task ran on %s", path)
	}

	// The node has room for one task, which each coordinator in turn takes from the one before.
	batch, staging := coordinator("batch", "batch"), coordinator("staging", "staging")
	untilEvicted := harness.Shell(`test "$TASK_ATTEMPT" != 1 || exec sleep 600`)
	stagingTask := staging.Submit(untilEvicted)
	staging.Await(stagingTask, task.Running)
	batchTask := batch.Submit(untilEvicted)
	batch.Await(batchTask, task.Running)
	// A query does not wait, so its coordinator starts only now: it must not go by a summary from amid that eviction.
	query := coordinator("realtime", "realtime").Run(task.Spec{Command: []string{"true"}, Labels: map[string]string{"kind": "query"}})
	if query.Route != "query" {
		t.Errorf("the query took the route %q", query.Route)
	}
	for _, victim := range []task.Status{batch.Await(batchTask, task.Success), staging.Await(stagingTask, task.Success)} {
		if victim.Attempts[0].Reason != task.ReasonPreempted {
			t.Errorf("the first attempt of %s was %+v", victim.ID, victim.Attempts[0])
		}
	}
}
