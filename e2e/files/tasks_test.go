package files

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func TestAFolderGoesDownOnceAndOutputsComeBack(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	f.UseTLS()
	tree := f.Tree(2, 2).Up()
	c, laptop := tree.Coordinator, t.TempDir()
	write(t, laptop+"/bin/fit", "#!/bin/sh\nmkdir plots; cat data link $TASK_SETUP/made > plots/all; echo $TASK_INDEX >> data; ls -A > seen\n", 0o755)
	write(t, laptop+"/data", "data\n", 0o644)
	write(t, laptop+"/.tasktierignore", "secret\n", 0o644)
	write(t, laptop+"/secret", "", 0o644)
	check(t, os.Symlink("data", laptop+"/link"))
	run := []string{
		"run", "--count", "16", "--send", ".", "--fetch", "plots/**", "--fetch", "data", "--fetch", "seen", "--to", "results",
		"--setup", "echo $TASK_NODE >> " + f.Dir + "/setups; tr a-z A-Z < data > $TASK_SETUP/made; rm data", "--", "bin/fit",
	}
	wantIn(t, tierctl(t, f, c, laptop, 0, run...), "sent .: 4 files", "fetched 48 files")
	for i := range 16 {
		dir := fmt.Sprint(laptop, "/results/", i)
		want(t, dir, read(dir+"/plots/all")+read(dir+"/data"), fmt.Sprintf("data\ndata\nDATA\ndata\n%d\n", i))
	}
	want(t, "a task's directory", read(laptop+"/results/0/seen"), ".tasktierignore\nbin\ndata\nlink\nplots\nseen\n")
	if said := tierctl(t, f, c, laptop, 0, run...); strings.Contains(said, "sent") {
		t.Errorf("the same folder was sent again:\n%s", said)
	}
	for _, node := range tree.Nodes {
		want(t, "a second set-up on "+node.Name, strings.Count(read(f.Dir+"/setups"), node.Name) > 1, false)
	}
	cached := glob(tree.Cluster.DataDir + "/cache/*/data")
	want(t, "bytes that the coordinator sent", int(c.Metric("tasktier_file_sent_bytes_total")), len(read(cached[0])))

	// Each cache on the way is damaged, in a way that keeps its size.
	for _, path := range glob(f.Dir + "/*/cache/*/data") {
		write(t, path, strings.Replace(read(path), "data\n", "DAMN\n", 1), 0o600)
	}
	want(t, "the file", tierctl(t, f, c, laptop, 0, "run", "--send", ".", "--fetch", "data", "--to", "results", "--", "cat", "data")[:5], "data\n")

	write(t, laptop+"/job/task.yaml", "id: later\ncommand: [cp, data, copy]\nsend: [../data]\noutputs: [copy]\n", 0o644)
	tierctl(t, f, c, laptop, 0, "submit", "--wait", "job/task.yaml")
	for _, node := range tree.Nodes {
		node.Kill()
	}
	tierctl(t, f, c, laptop, 0, "fetch", "later", "--to", "new/folder")
	want(t, "what was fetched from nodes that have gone", read(laptop+"/new/folder/copy"), "data\n")
}

func TestOutputsArriveAsTasksFinish(t *testing.T) {
	t.Parallel()
	f, c, _ := pair(t)
	f.Start()
	laptop := t.TempDir()
	// The first task ends only once the last one's output is on the laptop.
	tierctl(t, f, c, laptop, 0, "run", "--count", "3", "--timeout", "1m", "--fetch", "o", "--", "sh", "-c",
		"touch o; while [ $TASK_INDEX = 0 ] && [ ! -e "+laptop+"/2/o ]; do sleep 0.05; done")
	want(t, "outputs", len(glob(laptop+"/*/o")), 3)
}

