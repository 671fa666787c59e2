package runner

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/deadhand"
	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/roster"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// unruly starts three children that all ignore SIGTERM: a plain one, one in its own session, and a
// daemon that has forked twice and has no environment and none of the task's descriptors.
const unruly = `trap '' TERM
sleep 600 &
setsid sleep 600 &
(env -i setsid /bin/sleep 600 <&- >&- 2>&- &)
echo ready
`

func (n *rig) startUnruly(l leaf.Launch) (tree []proc.Process) {
	n.t.Helper()
	n.start(l)
	n.until("two children have left the group", func() bool {
		tree = n.treeOf(l.Attempt)
		groups := map[int]bool{}
		for _, process := range tree {
			groups[process.Group] = true
		}
		return len(groups) == 3
	})
	return tree
}

func (r *Runner) skipWithoutCgroups(t testing.TB) {
	t.Helper()
	if r.setup.Cgroups == (protocol.Cgroups{}) {
		t.Skip("needs cgroups that this user may make")
	}
}

func withAndWithoutCgroups(t *testing.T, test func(*testing.T, *rig)) {
	for name, without := range map[string]bool{"cgroups": false, "no cgroups": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newRig(t, Config{NoCgroups: without})
			if !without {
				n.skipWithoutCgroups(t)
			}
			test(t, n)
		})
	}
}

func TestStopEndsTheWholeTree(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *rig) {
		l := shell("a", unruly+"wait")
		l.KillGrace = 200 * time.Millisecond
		tree, asked := n.startUnruly(l), time.Now()
		n.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonPreempted, Message: "for b"})
		n.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonTerminated})
		run := n.ends("a", task.ReasonPreempted)
		n.allDead(tree)
		equal(t, run.Message, "for b")
		equal(t, run.Signal, int(syscall.SIGKILL))
		if took := run.FinishedAt.Sub(asked); took < l.KillGrace {
			t.Errorf("killed after %v, within its grace", took)
		}
		n.Release(leaf.Release{Attempt: "a"})
		n.run(shell("b", "true"), "")
	})
}

func TestATaskThatExitsTakesItsChildrenAlong(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	wait, open := n.gate()
	l := shell("a", unruly+wait)
	l.KillGrace = 100 * time.Millisecond
	tree := n.startUnruly(l)
	open()
	n.ends("a", "")
	n.allDead(tree)

	// These heed SIGTERM, so a grace of an hour is not waited out, however their forks fall.
	l = shell("b", "for i in 1 2 3 4; do (setsid sh -c 'sleep 600 & exit' &) & done")
	l.KillGrace = time.Hour
	n.run(l, "")
}

func TestSIGTERMComesFirstEvenToAStoppedTask(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.start(shell("a", `trap 'sleep 0.2 && echo tidied; exit 0' TERM; echo ready; while :; do sleep 0.05; done`))
	n.freeze(n.treeOf("a")[0].ID)
	n.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonTerminated})
	equal(t, *n.ends("a", task.ReasonTerminated).ExitCode, 0)
	equal(t, n.output("a", runner.Stdout), "ready\ntidied\n")
}

func TestStopOfWhatIsUnknownEndedOrNotYetStarted(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonTerminated})
	n.Launch(shell("a", "true"))
	n.ends("a", "")
	n.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonTerminated})
	n.ends("a", "")

	n.Launch(sleeper("b"))
	n.Stop(leaf.Stop{Attempt: "b", Reason: task.ReasonTerminated})
	n.ends("b", task.ReasonTerminated)
}

func TestAKilledPeonMeansADeadTree(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *rig) {
		n.start(sleeper("neighbour"))
		tree := n.startUnruly(shell("a", unruly+"wait"))
		_, peon := n.peonOf("a")
		peon.Signal(syscall.SIGKILL)
		run := n.ends("a", task.ReasonLost)
		n.allDead(tree)
		equal(t, run.ExitCode, nil)
		equal(t, n.output("a", runner.Stdout), "ready\n")
		equal(t, len(n.treeOf("neighbour")), 1)
	})
}

