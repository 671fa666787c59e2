package e2e

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/tasktier/tasktier/internal/harness"
	"github.com/tasktier/tasktier/task"
)

var recordFormat = flag.String("record-format", "", "first record data directories in testdata/formats under this `name`; never replace those of a release")

// keeper declares the daemons whose directories are recorded, from the top down.
func keeper(f *harness.Fleet) []*harness.Daemon {
	const forEver = "history.keep=876000h"
	branch := f.Branch("prod", forEver)
	node := f.Node("n1", harness.Under(branch), forEver)
	return []*harness.Daemon{f.Coordinator("coordinator", harness.Tier("main", branch), forEver), branch, node}
}

func recordDirectories(t *testing.T, into string) {
	f := harness.New(t)
	daemons := keeper(f)
	f.Start()
	coordinator := daemons[0]
	post(coordinator, "?wait=1m", `{"id": "done", "command": ["echo", "hello"]}`)
	post(coordinator, "?wait=1m", `{"id": "failed", "command": ["sh", "-c", "exit 3"]}`)
	post(coordinator, "", `{"id": "waiting", "command": ["true"], "resources": {"cpu": 4}}`)
	coordinator.Do("POST", "/v1/jobs", `{"id": "job", "stages": [{"name": "s", "count": 3, "task": {"command": ["true"], "resources": {"cpu": 4}}}]}`).Want(201)
	for _, d := range daemons {
		d.Stop()
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		err := filepath.WalkDir(d.DataDir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type() == fs.ModeSocket {
				return os.Remove(path)
			}
			return err
		})
		if err := errors.Join(err, w.AddFS(os.DirFS(d.DataDir)), w.Close(), os.MkdirAll(into, 0o755)); err != nil {
			t.Fatal(err)
		}
		save(t, filepath.Join(into, d.Name+".zip"), archive.String())
	}
}

func TestDataDirectoriesOfEveryFormatOpen(t *testing.T) {
	t.Parallel()
	if *recordFormat != "" {
		recordDirectories(t, filepath.Join("testdata", "formats", *recordFormat))
	}
	formats, _ := filepath.Glob("testdata/formats/*")
	if len(formats) == 0 {
		t.Fatal("testdata/formats is empty")
	}
	for _, format := range formats {
		f := harness.New(t)
		daemons := keeper(f)
		for _, d := range daemons {
			archive, err := zip.OpenReader(filepath.Join(format, d.Name+".zip"))
			if err == nil {
				err = errors.Join(os.CopyFS(d.DataDir, archive), archive.Close())
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		daemons[2].Set("node.cpu=4")
		f.Start()
		coordinator := daemons[0]
		equal(t, "the exit code", *coordinator.Await("failed", task.Fail).ExitCode, 3)
		coordinator.Await("waiting", task.Success)
		equal(t, "the job", harness.Get[task.JobStatus](coordinator, "/v1/jobs/job?wait=1m").Counts.Success, 3)
		equal(t, "the output", coordinator.Output("done"), "hello\n")
	}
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
