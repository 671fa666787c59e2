package backends

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/command"
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/testkit/conformance"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// cluster is a manager, as real daemons are told of it.
type cluster struct {
	conformance.Subject
	kind     string
	settings []string
}

func TestCommand(t *testing.T) {
	programs, _ := conformance.LocalPrograms(t)
	c := cluster{kind: "command", Subject: conformance.Subject{
		Connect: func(owner string) (managed.Manager, error) { return command.New(programs, owner), nil },
		Poll:    50 * time.Millisecond, Shared: t.TempDir(), Small: task.Resources{MilliCPU: 100}, Whole: task.Resources{MilliCPU: 8000},
	}}
	c.settings = []string{
		"command.start=" + programs.Start, "command.status=" + programs.Status, "command.list=" + programs.List,
		"command.stop=" + programs.Stop, "command.logs=" + programs.Logs, "command.cpu=16",
	}
	t.Run("spill", func(t *testing.T) { spill(t, c) })
	t.Run("pool", func(t *testing.T) { grow(t, c) })
	t.Run("what only a node can do", func(t *testing.T) { refuseByName(t, c) })
}

func refuseByName(t *testing.T, c cluster) {
	f := harness.New(t)
	coordinator := f.Coordinator("main", harness.Tier("cluster", f.Master("cluster", append(c.settings, "tier.kind="+c.kind)...)))
	f.Start()
	coordinator.AwaitNodes(1)
	for name, stage := range map[string]string{
		"gang":  `"count": 2, "gang": {}, "task": {"command": ["true"]}`,
		"files": `"task": {"command": ["true"], "outputs": ["model"]}`,
		"setup": `"task": {"command": ["true"], "setup": ["true"]}`,
	} {
		coordinator.Do(http.MethodPost, "/v1/jobs", `{"id": "j-`+name[1:]+`", "stages": [{"name": "s", `+stage+`}]}`).Want(http.StatusCreated)
		if s := harness.Get[task.JobStatus](coordinator, "/v1/jobs/j-"+name[1:]).Stages[0]; s.Reason != task.ReasonUnsatisfiable || !strings.Contains(s.Message, name) {
			t.Errorf("a stage with %s is %s: %s", name, s.Reason, s.Message)
		}
	}
}