func TestAPeonKilledWhileTheMasterIsDownIsSweptUpAfter(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *rig) {
		l := shell("a", unruly+"wait")
		tree := n.startUnruly(l)
		_, peon := n.peonOf("a")
		own, _ := proc.Find(n.latest("a").Run.PID)
		n.Close()
		peon.Signal(syscall.SIGKILL)
		n.gone(own.ID)
		equal(t, slices.ContainsFunc(tree, proc.Process.Alive), true)

		for range 2 { // the answer stands until it is released
			n.open()
			n.Adopt(leaf.Adopt{Launch: l})
			n.ends("a", task.ReasonLost)
			n.allDead(tree)
			n.Close()
		}
	})
}

func TestAStrangerWithARememberedPIDIsLeftAlone(t *testing.T) {
	t.Parallel()
	stranger := exec.Command("sleep", "600")
	must(t, stranger.Start())
	t.Cleanup(func() { _ = stranger.Process.Kill(); _ = stranger.Wait() })
	process, _ := proc.Find(stranger.Process.Pid)

	for name, forge := range map[string]func(*roster.Entry){
		"another boot":       func(e *roster.Entry) { e.Boot, e.Process = "earlier", process.ID },
		"another start time": func(e *roster.Entry) { e.Process = proc.ID{PID: process.PID, Start: process.Start - 1} },
	} {
		n := newRig(t, Config{})
		n.start(sleeper("a"))
		dir, peon := n.peonOf("a")
		n.Close()
		peon.Signal(syscall.SIGKILL)
		n.gone(peon)
		entry := n.peons()[dir]
		forge(&entry)
		must(t, roster.Write(n.layout, dir, entry))

		n.open()
		n.Adopt(leaf.Adopt{Launch: sleeper("a"), Started: true})
		n.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonTerminated})
		n.ends("a", task.ReasonLost)
		if !process.Alive() {
			t.Fatalf("%s: the stranger was killed", name)
		}
	}
}

func TestRemovingTheDirectoryEndsTaskAndPeon(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	for _, id := range []string{"with-master", "without"} {
		n.start(sleeper(id))
		tree := n.treeOf(id)
		_, peon := n.peonOf(id)
		if id == "without" {
			n.Close()
		}
		must(t, os.RemoveAll(string(n.layout)))
		n.gone(peon)
		n.allDead(tree)
		if id == "with-master" {
			contains(t, n.ends(id, task.ReasonLost).Message, "directory was removed")
			n.Release(leaf.Release{Attempt: id})
		}
	}
	n.open()
	n.Adopt(leaf.Adopt{Launch: sleeper("without")})
	n.ends("without", task.ReasonLost)
}

func TestDeadhand(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	n := newRig(t, Config{DeadhandTimeout: timeout})
	url := n.start(sleeper("a")).DeadhandURL
	tree := n.treeOf("a")
	_, peon := n.peonOf("a")
	time.Sleep(timeout * 5 / 4)
	equal(t, n.latest("a").Phase, leaf.Running)

	n.Close()
	for until := time.Now().Add(timeout * 5 / 4); time.Now().Before(until); {
		pinged, err := roster.PingAll(context.Background(), n.settings.DataDir)
		if err != nil || len(pinged) != 1 || pinged[0].Attempt != "a" || pinged[0].DeadhandURL != url {
			t.Fatalf("pinged %+v, %v", pinged, err)
		}
		time.Sleep(roster.Interval(pinged))
	}
	must(t, deadhand.Ping(context.Background(), url))

	n.gone(peon)
	n.allDead(tree)
	pinged, err := roster.PingAll(context.Background(), n.settings.DataDir)
	must(t, err)
	equal(t, len(pinged), 0)
	n.open()
	n.Adopt(leaf.Adopt{Launch: sleeper("a"), Started: true})
	contains(t, n.ends("a", task.ReasonDeadhand).Message, "2s")
}

