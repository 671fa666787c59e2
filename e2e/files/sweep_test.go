//go:build files

package files

import (
	"archive/zip"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

var wheels = flag.String("wheels", "", "a `directory` with a wheel of numpy for the python3 of tasks")

// TestTheSweepOfTheReadme runs the README's own words. Every daemon has a disk of its own where the sender's folder is.
func TestTheSweepOfTheReadme(t *testing.T) {
	if *wheels == "" {
		t.Skip("give -wheels, as .ci/suites/files.sh does")
	}
	t.Parallel()
	f := harness.New(t)
	disk, tree := f.Dir+"/disk", f.Tree(2, 1)
	for _, d := range f.Daemons() {
		isolate(t, d, disk, "1g")
		d.Set("data.dir=" + disk + "/data")
	}
	c, laptop := tree.Up().Coordinator, disk+"/laptop"
	check(t, os.CopyFS(laptop, os.DirFS("../../examples/sweep")), os.RemoveAll(laptop+"/results"), os.CopyFS(laptop+"/wheels", os.DirFS(*wheels)))
	// A test reaches no package index.
	write(t, laptop+"/requirements.txt", "--no-index\n--find-links wheels\n"+read(laptop+"/requirements.txt"), 0o644)
	c.Run(harness.Shell("test ! -e $1", laptop))

	sweep := regexp.MustCompile(`(?m)^tierctl run --count 50 (.*\\\n)*.*`).FindString(read("../../README.md"))
	ctl := f.Tierctl(c)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", strings.Replace(sweep, "tierctl", ctl.Path, 1))
	cmd.Dir, cmd.Env = laptop, ctl.Env
	said, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", sweep, err, said)
	}
	wantIn(t, string(said), "on n1", "on n2", "fetched 50 files")
	for i := range 50 {
		model, err := zip.OpenReader(fmt.Sprintf("%s/results/%d/model.npz", laptop, i))
		check(t, err)
		want(t, "the model's first array", model.File[0].Name, "weights.npy")
		model.Close()
	}
}
