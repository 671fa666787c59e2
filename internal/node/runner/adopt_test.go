package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/roster"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

func TestTasksOutliveTheirMaster(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	wait, open := n.gate()
	ending := shell("ending", "echo ready; "+wait+`; seq 50000; echo 7 >"$TASK_RESULT"; exit 42`)
	n.start(ending)
	before := n.start(sleeper("lasting"))
	n.start(sleeper("stopped"))
	_, peon := n.peonOf("ending")
	n.Close()
	open()
	n.gone(peon)

	n.open()
	for _, l := range []leaf.Launch{ending, sleeper("lasting"), sleeper("stopped"), sleeper("never")} {
		n.Adopt(leaf.Adopt{Launch: l})
	}
	n.Stop(leaf.Stop{Attempt: "stopped", Reason: task.ReasonTerminated})
	n.Sweep(leaf.Sweep{})

	run := n.ends("ending", task.ReasonExitCode)
	equal(t, *run.ExitCode, 42)
	equal(t, string(run.Result), "7")
	equal(t, strings.Count(n.output("ending", runner.Stdout), "\n"), 50001)
	equal(t, fmt.Sprint(n.await("lasting", leaf.Running)), fmt.Sprint(before))
	n.ends("stopped", task.ReasonTerminated)
	n.await("never", leaf.NeverStarted)
}

func TestARebuiltCoreIsToldEverythingAgain(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.start(sleeper("live"))
	for _, id := range []string{"uncommitted", "committed", "forgotten"} {
		n.Launch(shell(id, "echo out"))
		n.ends(id, "")
	}
	n.news.Lock()
	clear(n.seen)
	n.news.Unlock()
	for _, id := range []string{"live", "uncommitted", "never"} {
		n.Adopt(leaf.Adopt{Launch: sleeper(id)})
	}
	n.Adopt(leaf.Adopt{Launch: sleeper("vanished"), Started: true})
	n.Sweep(leaf.Sweep{Keep: map[string]bool{"committed": true}})
	n.await("live", leaf.Running)
	n.ends("uncommitted", "")
	n.await("never", leaf.NeverStarted)
	n.ends("vanished", task.ReasonLost)
	n.until("the forgotten output is gone", func() bool { return n.output("forgotten", runner.Stdout) == "" })
	equal(t, n.output("committed", runner.Stdout)+n.output("uncommitted", runner.Stdout), "out\nout\n")
	n.mu.Lock()
	defer n.mu.Unlock()
	equal(t, len(n.attempts), 3)
}

func TestSweepClearsWhatAnEarlierMasterLeftAndEndsNoTask(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	wait, open := n.gate()
	n.start(shell("stray", "echo ready; "+wait+"; echo done >"+n.settings.DataDir+"/done"))
	n.Launch(shell("old", "echo out; touch file"))
	n.ends("old", "")
	n.Close()

	n.open()
	n.Sweep(leaf.Sweep{})
	n.until("the old files are gone", func() bool { return !exists(n.layout.Task("old")) })
	open()
	n.until("no peon or output is left", func() bool { return len(n.peons()) == 0 && n.output("stray", runner.Stdout) == "" })
	equal(t, exists(n.settings.DataDir+"/done"), true)
	equal(t, n.latest("stray").Phase+n.latest("old").Phase, 0)
}

// frozenWithLaunch leaves a launch unread in the socket of a frozen peon.
func frozenWithLaunch(n *rig, l leaf.Launch) proc.ID {
	n.Launch(shell("warm", "true"))
	n.ends("warm", "")
	_, peon := n.peonOf("warm")
	n.Release(leaf.Release{Attempt: "warm"})
	n.freeze(peon)
	n.Launch(l)
	return peon
}

func TestALaunchInFlightWhenTheMasterDiesRunsOnce(t *testing.T) {
	t.Parallel()
	n, marks := newRig(t, Config{}), filepath.Join(t.TempDir(), "marks")
	l := shell("a", "echo ran >>"+marks)
	peon := frozenWithLaunch(n, l)
	n.Close()

	n.open()
	n.Adopt(leaf.Adopt{Launch: l})
	n.run(shell("other", "sleep 0.1"), "")
	equal(t, n.latest("a").Phase, 0)
	peon.Signal(syscall.SIGCONT)
	n.ends("a", "")
	ran, _ := os.ReadFile(marks)
	equal(t, string(ran), "ran\n")
}

