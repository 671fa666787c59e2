//go:build upgrade

package upgrade

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

var (
	releaseFlag = flag.String("release", "", "the `directory` that scripts/release.sh printed")
	record      = flag.Bool("record", false, "write "+jobsBackup+"; only to add jobs, and only with the release that first wrote it")
)

// release returns the directory of the release's source, which has its programs in bin.
func release(t *testing.T) string {
	t.Helper()
	if *releaseFlag == "" {
		t.Fatal("-release is not set; run make test-upgrade")
	}
	return *releaseFlag
}

// useRelease makes a daemon run the release's program from its next start.
func useRelease(t *testing.T, d *harness.Daemon) *harness.Daemon {
	d.Program = filepath.Join(release(t), "bin", filepath.Base(d.Program))
	return d
}

// releaseTierctl runs the release's tierctl against these replicas, and returns what it printed.
func releaseTierctl(t *testing.T, replicas []*harness.Daemon, args ...string) string {
	t.Helper()
	var urls []string
	for _, d := range replicas {
		urls = append(urls, d.URL)
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(release(t), "bin", "tierctl"), args...)
	cmd.Env = append(harness.Environ(), "TASKTIER_URL="+strings.Join(urls, ","), "TASKTIER_TOKEN="+replicas[0].Token)
	return run(t, cmd)
}

func TestTheReleasesJobsAreRecognised(t *testing.T) {
	t.Parallel()
	coordinator := unlinkedCoordinator(harness.New(t))
	current := coordinator.Program
	useRelease(t, coordinator).Start()
	for _, body := range readJobs(t) {
		coordinator.Do("POST", "/v1/jobs", string(body)).Want(201)
	}
	if *record {
		check(t, os.WriteFile(jobsBackup, []byte(coordinator.Do("GET", "/v1/backup", "").Want(200).Body), 0o644))
	}

	jobs, err := os.ReadFile(jobsFile)
	check(t, err)
	schemas := harness.Get[document](coordinator, "/openapi.json").Components.Schemas
	for _, name := range []string{"Job", "Stage", "Partition", "Input", "Spec", "Notify", "Placement", "Lock"} {
		if len(schemas[name].Properties) == 0 {
			t.Errorf("the release has no schema %s", name)
		}
		for field := range schemas[name].Properties {
			if !strings.Contains(string(jobs), `"`+field+`":`) {
				t.Errorf("no job in %s sets %s of %s", jobsFile, field, name)
			}
		}
	}

	coordinator.Stop()
	coordinator.Program = current
	checkResubmissions(t, coordinator.Start())
}
