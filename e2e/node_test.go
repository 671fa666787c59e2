package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/deadhand"
	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// startReady submits a script, and returns its status and its peon once it has printed "ready".
func startReady(t *testing.T, d *harness.Daemon, spec task.Spec) (task.Status, proc.ID) {
	t.Helper()
	status := d.Await(d.Submit(spec), task.Running)
	harness.Eventually(t, "the task is ready", func() bool { return strings.Contains(d.Output(status.ID), "ready") })
	process, _ := proc.Find(status.PID)
	peon, found := proc.Find(process.Parent)
	if !found {
		t.Fatalf("the task with pid %d has no peon", status.PID)
	}
	return status, peon.ID
}

func TestTasksOutliveTheirNodeMaster(t *testing.T) {
	t.Parallel()
	f, coordinator, node := pair(t)
	outage, end := newGate(f, "outage"), newGate(f, "end")
	short, shortPeon := startReady(t, coordinator, harness.Shell("echo ready; "+outage.wait()+"; seq 20000; exit 42"))
	long, _ := startReady(t, coordinator, harness.Shell("echo ready; "+outage.wait()+"; echo during; "+end.wait()+"; echo after"))

	node.Kill()
	outage.open(t)
	harness.Eventually(t, "the short task's peon has gone", func() bool { return !shortPeon.Alive() })
	node.Start()

	ended := coordinator.Await(short.ID, task.Fail)
	contains(t, "its status", jsonOf(ended.Run), `"exit_code":42`)
	equal(t, "its attempts", len(ended.Attempts), 1)
	equal(t, "its lines", strings.Count(coordinator.Output(short.ID), "\n"), 20001)
	end.open(t)
	equal(t, "the long task's pid", coordinator.Await(long.ID, task.Success).PID, long.PID)
	equal(t, "its output", coordinator.Output(long.ID), "ready\nduring\nafter\n")
}

func TestOnlyPingedPeonsOutlastTheDeadhand(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	const timeout = "deadhand.timeout=3s"
	kept, other := f.Node("kept", timeout).Start(), f.Node("other", timeout).Start()
	sleeper := harness.Shell("echo ready; exec sleep 600")
	byTierctl, _ := startReady(t, kept, sleeper)
	byPost, _ := startReady(t, other, sleeper)
	neglected, neglectedPeon := startReady(t, other, sleeper)

	keepalive := f.Tierctl(kept, "keepalive", "--data-dir", kept.DataDir)
	if err := keepalive.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = keepalive.Wait() })                                   // the end of the test kills it
	go deadhand.KeepAlive(t.Context(), byPost.DeadhandURL, 200*time.Millisecond) //nolint:errcheck // it ends with the test
	kept.Kill()
	other.Kill()
	harness.Eventually(t, "the neglected peon has gone", func() bool { return !neglectedPeon.Alive() })
	time.Sleep(time.Second) // the others' last pings from their masters were no more than this later

	equal(t, "the neglected task's reason", other.Start().Await(neglected.ID, task.Fail).Reason, task.ReasonDeadhand)
	equal(t, "the task that POSTs kept is alive", harness.Alive(byPost.PID), true)
	equal(t, "the task that tierctl kept is alive", harness.Alive(byTierctl.PID), true)
}

func TestNoProcessOutlivesItsTask(t *testing.T) {
	t.Parallel()
	node := harness.New(t).Node("n1").Start()
	spec := harness.Shell(`trap '' TERM; sleep 600 & setsid sleep 600 & (env -i setsid /bin/sleep 600 <&- >&- 2>&- &); echo ready; wait`)
	spec.KillGrace = new(task.Duration(100 * time.Millisecond))
	for _, c := range []struct {
		how    string
		reason task.Reason
		harm   func(id string, peon proc.ID)
	}{
		{"cancelled", task.ReasonTerminated, func(id string, _ proc.ID) { node.Do("DELETE", "/v1/tasks/"+id, "").Want(200) }},
		{"peon killed", task.ReasonLost, func(_ string, peon proc.ID) { peon.Signal(syscall.SIGKILL) }},
		{"master and peon killed", task.ReasonLost, func(_ string, peon proc.ID) {
			node.Kill()
			peon.Signal(syscall.SIGKILL)
			node.Start()
		}},
	} {
		status, peon := startReady(t, node, spec)
		tree := proc.Descendants(peon.PID)
		equal(t, c.how+": the processes before", len(tree), 4)
		c.harm(status.ID, peon)
		ended := node.Await(status.ID, task.Fail)
		equal(t, c.how+": the reason", ended.Reason, c.reason)
		equal(t, c.how+": the exit code", ended.ExitCode, nil)
		equal(t, c.how+": a process is left", slices.ContainsFunc(tree, proc.Process.Alive), false)
	}
}