func TestASetUpIsWholeOrNotUsed(t *testing.T) {
	t.Parallel()
	f, c, node := pair(t)
	f.Start()
	spec := harness.Shell(`ls "$TASK_SETUP" | wc -l`)
	spec.Rerun, spec.Setup = new(false), harness.Shell(`touch $TASK_SETUP/$$; echo $$ >> $1/runs; until [ -e $1/go ]; do sleep 0.05; done`, f.Dir).Command
	runs := func(n int) []string {
		harness.Eventually(t, fmt.Sprint("the set-up has begun ", n, " times"), func() bool { return len(strings.Fields(read(f.Dir+"/runs"))) == n })
		return strings.Fields(read(f.Dir + "/runs"))
	}
	first := c.Submit(spec)
	status := awaitMessage(t, c, first, "runs its set-up")
	want(t, "its state", fmt.Sprint(status.State, " ", status.Reason, " ", status.Node), "PENDING preparing n1")
	second, third := c.Submit(spec), c.Submit(spec)
	awaitMessage(t, c, third, "waits for another task")
	runs(1)
	c.Do(http.MethodDelete, "/v1/tasks/"+first, "").Want(http.StatusOK)
	want(t, "the first's end", c.Await(first, task.Fail).Reason, task.ReasonTerminated)
	runs(2)
	node.Restart()
	for _, pid := range runs(3)[:2] {
		harness.Eventually(t, "an abandoned set-up has ended", func() bool { return read("/proc/"+pid+"/cmdline") == "" })
	}
	write(t, f.Dir+"/go", "", 0o600)
	for _, id := range []string{second, third} {
		want(t, "attempts", len(c.Await(id, task.Success).Attempts), 1)
		want(t, "files in TASK_SETUP", c.Output(id), "1\n")
	}
	node.Restart()
	c.Run(spec)
	runs(3)
	c.Token = annToken
	c.Run(spec)
	runs(4)

	said := tierctl(t, f, c, f.Dir, 127, "run", "--setup", "echo no such package >&2; exit 3", "--", "true")
	wantIn(t, said, "no such package", "start_failed", "its set-up failed: exited with 3")
	wantIn(t, tierctl(t, f, c, f.Dir, 127, "run", "--timeout", "100ms", "--setup", "sleep 60", "--", "true"), "its set-up failed: still running")
}

func TestASetUpInUseOutlivesTheCachesLimitAndItsMaster(t *testing.T) {
	t.Parallel()
	f, c, node := pair(t)
	node.Set("cache.limit=1KiB")
	if os.Geteuid() == 0 {
		node.Set("node.user=65534")
	}
	f.Start()
	spec := harness.Shell(`until [ -e $1/go ]; do sleep 0.05; done; echo >> d/f && test "$(cat $TASK_SETUP/user)" = "$(id -u)"`, f.Dir)
	spec.Files, spec.Setup = []task.File{put(t, c, "d/f", "text")}, []string{"sh", "-c", "id -u > $TASK_SETUP/user"}
	id := c.Submit(spec)
	c.Await(id, task.Running)
	node.Restart()
	c.Run(task.Spec{Command: []string{"true"}, Setup: []string{"true"}})
	write(t, f.Dir+"/go", "", 0o644)
	c.Await(id, task.Success)
	harness.Eventually(t, "the cache is empty", func() bool { return len(glob(node.DataDir+"/cache/*")) == 0 })
}

func TestBadArchivesAndOutputs(t *testing.T) {
	t.Parallel()
	f, c, node := pair(t, "files.max_size=64KiB")
	f.Start()
	var bomb bytes.Buffer
	w := gzip.NewWriter(&bomb)
	_, err := io.WriteString(w, tarOf(t, map[string]string{"zeros": strings.Repeat("0", 8<<20)}))
	check(t, err, w.Close())
	for archive, why := range map[string]string{
		tarOf(t, map[string]string{"../../escaped": ""}):    "leads out",
		tarOf(t, map[string]string{f.Dir + "/escaped": ""}): "absolute",
		bomb.String(): "more than 64KiB",
		"plain text":  "not a whole tar",
	} {
		file := put(t, c, ".", archive)
		file.Unpack = true
		status := c.Await(c.Submit(task.Spec{Command: []string{"true"}, Files: []task.File{file}}), task.Fail)
		wantIn(t, string(status.Reason)+status.Message, "start_failed", "files[0]", why)
	}
	harness.Eventually(t, "nothing is left", func() bool { return len(glob(node.DataDir+"/run/staging/*")) == 0 })
	want(t, "files outside", len(glob(node.DataDir+"/run/escaped"))+len(glob(f.Dir+"/escaped")), 0)

	write(t, f.Dir+"/private/key", "key", 0o600)
	spec := harness.Shell(`echo made > o; ln -s o near; ln -s $1/key far; ln -s $1 dir; mkfifo pipe; exit 1`, f.Dir+"/private")
	spec.Outputs = []string{"*", "dir/key"}
	status := c.Await(c.Submit(spec), task.Fail)
	want(t, "the outputs of a failure", outputsOf(t, c, status.ID), "near->o o=made")
	wantIn(t, status.Message, "exited with 1", `"dir" was left out`, "2 more")

	spec = harness.Shell("head -c 100000 /dev/zero > big")
	spec.Outputs = []string{"big"}
	status = c.Await(c.Submit(spec), task.Fail)
	wantIn(t, string(status.Reason)+status.Message, "output_failed", "files.max_size")
	spec.Outputs = []string{"typo"}
	status = c.Run(spec)
	want(t, "outputs that nothing matches", status.Message+outputsOf(t, c, status.ID), "no file matched its outputs")

	// The store itself is damaged: the task says so, and sending the file again mends it.
	spec = harness.Shell("cat f")
	spec.Files = []task.File{put(t, c, "f", "sound")}
	for _, path := range glob(c.DataDir + "/files/*/v1/files/*") {
		if read(path) == "sound" {
			write(t, path, "wrong", 0o600)
		}
	}
	wantIn(t, c.Await(c.Submit(spec), task.Fail).Message, "damaged", "send it again")
	put(t, c, "f", "sound")
	want(t, "the file", c.Output(c.Run(spec).ID), "sound")
}