func TestPeonsThatStayFrozenHoldUpNoAnswer(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	pid := n.start(sleeper("running")).PID
	_, busy := n.peonOf("running")
	n.freeze(busy)
	idle := frozenWithLaunch(n, sleeper("in-flight"))
	n.Close()

	n.settings.greetPatience = 100 * time.Millisecond
	n.open()
	n.Adopt(leaf.Adopt{Launch: sleeper("running"), Started: true})
	n.Adopt(leaf.Adopt{Launch: sleeper("in-flight")})
	n.await("in-flight", leaf.NeverStarted)
	equal(t, idle.Alive(), false)
	equal(t, n.await("running", leaf.Running).PID, pid)
	n.Stop(leaf.Stop{Attempt: "running", Reason: task.ReasonTerminated})
	busy.Signal(syscall.SIGCONT)
	n.ends("running", task.ReasonTerminated)
}

func TestACallerWaitsUntilANewMasterHasFoundTheTask(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.start(sleeper("slow"))
	n.start(sleeper("frozen"))
	_, slow := n.peonOf("slow")
	_, frozen := n.peonOf("frozen")
	n.freeze(slow)
	n.freeze(frozen)
	n.Close()

	n.settings.greetPatience = time.Hour
	n.open()
	n.Adopt(leaf.Adopt{Launch: sleeper("slow"), Started: true})
	n.Adopt(leaf.Adopt{Launch: sleeper("frozen"), Started: true})
	command := runner.Command{Args: []string{"echo", "inside"}}
	left, leave := context.WithCancel(t.Context())
	leave()
	if _, err := n.Exec(left, "slow", command); !errors.Is(err, context.Canceled) {
		t.Fatalf("a caller that did not wait was told %v", err)
	}

	go slow.Signal(syscall.SIGCONT)
	session, err := n.Exec(t.Context(), "slow", command)
	must(t, err)
	defer session.Close()
	var out strings.Builder
	_, err = session.Wait(&out, io.Discard)
	must(t, err)
	equal(t, out.String(), "inside\n")
}

func TestALaunchToAPeonThatDiesUnreadGoesToAnother(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	frozenWithLaunch(n, shell("a", "echo ran")).Signal(syscall.SIGKILL)
	n.ends("a", "")
	equal(t, n.output("a", runner.Stdout), "ran\n")
}

func TestALaunchThatDiedWithMasterAndPeonNeverStarted(t *testing.T) {
	t.Parallel()
	n, l := newRig(t, Config{}), shell("a", "echo ran")
	peon := frozenWithLaunch(n, l)
	n.Close()
	peon.Signal(syscall.SIGKILL)

	n.open()
	n.Adopt(leaf.Adopt{Launch: l})
	n.await("a", leaf.NeverStarted)
	n.Launch(l)
	n.until("it has run", func() bool { return n.latest("a").Phase == leaf.Ended })
	equal(t, n.output("a", runner.Stdout), "ran\n")
}

// A master that is closed at any moment of a burst must account for every attempt, and run none twice.
func TestRestartsAmidABurst(t *testing.T) {
	t.Parallel()
	n, marks := newRig(t, Config{}), filepath.Join(t.TempDir(), "marks")
	const rounds, burst = 8, 6
	for round := range rounds {
		var launches []leaf.Launch
		for i := range burst {
			id := fmt.Sprint("r", round, ".", i)
			launches = append(launches, shell(id, "echo "+id+" >>"+marks))
			n.Launch(launches[i])
		}
		time.Sleep(time.Duration(round*round) * 500 * time.Microsecond)
		n.Close()
		n.open()
		for _, l := range launches {
			n.Adopt(leaf.Adopt{Launch: l})
		}
		n.Sweep(leaf.Sweep{})
		for _, l := range launches {
			n.until("it is answered", func() bool { return n.latest(l.Attempt).Phase > leaf.Running })
			if n.latest(l.Attempt).Phase == leaf.NeverStarted {
				n.Launch(l)
				n.until("it has run", func() bool { return n.latest(l.Attempt).Phase == leaf.Ended })
			}
			n.ends(l.Attempt, "")
			n.Release(leaf.Release{Attempt: l.Attempt})
		}
	}
	ran, _ := os.ReadFile(marks)
	equal(t, len(strings.Fields(string(ran))), rounds*burst)
}

