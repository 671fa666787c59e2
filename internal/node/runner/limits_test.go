package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

func TestOutputKeepsItsTailWithinTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 10_000
	n := newRig(t, Config{LogLimit: limit})
	n.run(shell("a", "seq 300000; echo short >&2"), "")
	var all strings.Builder
	for i := range 300000 {
		fmt.Fprintln(&all, i+1)
	}
	cut := all.Len() - limit
	equal(t, n.output("a", runner.Stdout), fmt.Sprintf("[tasktier: %d bytes cut here to stay within node.log_limit]\n", cut)+all.String()[cut:])
	equal(t, n.output("a", runner.Stderr), "short\n")
	if info, err := os.Stat(n.layout.File("a", protocol.Stdout)); err != nil || info.Size() > limit+100 {
		t.Errorf("the file: %v, %v", info, err)
	}

	flood := shell("flood", "yes")
	flood.Timeout = 50e6
	n.run(flood, task.ReasonTimeout)
}

func TestFollowingOutput(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	wait, open := n.gate()
	n.Launch(shell("a", "sleep 0.05; echo first; "+wait+"; printf last"))
	follower, done := &rig{}, make(chan error)
	go func() { done <- n.Logs(context.Background(), "a", runner.Stdout, true, follower) }()
	n.until("the first line is followed", func() bool { return follower.said() == "first\n" })

	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	equal(t, n.Logs(ctx, "a", runner.Stderr, true, follower), context.Canceled)
	open()
	must(t, <-done)
	equal(t, follower.said(), "first\nlast")

	must(t, n.Logs(context.Background(), "unknown", runner.Stdout, true, follower))
	contains(t, fmt.Sprint(n.Logs(ctx, "../boot", runner.Stdout, false, follower)), "attempt")
	contains(t, fmt.Sprint(n.Logs(ctx, "a", "inputs", false, follower)), "not a stream")
}

func TestUsageCoversTheTree(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{NoCgroups: true})
	n.start(shell("a", `(x=$(head -c 8000000 /dev/zero | tr '\0' x); echo ready; while :; do :; done) & wait`))
	n.until("it has used CPU and memory", func() bool {
		usage := n.Usage(context.Background())["a"]
		return usage.CPUTimeMS >= 100 && usage.RSSBytes > 8e6
	})
	n.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonTerminated})
	if run := n.ends("a", task.ReasonTerminated); run.CPUTimeMS < 100 || run.PeakRSSBytes < 8e6 {
		t.Errorf("it used %d ms and %d bytes", run.CPUTimeMS, run.PeakRSSBytes)
	}
	equal(t, len(n.Usage(context.Background())), 0)
}

func TestMemoryLimitAndCPUWeight(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	greedy := func(id string, limit int64) leaf.Launch {
		l := shell(id, "dd if=/dev/zero of=/dev/null iflag=fullblock bs=48M count=1")
		l.Resources.Memory = limit
		return l
	}
	if strings.Contains(n.said(), "without some or all cgroups") {
		n.run(greedy("unlimited", 1<<30), "")
		equal(t, strings.Count(n.said(), "cgroups"), 1)
		t.Skip("needs memory and cpu cgroups that this user may make")
	}
	contains(t, n.run(greedy("small", 16<<20), task.ReasonOutOfMemory).Message, "16MiB")
	n.run(greedy("none", 0), "")
	n.run(greedy("tiny", 1), task.ReasonOutOfMemory)
	n.run(greedy("large", 256<<20), "")
	failing := shell("failing", "kill -KILL $$")
	failing.Resources.Memory = 256 << 20
	n.run(failing, task.ReasonSignal)
	equal(t, len(n.peons()), 1)

	half := sleeper("half")
	half.Resources.MilliCPU = 500
	pid := n.start(half).PID
	name, peon := n.peonOf("half")
	parents := n.setup.Cgroups
	file, want := protocol.Cgroup(parents.V1CPU, name)+"/cpu.shares", int64(512)
	if parents.Unified != "" {
		file, want = protocol.Cgroup(parents.Unified, name)+"/cpu.weight", 50
	}
	equal(t, proc.Field(file, ""), want)
	n.until("the task is in the cgroup and its peon is not", func() bool {
		return string(proc.ReadFile(filepath.Dir(file)+"/cgroup.procs", nil)) == fmt.Sprintln(pid) && peon.Alive()
	})
}