func TestANodeHoldsTasksToTheirLimits(t *testing.T) {
	t.Parallel()
	node := harness.New(t).Node("n1", "node.log_limit=64KiB", "node.devices.gpu=a,b").Start()

	loud := node.Output(node.Run(harness.Shell("seq 200000")).ID)
	notice, tail, _ := strings.Cut(loud, "\n")
	contains(t, "the first line", notice, "bytes cut here")
	equal(t, "the bytes kept", len(tail), 64<<10)
	equal(t, "the tail is kept", strings.HasSuffix(tail, "\n200000\n"), true)

	equal(t, "with no GPU", node.Output(node.Run(harness.Shell("echo [${CUDA_VISIBLE_DEVICES-unset}]")).ID), "[]\n")
	holder := harness.Shell("echo $TASK_DEVICES_GPU $CUDA_VISIBLE_DEVICES ready; exec sleep 600")
	holder.Resources.Named = map[string]int64{"gpu": 1}
	first, _ := startReady(t, node, holder)
	node.Restart()
	second, _ := startReady(t, node, holder)
	given := []string{node.Output(first.ID), node.Output(second.ID)}
	slices.Sort(given)
	equal(t, "the devices", strings.Join(given, ""), "a a ready\nb b ready\n")
}

func TestANodeHoldsTasksToTheirMemory(t *testing.T) {
	t.Parallel()
	node := harness.New(t).Node("n1").Start()
	greedy := harness.Shell("dd if=/dev/zero of=/dev/null iflag=fullblock bs=64M count=1")
	greedy.Resources.Memory = 512 << 20
	equal(t, "it has usage figures", node.Run(greedy).PeakRSSBytes >= 64<<20, true)
	if strings.Contains(node.Log(), "without some or all cgroups") {
		t.Skip("a memory limit needs cgroups that this user may make")
	}
	greedy.Resources.Memory = 16 << 20
	equal(t, "the greedy task's reason", node.Await(node.Submit(greedy), task.Fail).Reason, task.ReasonOutOfMemory)
}

func TestANodeStartsDespiteADamagedTaskFile(t *testing.T) {
	t.Parallel()
	node := harness.New(t).Node("n1").Start()
	status, peon := startReady(t, node, harness.Shell("echo ready; exec sleep 600"))
	node.Kill()
	peon.Signal(syscall.SIGKILL)
	records, _ := filepath.Glob(node.DataDir + "/run/peons/*/record")
	equal(t, "the number of records", len(records), 1)
	save(t, records[0], "rubbish")

	equal(t, "the reason", node.Start().Await(status.ID, task.Fail).Reason, task.ReasonLost)
	harness.Eventually(t, "the log names the file", func() bool { return strings.Contains(node.Log(), records[0]) })
	node.Run(harness.Shell("true"))
}

func TestANodeThatFailsEveryLaunchIsBenchedUntilMended(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	tree := f.Tree(1, 2)
	broken, sound, coordinator := tree.Nodes[0], tree.Nodes[1], tree.Coordinator
	// A master looks for peon beside itself, so this one gets a directory of its own.
	program, err := os.ReadFile(broken.Program)
	broken.Program = filepath.Join(f.Dir, "tiermaster")
	syscall.ForkLock.RLock() // a child that inherited the open file would keep it from being run
	err = errors.Join(err, os.WriteFile(broken.Program, program, 0o700))
	syscall.ForkLock.RUnlock()
	usePeon := func(program string) {
		if err := errors.Join(err, os.RemoveAll(f.Dir+"/peon"), os.Symlink(program, f.Dir+"/peon")); err != nil {
			t.Fatal(err)
		}
	}
	usePeon("/bin/false")
	tree.Up()
	stateOf := func(node *harness.Daemon) tier.State { return harness.Get[tier.Tree](node, "/v1/tree").State }

	for i := 0; stateOf(broken) != tier.Benched; i++ {
		if i == 200 {
			t.Fatal("the node is never benched")
		}
		spec := harness.Shell("exit 3")
		spec.Rerun, spec.Placement = new(false), &task.Placement{Key: strconv.Itoa(i)}
		ended := coordinator.Await(coordinator.Submit(spec), task.Fail)
		equal(t, "the outcome", fmt.Sprint(ended.Reason, " on ", ended.Node), "exit_code on "+sound.Name)
	}
	for range 10 {
		sound.Await(sound.Submit(task.Spec{Command: []string{"/no/such/program"}}), task.Fail)
	}
	equal(t, "the state of the node whose tasks failed by themselves", stateOf(sound), tier.Active)

	usePeon(filepath.Join(harness.Bin(t), "peon"))
	pinned := harness.Shell("true")
	pinned.Placement = &task.Placement{Node: broken.Name}
	equal(t, "the pinned task's node", coordinator.Run(pinned).Node, broken.Name)
}

func TestOutputAndDirectoriesGoWithTheHistory(t *testing.T) {
	t.Parallel()
	const kept = 5
	node := harness.New(t).Node("n1", fmt.Sprint("history.max=", kept)).Start()
	var last task.Status
	for range 8 * kept {
		// Not through the client, which names its tasks: those are kept for ten minutes whatever the bound.
		last = post(node, "?wait=1m", jsonOf(harness.Shell("echo out; touch file")))
	}
	harness.Eventually(t, "only the history's files are left", func() bool {
		outputs, _ := filepath.Glob(node.DataDir + "/run/files/*")
		dirs, _ := filepath.Glob(node.DataDir + "/run/tasks/*")
		return len(outputs) <= kept && len(dirs) <= kept
	})
	equal(t, "the last task's output", node.Output(last.ID), "out\n")
}