func TestAfterARebootNoMissingRecordIsTrusted(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.Close()
	must(t, os.WriteFile(n.bootFile(), []byte("an earlier boot"), 0o600))
	for range 2 { // the first master dies before the loss is committed
		n.Close()
		n.open()
		n.Adopt(leaf.Adopt{Launch: sleeper("a")})
		n.Sweep(leaf.Sweep{})
		contains(t, n.ends("a", task.ReasonLost).Message, "rebooted")
		n.takeDoomed()
	}
	n.Release(leaf.Release{Attempt: "a"})
	n.until("the doubt is over", func() bool { boot, _ := os.ReadFile(n.bootFile()); return string(boot) == n.boot })
	n.Adopt(leaf.Adopt{Launch: sleeper("b")})
	n.await("b", leaf.NeverStarted)
}

func TestADamagedFileIsSetAsideAndNamed(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"record", "peon.json"} {
		n := newRig(t, Config{})
		n.start(sleeper("sound"))
		n.start(sleeper("damaged"))
		tree := n.treeOf("damaged")
		name, peon := n.peonOf("damaged")
		n.Close()
		if file == "record" { // a live peon would answer from memory
			peon.Signal(syscall.SIGKILL)
		}
		path := filepath.Join(n.layout.Peon(name), file)
		must(t, os.WriteFile(path, []byte("\x40\x00\x00\x00\x01 rubbish"), 0o600))

		n.open()
		n.Adopt(leaf.Adopt{Launch: sleeper("sound")})
		n.Adopt(leaf.Adopt{Launch: sleeper("damaged")})
		n.ends("damaged", task.ReasonLost)
		n.allDead(tree)
		n.await("sound", leaf.Running)
		n.Release(leaf.Release{Attempt: "damaged"})
		contains(t, n.said(), path)
		equal(t, exists(filepath.Join(string(n.layout), "damaged", name, file)), true)
		n.run(shell("new", "true"), "")
	}
}

func TestReplacingThePeonProgramDisturbsNoTask(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "peon")
	must(t, exec.Command("cp", peonProgram, program).Run())
	n := newRig(t, Config{Peon: program})
	before := n.start(sleeper("a"))

	must(t, os.Remove(program))
	n.Launch(shell("missing", "true"))
	contains(t, n.await("missing", leaf.Faulted).Message, "no such file")
	must(t, os.Symlink("/bin/false", program))
	n.Launch(shell("broken", "true"))
	contains(t, n.await("broken", leaf.Faulted).Message, "exit status 1")
	equal(t, len(n.peons()), 1)

	must(t, os.Remove(program))
	must(t, os.Symlink(peonProgram, program))
	n.run(shell("mended", "true"), "")
	n.Close()
	n.open()
	n.Adopt(leaf.Adopt{Launch: sleeper("a"), Started: true})
	equal(t, n.await("a", leaf.Running).PID, before.PID)
	_, old := n.peonOf("a")
	n.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonTerminated})
	n.ends("a", task.ReasonTerminated)
	n.Release(leaf.Release{Attempt: "a"})
	n.gone(old)
}

// testdata/v1 was left by the first release: one attempt that ended unreleased, and one that was running.
func TestADirectoryOfTheFirstFormatOpens(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.Close()
	must(t, os.RemoveAll(string(n.layout)))
	must(t, os.CopyFS(string(n.layout), os.DirFS("testdata/v1")))
	n.open()
	n.Adopt(leaf.Adopt{Launch: sleeper("ended"), Started: true})
	n.Adopt(leaf.Adopt{Launch: sleeper("running"), Started: true})
	run := n.ends("ended", task.ReasonExitCode)
	equal(t, fmt.Sprint(*run.ExitCode, " ", string(run.Result)), `3 {"rows":7}`)
	equal(t, n.output("ended", runner.Stdout), "hello\n")
	contains(t, n.ends("running", task.ReasonLost).Message, "rebooted")
}

func TestADirectoryOfANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	layout := protocol.LayoutOf(dir)
	must(t, os.MkdirAll(layout.Peon("2000000000000000"), 0o700))
	must(t, os.WriteFile(roster.Path(layout, "2000000000000000"), []byte(`{"version": 2, "process": "new"}`), 0o600))
	_, err := New(Config{DataDir: dir, Peon: peonProgram}, &rig{})
	contains(t, fmt.Sprint(err), "peon.json has format 2: it was written by a newer release")
	entries, _ := os.ReadDir(string(layout))
	equal(t, len(entries), 1)
}