// held returns a task that runs until let is called, and then runs the script.
func held(t *testing.T, c cluster, needs task.Resources, script string) (spec task.Spec, let func()) {
	dir, err := os.MkdirTemp(c.Shared, "")
	if err != nil {
		t.Fatal(err)
	}
	spec = harness.Shell(conformance.Held+script, dir+"/task")
	spec.Resources = task.Request(needs)
	return spec, func() {
		if err := os.WriteFile(dir+"/task.go", nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// spill has a route go from a node into the cluster, and another the other way.
func spill(t *testing.T, c cluster) {
	f := harness.New(t)
	node := f.Node("onprem", "node.cpu=32", "node.memory=64GiB", "node.resources.seat=1")
	leaf := f.Master("cluster", append(c.settings, "tier.kind="+c.kind, c.kind+".poll="+c.Poll.String())...)
	coordinator := f.Coordinator("main", harness.Tier("onprem", node), harness.Tier("cluster", leaf),
		"routes.default.tiers=onprem,cluster", "routes.back.tiers=cluster,onprem")
	f.Start()
	coordinator.AwaitNodes(2)

	filler, letFiller := held(t, c, task.Resources{MilliCPU: 32000}, "")
	if status := coordinator.Await(coordinator.Submit(filler), task.Running); status.Tier != "onprem" {
		t.Fatalf("the first task ran in %s", status.Tier)
	}
	spilt, letSpilt := held(t, c, c.Small, `echo "$TASK_ID"; echo '{"n":1}' >"$TASK_RESULT"; exit 3`)
	id := coordinator.Submit(spilt)
	coordinator.Await(id, task.Running)
	harness.Eventually(t, "its output shows", func() bool { return coordinator.Output(id) == "held\n" })
	leaf.Kill()
	letSpilt()
	leaf.Set(c.kind + ".queue_timeout=1s")
	leaf.Start()
	status := coordinator.Await(id, task.Fail)
	if status.Tier != "cluster" || status.ExitCode == nil || *status.ExitCode != 3 || string(status.Result) != `{"n":1}` || len(status.Attempts) != 1 {
		t.Errorf("the task that spilt ended as %+v", status)
	}
	if got := coordinator.Output(id); got != "held\n"+id+"\n" {
		t.Errorf("it said %q", got)
	}

	fenced := harness.Shell("true")
	fenced.Fenced = true
	body, _ := json.Marshal(fenced)
	if reply := leaf.Do(http.MethodPost, "/v1/tasks?wait=1m", string(body)); !strings.Contains(reply.Body, "unsatisfiable") || !strings.Contains(harness.As[task.Status](reply).Message, "fenced") {
		t.Errorf("a fenced task gave %d %s", reply.Status, reply.Body)
	}

	// Now someone else fills the cluster, which the leaf can learn only by asking for room.
	letFiller()
	stranger := conformance.NewRig(t, c.Subject)
	hog := stranger.Shell(conformance.Held)
	hog.Resources = c.Whole
	stranger.Hold(hog)
	back := harness.Shell("true")
	back.Route, back.Resources = "back", task.Request(c.Whole)
	status = coordinator.Run(back)
	if status.Tier != "onprem" || len(status.Refusals) == 0 || !strings.Contains(status.Refusals[0].Message, "did not place it") {
		t.Errorf("the task that the cluster could not place ended as %+v", status)
	}
}

// grow has a pool go from no nodes to one inside the cluster, and back.
func grow(t *testing.T, c cluster, settings ...string) {
	f := harness.New(t)
	settings = append(settings, "pool.provider="+c.kind, "pool.max=1", "pool.idle_after=2s", "pool.node.cpu=0.5", "pool.node.memory=256MiB")
	branch := f.Branch("borrowed", append(settings, c.settings...)...)
	coordinator := f.Coordinator("main", harness.Tier("borrowed", branch), "routes.default.tiers=borrowed", "routes.default.when_full=grow,wait")
	f.Start()

	// A fenced task shows that there are peons and leases.
	spec, let := held(t, c, task.Resources{MilliCPU: 500}, "echo done")
	spec.Fenced = true
	id := coordinator.Submit(spec)
	coordinator.Await(id, task.Running)
	if pids := processesWith(f.Token); len(pids) > 0 {
		t.Errorf("the token is in the arguments of %v", pids)
	}
	// The branch's port is this test's alone, so what names it as its parent is the test's own.
	ours := "tier.parent=" + branch.URL + "\x00"
	masters := slices.DeleteFunc(processesWith(ours), func(pid int) bool {
		name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
		return string(name) != "tiermaster\n"
	})
	if len(masters) != 1 || syscall.Kill(masters[0], syscall.SIGKILL) != nil {
		t.Fatalf("the node's masters are %v", masters)
	}
	let()
	if status := coordinator.Await(id, task.Success); len(status.Attempts) != 1 {
		t.Errorf("the task ended as %+v", status)
	}
	if got := coordinator.Output(id); got != "held\ndone\n" {
		t.Errorf("it said %q", got)
	}
	harness.Eventually(t, "the node is given back", func() bool {
		kept := func(m tier.Machine) bool { return m.State != tier.MachineStopping }
		return !slices.ContainsFunc(harness.Get[tier.Pool](branch, "/v1/pool").Machines, kept) && len(processesWith(ours)) == 0
	})
}

// processesWith finds those whose arguments have this text.
func processesWith(text string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if arguments, _ := os.ReadFile(file); strings.Contains(string(arguments), text) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}