// Any version 2 hierarchy serves here, even one with no controllers.
func TestTasksAreBornInAVersion2Cgroup(t *testing.T) {
	t.Parallel()
	n, own := newRig(t, Config{}), ownCgroups().Unified
	if n.setup.Cgroups.Unified == "" {
		if err := tryCgroup(own, true); err != nil {
			t.Skipf("needs a version 2 cgroup that this user may make: %v", err)
		}
		n.setup.Cgroups = protocol.Cgroups{Unified: own}
	}
	for _, id := range []string{"first", "after-a-kill"} {
		l := shell(id, "grep ^0:: /proc/self/cgroup\n"+unruly+"wait")
		l.KillGrace, l.Resources.Memory = 0, 64<<20
		tree := n.startUnruly(l)
		contains(t, n.output(id, runner.Stdout), "/tasktier-")
		n.Stop(leaf.Stop{Attempt: id, Reason: task.ReasonTerminated})
		n.ends(id, task.ReasonTerminated)
		n.allDead(tree)
		n.Release(leaf.Release{Attempt: id})
	}
}

func TestFindingOurOwnCgroups(t *testing.T) {
	const v1Mounts = "30 25 0:26 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n31 25 0:27 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n" +
		"32 25 0:28 /box /cg/memory rw - cgroup cgroup rw,memory\n"
	const v2Mounts = "29 23 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	equal(t, parseCgroups("3:cpuset:/x\n2:cpu,cpuacct:/a\n1:memory:/box/b\n0::/\n", v1Mounts), protocol.Cgroups{V1CPU: "/cg/cpu,cpuacct/a", V1Memory: "/cg/memory/b"})
	equal(t, parseCgroups("1:memory:/elsewhere\n", v1Mounts), protocol.Cgroups{})
	equal(t, parseCgroups("0::/system.slice/n.service/daemons\n", v2Mounts), protocol.Cgroups{Unified: "/cg/system.slice/n.service/daemons"})
	equal(t, parseCgroups("0::/../outside\n", v2Mounts), protocol.Cgroups{})
}

func TestTheDaemonMovesNoProcessButItself(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/cgroup.procs", []byte("10\n11\n"), 0o600))
	contains(t, fmt.Sprint(moveAside(dir)), "shares its cgroup")
	contains(t, fmt.Sprint(moveAside(dir+"/n.service")), "DelegateSubgroup=daemons")
	equal(t, exists(dir+"/daemons"), false)
}

func TestNodeUser(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := Config{DataDir: dir + "/data", Peon: peonProgram, User: "54321"}
	must(t, os.Chmod(dir, 0o700))
	_, err := New(config, &rig{})
	if os.Geteuid() != 0 {
		contains(t, fmt.Sprint(err), "only root can")
		t.Skip("only root can run tasks as another user")
	}
	contains(t, fmt.Sprint(err), "cannot pass through "+dir)
	must(t, errors.Join(os.Chmod(dir, 0o711), os.Chmod(filepath.Dir(dir), 0o711)))
	must(t, os.WriteFile(dir+"/data/token", []byte(`"secret"`), 0o600))
	n := newRig(t, config)
	n.run(shell("earlier", "echo private"), "")

	l := shell("a", `id -u; id -G; cat "$TASK_INPUTS" >/dev/stdout; echo 1 >"$TASK_RESULT"; touch "$HOME/file" || exit
		cd `+config.DataDir+` || exit
		for try in "cat token" "ls ." "cd run/peons" "cat run/files/earlier.stdout" "touch run/tasks/x" "kill -0 $PPID"; do
			$try >/dev/null 2>&1 && echo "could $try"
		done; true`)
	l.Inputs = []byte("input\n")
	equal(t, string(n.run(l, "").Result), "1")
	equal(t, n.output("a", runner.Stdout), "54321\n54321\ninput\n")

	n.startUnruly(shell("b", unruly+"wait"))
	tree := n.treeOf("b")
	_, peon := n.peonOf("b")
	peon.Signal(syscall.SIGKILL)
	n.ends("b", task.ReasonLost)
	n.allDead(tree)
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]Config{
		"node.user":          {User: "no such user"},
		"node.ports":         {FirstPort: 9, LastPort: 8},
		"deadhand.interval":  {DeadhandTimeout: 1e9, DeadhandInterval: 1e9},
		"needs the peon":     {Peon: "/no/such/peon"},
		"data.dir":           {DataDir: peonProgram},
		"node.log_limit is ": {LogLimit: -1},
	} {
		config.DataDir, config.Peon = cmp.Or(config.DataDir, t.TempDir()), cmp.Or(config.Peon, peonProgram)
		_, err := New(config, &rig{})
		contains(t, fmt.Sprint(err), want)
	}
}