func TestAStageReceivesOutputsThroughARetry(t *testing.T) {
	t.Parallel()
	f, c, _ := pair(t)
	f.Start()
	first := harness.Shell(`echo $TASK_INDEX $TASK_ID > part; test $TASK_INDEX != 1 -o -e $1/mended`, f.Dir)
	first.Outputs = []string{"part"}
	job, err := harness.Client(c).SubmitJob(t.Context(), task.Job{ID: "j", Stages: []task.Stage{
		{Name: "map", Task: first, Count: new(3)},
		{Name: "sum", Task: harness.Shell("grep -r . in | sort"), After: []string{"map"}, Receive: true},
		{Name: "each", Task: harness.Shell("grep -r . in"), Count: new(3), AfterEach: []string{"map"}, Receive: true},
	}})
	check(t, err)
	tierctl(t, f, c, f.Dir, 1, "wait", job.ID)
	write(t, f.Dir+"/mended", "", 0o600)
	c.Restart()
	_, err = harness.Client(c).RetryJob(t.Context(), "j", "k")
	check(t, err)
	c.Await("k.sum.0", task.Success)
	want(t, "what it received", c.Output("k.sum.0"), "in/map/0/part:0 j.map.0\nin/map/1/part:1 k.map.1\nin/map/2/part:2 j.map.2\n")
	want(t, "what one of a pair received", c.Output(c.Await("k.each.1", task.Success).ID), "in/map/1/part:1 k.map.1\n")
	tierctl(t, f, c, f.Dir, 0, "fetch", "k")
	want(t, "what is fetched", read(f.Dir+"/map/0/part")+read(f.Dir+"/map/1/part"), "0 j.map.0\n1 k.map.1\n")
}

func TestLogsOutliveTheirNode(t *testing.T) {
	t.Parallel()
	f, c, node := pair(t)
	f.Start()
	const script = "seq 30000; echo Traceback >&2; exit $1"
	passed := c.Run(harness.Shell(script, "0")).ID
	failed := c.Await(c.Submit(harness.Shell(script, "1")), task.Fail).ID
	whole := c.Output(failed)
	c.Set("logs.archive=all")
	c.Reload()
	kept := c.Run(harness.Shell(script, "0")).ID
	harness.Eventually(t, "the logs are archived", func() bool { return len(glob(c.DataDir+"/files/*/v1/logs/*.std???")) == 4 })
	node.Kill()
	want(t, "all of a stream", c.Output(kept), whole)
	notice, tail, _ := strings.Cut(c.Output(failed), "\n")
	wantIn(t, notice, fmt.Sprint(len(whole)-64<<10, " bytes cut"))
	want(t, "the end of a stream", tail, whole[len(whole)-64<<10:])
	wantIn(t, tierctl(t, f, c, f.Dir, 0, "logs", failed), "Traceback")
	c.Do(http.MethodGet, "/v1/tasks/"+passed+"/logs", "").Want(http.StatusServiceUnavailable)
}
