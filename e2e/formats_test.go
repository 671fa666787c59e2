package e2e

import (
	"archive/zip"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// keeper declares the daemons whose directories are recorded, from the top down.
func keeper(f *harness.Fleet) []*harness.Daemon {
	const forEver = "history.keep=876000h"
	branch := f.Branch("prod", forEver)
	node := f.Node("n1", harness.Under(branch), forEver, "node.cpu=4")
	return []*harness.Daemon{f.Coordinator("coordinator", harness.Tier("main", branch), forEver), branch, node}
}

// formats returns the directory of each recording.
func formats(t *testing.T) []string {
	t.Helper()
	dirs, _ := filepath.Glob("testdata/formats/*")
	if len(dirs) == 0 {
		t.Fatal("testdata/formats is empty")
	}
	return dirs
}

// unpack declares the daemons of a recording, each on a copy of its directory.
func unpack(t *testing.T, format string) []*harness.Daemon {
	t.Helper()
	daemons := keeper(harness.New(t))
	for _, d := range daemons {
		archive, err := zip.OpenReader(filepath.Join(format, d.Name+".zip"))
		if err == nil {
			err = errors.Join(os.CopyFS(d.DataDir, archive), archive.Close(), os.RemoveAll(d.DataDir+"/home.json"))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return daemons
}

func TestDataDirectoriesOfEveryFormatOpen(t *testing.T) {
	t.Parallel()
	for _, format := range formats(t) {
		daemons := unpack(t, format)
		coordinator, branch, node := daemons[0], daemons[1], daemons[2]

		// Each is first asked alone, so that it answers from its own records.
		coordinator.Start()
		checkRecordedCoordinator(t, coordinator)
		coordinator.Stop()
		branch.Start()
		checkRecordedAttempts(t, branch, task.Running)
		branch.Stop()
		node.Set("node.cpu=16")
		node.Start()
		checkRecordedAttempts(t, node, task.Fail)

		branch.Start()
		coordinator.Start()
		checkRecordedWorkGoesOn(t, coordinator)
	}
}

func checkRecordedCoordinator(t *testing.T, c *harness.Daemon) {
	done := c.Await("done", task.Success)
	equal(t, "the result", string(done.Result), `{"rows":7}`)
	equal(t, "the label", done.Spec.Labels["datasource"], "wiki")
	equal(t, "the exit code", *c.Await("failed", task.Fail).ExitCode, 3)
	equal(t, "why it was ended", c.Await("cancelled", task.Fail).Reason, task.ReasonTerminated)
	equal(t, "where the holder runs", c.Await("holder", task.Running).Path, "prod/n1")

	locks := harness.Get[task.Locks](c, "/v1/locks")
	if len(locks.Holders) != 1 || len(locks.Waiters) != 1 || locks.Holders[0].Task != "holder" || locks.Waiters[0].Task != "waiter" {
		t.Errorf("the locks are %+v", locks)
	}
	equal(t, "the job", harness.Get[task.JobStatus](c, "/v1/jobs/etl").Counts, task.Counts{Success: 2, Pending: 3})
	service := harness.Get[task.ServiceStatus](c, "/v1/services/web")
	if len(service.Instances) != 1 || service.Instances[0].Addresses["http"] == "" {
		t.Errorf("the service is %+v", service)
	}
}

// checkRecordedAttempts takes the state of the attempts that were live. A node finds them lost,
// since their peons are gone.
func checkRecordedAttempts(t *testing.T, master *harness.Daemon, live task.State) {
	attempts := map[string]string{}
	for _, status := range harness.Get[task.Page](master, "/v1/tasks").Tasks {
		attempts[status.Task] = status.ID
	}
	equal(t, "the exit code at "+master.Name, *master.Await(attempts["failed"], task.Fail).ExitCode, 3)
	equal(t, "the owner at "+master.Name, master.Await(attempts["holder"], live).Owner, "coordinator")
}

func checkRecordedWorkGoesOn(t *testing.T, c *harness.Daemon) {
	holder := c.Await("holder", task.Success)
	equal(t, "the holder's first attempt", holder.Attempts[0].Reason, task.ReasonLost)
	c.Await("waiter", task.Success)
	c.Await("large", task.Success)
	equal(t, "the output", c.Output("done"), "hello\n")
	equal(t, "the job", harness.Get[task.JobStatus](c, "/v1/jobs/etl?wait=1m").Counts, task.Counts{Success: 5})
	equal(t, "the inputs of a task that had run", c.Output("etl.scan.0"), "a\nb\n")
	equal(t, "the inputs of one that had not", c.Output("etl.load.1"), "y\nz\n")
	harness.Eventually(t, "the service has a new instance", func() bool {
		instances := harness.Get[task.ServiceStatus](c, "/v1/services/web").Instances
		return len(instances) == 1 && instances[0].Healthy && instances[0].Restarts > 0
	})
}

func TestADirectoryOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	for _, d := range keeper(harness.New(t)) {
		if err := os.Mkdir(d.DataDir, 0o700); err != nil {
			t.Fatal(err)
		}
		save(t, filepath.Join(d.DataDir, "format.json"), `{"format": 999}`)
		said, code := invoke(t, d, "--config", d.Config)
		contains(t, "what "+d.Name+" says", said, "has format 999")
		equal(t, "its exit code", code, 1)
		files, _ := os.ReadDir(d.DataDir)
		equal(t, "the files in its directory", len(files), 1)
	}
}