func (n *rig) lastCondition() leaf.Condition {
	n.news.Lock()
	defer n.news.Unlock()
	return n.conditions[len(n.conditions)-1]
}

func TestCapacityIsDetectedWhereItIsNotSet(t *testing.T) {
	t.Parallel()
	capacity := newRig(t, Config{Capacity: task.Resources{MilliCPU: 99_000, Named: map[string]int64{"gpu": 2}}}).lastCondition().Capacity
	equal(t, capacity.MilliCPU+capacity.Named["gpu"], 99_002)
	if detected := detectCapacity(task.Resources{}); detected.MilliCPU <= 0 || detected.Memory < 1<<20 || detected.Memory != capacity.Memory {
		t.Errorf("detected %v, and reported %v", detected, capacity)
	}
}

func TestOnlyAMaterialChangeOfLoadIsNews(t *testing.T) {
	for _, c := range []struct {
		last int64
		load float64
		want int64
	}{{0, 0.3, 0}, {0, 0.6, 500}, {500, 0.2, 500}, {250, 0.01, 0}, {32000, 34.1, 32000}, {32000, 36.1, 36000}} {
		equal(t, steadyLoad(c.last, c.load), c.want)
	}
}

func TestWhenADiskCountsAsFull(t *testing.T) {
	disk := func(freeMiB, freeInodes uint64) *syscall.Statfs_t {
		return &syscall.Statfs_t{Bsize: 1 << 20, Blocks: 100_000, Bavail: freeMiB, Files: 1000, Ffree: freeInodes}
	}
	equal(t, diskFull(disk(63, 500), false), true)
	equal(t, diskFull(disk(100, 500), false), false)
	equal(t, diskFull(disk(100, 500), true), true)
	equal(t, diskFull(disk(200, 500), true), false)
	equal(t, diskFull(disk(200, 3), false), true)
}

// A real disk can be filled only where this process may mount one. Elsewhere the directory goes missing,
// which is the same fault with another message.
func TestADiskThatFailsRefusesWorkAndRecovers(t *testing.T) {
	if os.Getenv("TEST_OWN_MOUNTS") == "" && rerunWithOwnMounts(t) {
		return
	}
	dir := filepath.Join(t.TempDir(), "data")
	must(t, os.Mkdir(dir, 0o700))
	mounted := os.Getenv("TEST_OWN_MOUNTS") != "" && syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m") == nil
	if mounted {
		t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	}
	n, mend := newRig(t, Config{DataDir: dir}), func() error { return os.Mkdir(dir, 0o700) }
	if mounted {
		wait, open := n.gate()
		n.start(shell("loud", "echo ready; "+wait+"; seq 200000; exit 7"))
		contains(t, fmt.Sprint(os.WriteFile(dir+"/ballast", make([]byte, 5<<20), 0o600)), "no space")
		peon := n.peons()
		n.Close()
		open()
		for _, entry := range peon {
			n.gone(entry.Process)
		}
		n.open()
		n.Adopt(leaf.Adopt{Launch: sleeper("loud"), Started: true})
		contains(t, n.ends("loud", task.ReasonExitCode).Message, "bytes of stdout were dropped: no space left on device")
		contains(t, n.output("loud", runner.Stdout), "bytes dropped here")
		contains(t, n.lastCondition().Fault, "is full")
		mend = func() error { return os.Remove(dir + "/ballast") }
	} else {
		must(t, os.RemoveAll(dir))
	}
	n.until("the fault is reported", func() bool { return n.lastCondition().Fault != "" })
	n.Launch(shell("refused", "true"))
	contains(t, n.await("refused", leaf.Faulted).Message, dir)
	must(t, mend())
	n.until("the fault is over", func() bool { return n.lastCondition().Fault == "" })
	n.run(shell("again", "echo again"), "")
	if !mounted {
		t.Skip("a missing directory is checked, but a full disk needs the right to mount one")
	}
}

// rerunWithOwnMounts runs the test in a mount namespace, so that no mount can outlive it. It reports
// false if it may not make one.
func rerunWithOwnMounts(t *testing.T) bool {
	t.Parallel()
	rerun := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	rerun.Env = append(os.Environ(), "TEST_OWN_MOUNTS=1", "TEST_PEON="+peonProgram)
	rerun.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	out, err := rerun.CombinedOutput()
	if rerun.Process != nil && err != nil {
		t.Errorf("%v: %s", err, out)
	} else if strings.Contains(string(out), "--- SKIP") {
		t.Skipf("%s", out)
	}
	return rerun.Process != nil
}
