package upgrade

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

const (
	// jobsFile has jobs that, between them, set every field of the release, and leave each unset or empty.
	// Only preempt is never true, which a coordinator refuses.
	jobsFile = "testdata/jobs.json"
	// jobsBackup is what the release stored of those jobs, with its digests. See TestTheReleasesJobsAreRecognised.
	jobsBackup = "testdata/jobs.backup"
)

// If this fails, the JSON of a Job, Stage or Spec has changed: a new field must be omitempty, and
// the old ones keep their order and encoding. Do not record the backup again.
func TestRecordedJobsAreRecognised(t *testing.T) {
	t.Parallel()
	coordinator := unlinkedCoordinator(harness.New(t))
	restore(t, coordinator, jobsBackup)
	checkResubmissions(t, coordinator.Start())
}

// unlinkedCoordinator declares a coordinator whose tier never starts, so that nothing runs or ends.
func unlinkedCoordinator(f *harness.Fleet) *harness.Daemon {
	return f.Coordinator("coordinator", harness.Tier("main", f.Node("n1")), "history.keep=876000h")
}

func restore(t *testing.T, d *harness.Daemon, backup string) {
	t.Helper()
	cmd := exec.Command(d.Program, "--config", d.Config, "--restore", backup)
	cmd.Env = harness.Environ()
	run(t, cmd)
}

// checkResubmissions sends each job and stage again as it was, and then with one word changed.
func checkResubmissions(t *testing.T, coordinator *harness.Daemon) {
	changed := func(body json.RawMessage) string {
		return strings.Replace(string(body), `"command": [`, `"command": ["env", `, 1)
	}
	for _, body := range readJobs(t) {
		coordinator.Do("POST", "/v1/jobs", string(body)).Want(200)
		coordinator.Do("POST", "/v1/jobs", changed(body)).Want(409)

		job := decode[struct {
			ID     string
			Open   bool
			Stages []json.RawMessage
		}](t, body)
		if job.Open {
			// An open job would take a stage that it did not recognise, as a replacement.
			coordinator.Do("POST", "/v1/jobs/"+job.ID+"/close", "").Want(200)
		}
		for _, stage := range job.Stages {
			path := "/v1/jobs/" + job.ID + "/stages/" + decode[task.Stage](t, stage).Name
			coordinator.Do("PUT", path, string(stage)).Want(200)
			coordinator.Do("PUT", path, changed(stage)).Want(409)
		}
	}
}

func readJobs(t *testing.T) []json.RawMessage {
	text, err := os.ReadFile(jobsFile)
	check(t, err)
	return decode[[]json.RawMessage](t, text)
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	check(t, json.Unmarshal(text, &value))
	return value
}

// run returns the standard output of a command, which must succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &complaints)
	}
	return string(output)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
