package runner

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// play makes the test binary a task: a server that is healthy unless its directory has a file "ill".
func play(role string) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("TASK_PORT_WEB_UI"))
	if err != nil {
		panic(err)
	}
	fmt.Println("ready as", role)
	panic(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if exists("ill") || r.URL.Path != "/healthz" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})))
}

func server(t *testing.T, id, path string, grace time.Duration) leaf.Launch {
	self, err := os.Executable()
	must(t, err)
	return leaf.Launch{
		Attempt: id, Command: []string{self}, Env: map[string]string{"TEST_ROLE": "server"}, Ports: []string{"admin", "web-ui"},
		Health: &task.Health{Port: "web-ui", Path: path, Grace: task.Duration(grace), Interval: task.Duration(20 * time.Millisecond)},
	}
}

func (n *rig) untilHealthy(id string, want bool) {
	n.t.Helper()
	n.until(fmt.Sprint("healthy is ", want), func() bool { return n.await(id, leaf.Running).Healthy == want })
}

func TestHealthFollowsTheTaskAndSurvivesAdoption(t *testing.T) {
	t.Parallel()
	n, l := newRig(t, Config{}), server(t, "web", "/healthz", time.Hour)
	before := n.start(l)
	n.untilHealthy("web", true)
	must(t, os.WriteFile(n.layout.Task("web")+"/ill", nil, 0o644))
	n.untilHealthy("web", false)
	contains(t, n.await("web", leaf.Running).Message, "/healthz gave 503")
	must(t, os.Remove(n.layout.Task("web")+"/ill"))
	n.untilHealthy("web", true)

	n.Close()
	n.open()
	n.Adopt(leaf.Adopt{Launch: l, Started: true})
	after := n.await("web", leaf.Running)
	equal(t, after.Healthy, true)
	equal(t, len(after.Addresses), 2)
	equal(t, fmt.Sprint(after.Addresses), fmt.Sprint(before.Addresses))

	n.start(server(t, "tcp", "", time.Hour))
	n.untilHealthy("tcp", true)
}

func TestUnhealthyPastItsGraceIsEnded(t *testing.T) {
	t.Parallel()
	n := newRig(t, Config{})
	run := n.run(server(t, "web", "/wrong", 300*time.Millisecond), task.ReasonUnhealthy)
	contains(t, run.Message, "failed for 300ms: GET http://127.0.0.1:")
	if lived := run.FinishedAt.Sub(run.StartedAt); lived < 300*time.Millisecond {
		t.Errorf("it was ended after %v", lived)
	}
}

func TestNodesOfOneHostNeverShareAPort(t *testing.T) {
	t.Parallel()
	// A range of two: one port in use, and one free. It is outside the default and the ephemeral ranges.
	var first int
	for first = 10000 + os.Getpid()%9000; ; first++ {
		if taken, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(first)); err == nil {
			defer taken.Close()
			if unbound(first + 1) {
				break
			}
		}
	}
	config := Config{FirstPort: first, LastPort: first + 1, Host: "node.test"}
	one, other := newRig(t, config), newRig(t, config)
	wanting := func(id string) leaf.Launch {
		l := shell(id, "echo ready $TASK_PORT_HTTP; exec sleep 600")
		l.Ports = []string{"http"}
		return l
	}
	equal(t, one.start(wanting("a")).Addresses["http"], fmt.Sprint("node.test:", first+1))
	equal(t, one.output("a", runner.Stdout), fmt.Sprintln("ready", first+1))

	one.Close()
	one.open()
	one.Adopt(leaf.Adopt{Launch: wanting("a")})
	one.await("a", leaf.Running)
	for _, n := range []*rig{one, other} {
		n.Launch(wanting("b"))
		refusal := n.await("b", leaf.Refused)
		equal(t, refusal.Reason, task.ReasonInsufficientResources)
		contains(t, refusal.Message, "node.ports")
	}

	greedy := sleeper("greedy")
	greedy.Ports = []string{"a", "b", "c"}
	one.Launch(greedy)
	equal(t, one.await("greedy", leaf.Refused).Reason, task.ReasonUnsatisfiable)

	one.Stop(leaf.Stop{Attempt: "a", Reason: task.ReasonTerminated})
	one.ends("a", task.ReasonTerminated)
	other.until("the port is free", func() bool { // a fork in this process may hold the claim for a moment
		p := keepPort(first + 1)
		defer p.free()
		return p.claim >= 0
	})
}
