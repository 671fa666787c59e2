package runner

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/roster"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

var _ runner.Runner = (*Runner)(nil)

const deadline = time.Minute

// peonProgram is the real peon, built once for all tests.
var peonProgram string

func TestMain(m *testing.M) {
	if role := os.Getenv("TEST_ROLE"); role != "" {
		play(role)
		return
	}
	// The tests mostly wait, so more of them may run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	if peonProgram = os.Getenv("TEST_PEON"); peonProgram != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "peon")
	if err != nil {
		panic(err)
	}
	peonProgram = filepath.Join(dir, "peon")
	build := exec.Command("go", "build", "-o", peonProgram, "github.com/tasktier/tasktier/cmd/peon")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	defer os.RemoveAll(dir)
	m.Run()
}

// rig is a node: a runner, and a sink that keeps what it is told.
type rig struct {
	*Runner
	t        testing.TB
	settings Config

	news       sync.Mutex
	seen       map[string][]leaf.Observation
	conditions []leaf.Condition
	logged     bytes.Buffer
}

func newRig(t testing.TB, config Config) *rig {
	t.Helper()
	n := &rig{t: t, settings: config}
	n.settings.DataDir, n.settings.Peon = cmp.Or(config.DataDir, t.TempDir()), cmp.Or(config.Peon, peonProgram)
	n.settings.Log = slog.New(slog.NewTextHandler(n, nil))
	t.Cleanup(n.tearDown)
	n.open()
	n.Sweep(leaf.Sweep{})
	n.until("the boot file is written", func() bool { return exists(n.bootFile()) })
	return n
}

// open starts a new master on the same directory.
func (n *rig) open() {
	n.t.Helper()
	n.news.Lock()
	n.seen = map[string][]leaf.Observation{}
	n.news.Unlock()
	r, err := New(n.settings, n)
	if err != nil {
		n.t.Fatal(err)
	}
	n.Runner = r
}

func (n *rig) tearDown() {
	if n.Runner == nil {
		return
	}
	n.Close()
	for name, entry := range n.peons() {
		mark, _ := strconv.ParseInt(name, 16, 64)
		n.killAll(func() []proc.ID { return proc.Marked(mark) })
		removeCgroups(&peon{name: name, entry: entry})
	}
	if n.t.Failed() {
		n.t.Log(n.said())
	}
}

func (n *rig) Observe(o leaf.Observation) {
	n.news.Lock()
	defer n.news.Unlock()
	n.seen[o.Attempt] = append(n.seen[o.Attempt], o)
}

func (n *rig) Condition(c leaf.Condition) {
	n.news.Lock()
	defer n.news.Unlock()
	n.conditions = append(n.conditions, c)
}

func (n *rig) Write(p []byte) (int, error) {
	n.news.Lock()
	defer n.news.Unlock()
	return n.logged.Write(p)
}

func (n *rig) said() string {
	n.news.Lock()
	defer n.news.Unlock()
	return n.logged.String()
}

func (n *rig) until(what string, met func() bool) {
	n.t.Helper()
	for start := time.Now(); !met(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > deadline {
			n.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (n *rig) latest(id string) leaf.Observation {
	n.news.Lock()
	defer n.news.Unlock()
	if seen := n.seen[id]; len(seen) > 0 {
		return seen[len(seen)-1]
	}
	return leaf.Observation{}
}

// await returns the attempt's Run in a phase, and fails if it comes to rest in another.
func (n *rig) await(id string, phase leaf.Phase) task.Run {
	n.t.Helper()
	var o leaf.Observation
	n.until(fmt.Sprintf("%s is in phase %d", id, phase), func() bool {
		o = n.latest(id)
		return o.Phase == phase || o.Phase > leaf.Running
	})
	if o.Phase != phase {
		n.t.Fatalf("%s is in phase %d, not %d: %+v", id, o.Phase, phase, o.Run)
	}
	return o.Run
}

// ends waits for the attempt's end, and checks its reason, which is empty for a success.
func (n *rig) ends(id string, reason task.Reason) task.Run {
	n.t.Helper()
	run := n.await(id, leaf.Ended)
	if run.Reason != reason || (run.State == task.Success) != (reason == "") || !run.State.Final() {
		n.t.Fatalf("%s ended %s %q (%s), want reason %q; stderr: %s", id, run.State, run.Reason, run.Message, reason, n.output(id, runner.Stderr))
	}
	return run
}

// run takes an attempt from its launch to its release.
func (n *rig) run(l leaf.Launch, reason task.Reason) task.Run {
	n.t.Helper()
	n.Launch(l)
	defer n.Release(leaf.Release{Attempt: l.Attempt})
	return n.ends(l.Attempt, reason)
}

// start launches an attempt and waits until it has printed "ready".
func (n *rig) start(l leaf.Launch) task.Run {
	n.t.Helper()
	n.Launch(l)
	run := n.await(l.Attempt, leaf.Running)
	n.prints(l.Attempt, "ready")
	return run
}

func (n *rig) prints(id, text string) {
	n.t.Helper()
	n.until(id+" prints "+text, func() bool { return strings.Contains(n.output(id, runner.Stdout), text) })
}

func (n *rig) output(id string, stream runner.Stream) string {
	n.t.Helper()
	var out strings.Builder
	if err := n.Logs(context.Background(), id, stream, false, &out); err != nil {
		n.t.Fatal(err)
	}
	return out.String()
}

// peons lists the peons' directories.
func (n *rig) peons() map[string]roster.Entry {
	entries := map[string]roster.Entry{}
	dirs, _ := os.ReadDir(n.layout.Peons())
	for _, dir := range dirs {
		entries[dir.Name()], _ = roster.Read(n.layout, dir.Name())
	}
	return entries
}

// peonOf returns the name and the process of the peon that holds an attempt.
func (n *rig) peonOf(id string) (string, proc.ID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.attempts[id].peon
	return p.name, p.entry.Process
}

// treeOf returns an attempt's processes.
func (n *rig) treeOf(id string) []proc.Process {
	_, peon := n.peonOf(id)
	return proc.Descendants(peon.PID)
}

func (n *rig) allDead(tree []proc.Process) {
	n.t.Helper()
	for _, process := range tree {
		if process.Alive() {
			n.t.Errorf("process %d is still alive", process.PID)
		}
	}
}

func (n *rig) gone(id proc.ID) {
	n.t.Helper()
	n.until(fmt.Sprint("process ", id.PID, " is gone"), func() bool { return !id.Alive() })
}

func (n *rig) freeze(id proc.ID) {
	n.t.Helper()
	id.Signal(syscall.SIGSTOP)
	n.until("it has stopped", func() bool { p, _ := proc.Find(id.PID); return p.Stopped })
}

// gate returns a shell command that waits, and a function that lets it go on.
func (n *rig) gate() (wait string, open func()) {
	path := filepath.Join(n.t.TempDir(), "gate")
	return "until [ -e " + path + " ]; do sleep 0.02; done", func() { must(n.t, os.WriteFile(path, nil, 0o644)) }
}

func shell(id, script string) leaf.Launch {
	return leaf.Launch{Attempt: id, Command: []string{"sh", "-c", script}, Resources: task.Resources{MilliCPU: 1000}, KillGrace: deadline}
}

func sleeper(id string) leaf.Launch { return shell(id, "echo ready; exec sleep 600") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q lacks %q", got, want)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