func TestTheDeadhandEndpointDoesNothingElse(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	url := n.start(sleeper("a")).DeadhandURL
	for range 40 { // callers that say nothing must not lock others out
		idle, err := net.Dial("tcp", strings.Split(url, "/")[2])
		must(t, err)
		defer idle.Close()
	}
	for _, c := range []struct {
		method, suffix, body string
		want                 int
	}{
		{http.MethodPost, "", "", http.StatusNoContent},
		{http.MethodPost, "?from=cron", strings.Repeat("x", 20_000), http.StatusNoContent},
		{http.MethodGet, "", "", http.StatusMethodNotAllowed},
		{http.MethodDelete, "", "", http.StatusMethodNotAllowed},
		{http.MethodPost, "/stop", "", http.StatusNotFound},
	} {
		request, err := http.NewRequest(c.method, url+c.suffix, strings.NewReader(c.body))
		must(t, err)
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		reply.Body.Close()
		equal(t, reply.StatusCode, c.want)
	}
	equal(t, len(n.treeOf("a")), 1)
}

func leased(l leaf.Launch, lease time.Duration) leaf.Launch {
	l.Lease = time.Now().Add(lease)
	return l
}

func TestLeaseIsRenewedAndThenEnforcedWithNoMaster(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.run(shell("warm", "true"), "")
	l := leased(shell("a", unruly+"wait"), 2*time.Second)
	n.Launch(l)
	url := n.await("a", leaf.Running).DeadhandURL
	until := l.Lease.Add(time.Second)
	n.Renew(leaf.Renew{Attempts: []string{"a", "unknown"}, Until: until})
	n.Renew(leaf.Renew{Attempts: []string{"a"}, Until: l.Lease})
	n.prints("a", "ready")
	tree := n.treeOf("a")
	_, peon := n.peonOf("a")
	n.Close()
	n.until("pings have failed to extend the lease", func() bool {
		_ = deadhand.Ping(context.Background(), url)
		return !peon.Alive()
	})
	n.allDead(tree)

	n.open()
	n.Adopt(leaf.Adopt{Launch: leased(l, time.Hour), Started: true})
	run := n.ends("a", task.ReasonLost)
	contains(t, run.Message, "lease")
	equal(t, run.Signal, int(syscall.SIGKILL))
	if !run.FinishedAt.After(until.Add(-500 * time.Millisecond)) {
		t.Errorf("it ended at %v, and its renewed lease at %v", run.FinishedAt, until)
	}
}

func TestAnExpiredLeaseStartsNothing(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.Launch(leased(shell("a", "echo first"), -time.Second))
	n.Renew(leaf.Renew{Attempts: []string{"a"}, Until: time.Now().Add(time.Hour)})
	n.await("a", leaf.NeverStarted)

	n.Close()
	n.open()
	n.run(leased(shell("a", "echo second"), time.Hour), "")
	equal(t, n.output("a", runner.Stdout), "second\n")
}

func TestAnExpiredLeaseIsNeverExtended(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.run(shell("warm", "true"), "")
	l := leased(sleeper("a"), 2*time.Second)
	n.start(l)
	_, peon := n.peonOf("a")
	n.freeze(peon)
	n.Renew(leaf.Renew{Attempts: []string{"a"}, Until: time.Now().Add(time.Hour)}) // it waits in the socket
	time.Sleep(time.Until(l.Lease))
	peon.Signal(syscall.SIGCONT)
	contains(t, n.ends("a", task.ReasonLost).Message, "lease")
}

func TestTheMasterEnforcesTheLeaseOfAFrozenPeon(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	n.run(shell("warm", "true"), "")
	n.start(leased(shell("a", unruly+"wait"), 2*time.Second))
	tree := n.treeOf("a")
	_, peon := n.peonOf("a")
	n.freeze(peon)
	n.ends("a", task.ReasonLost)
	n.allDead(tree)
}
