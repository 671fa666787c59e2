package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// crowd opens connections that each send a request and then nothing, and counts the 503s.
func crowd(t *testing.T, d *harness.Daemon, n int, request string) (refused *atomic.Int32, leave func()) {
	t.Helper()
	refused = new(atomic.Int32)
	var conns []net.Conn
	leave = func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
	t.Cleanup(leave)
	for range n {
		conn, err := net.Dial("tcp", d.Address)
		if err != nil {
			t.Fatal(err)
		}
		conns = append(conns, conn)
		fmt.Fprint(conn, request)
		go func() {
			if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil && reply.StatusCode == http.StatusServiceUnavailable { //nolint:bodyclose // leave closes it
				refused.Add(1)
			}
		}()
	}
	return refused, leave
}

func TestOneUsersCallsLeaveDescriptorsForTheStoreAndForOthers(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1").Start()
	coordinator := f.Coordinator("c", harness.Tier("main", node), "auth.users.ann.token=anns-token", "auth.users.bo.token=bos-token").Start()
	sleeper, _ := startReady(t, coordinator, harness.Shell("echo ready; exec sleep 600"))
	for _, d := range f.Daemons() {
		if err := unix.Prlimit(d.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 256, Max: 256}, nil); err != nil {
			t.Fatal(err)
		}
	}
	const ann = " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer anns-token\r\n"
	for _, c := range []struct {
		what, request string
		refused       int32
	}{
		{"waits", "GET /v1/tasks/" + sleeper.ID + "?wait=10m" + ann + "\r\n", 200},
		{"followed logs", "GET /v1/tasks/" + sleeper.ID + "/logs?follow=true" + ann + "\r\n", 200},
		{"bodies that never come", "POST /v1/tasks" + ann + "Content-Length: 1000000\r\n\r\n", 200},
		{"idle connections", "GET /healthz" + ann + "\r\n", 0},
		{"silent connections", "", 0},
	} {
		refused, leave := crowd(t, coordinator, 300, c.request)
		harness.Eventually(t, "most "+c.what+" are refused", func() bool { return refused.Load() >= c.refused })
		// These are enough to have the store start a new file.
		large := harness.Shell("true")
		large.Placement, large.Env = &task.Placement{Node: "absent"}, map[string]string{"A": strings.Repeat("a", 120_000)}
		for i := range 40 {
			large.Env["B"] = fmt.Sprint(c.what, i)
			coordinator.DoAs("bos-token", "POST", "/v1/tasks", jsonOf(large)).Want(201)
		}
		ran := harness.As[task.Status](coordinator.DoAs("bos-token", "POST", "/v1/tasks?wait=1m", jsonOf(harness.Shell("echo ran"))).Want(201))
		equal(t, c.what+": the other user's output", coordinator.DoAs("bos-token", "GET", "/v1/tasks/"+ran.ID+"/logs?follow=true", "").Want(200).Body, "ran\n")
		if c.what == "waits" {
			coordinator.DoAs("anns-token", "GET", "/v1/tasks/"+ran.ID, "").Want(200)
			contains(t, "a refusal", coordinator.DoAs("anns-token", "POST", "/v1/tasks?wait=1m", `{"id": "late", "command": ["true"]}`).Want(503).Body, "256 open files")
			coordinator.Do("GET", "/v1/tasks/late", "").Want(404)
		}
		leave()
	}
	harness.Eventually(t, "the user may wait again", func() bool {
		return coordinator.DoAs("anns-token", "GET", "/v1/tasks/"+sleeper.ID+"?wait=1ms", "").Status == 200
	})
	equal(t, "a daemon ran out of descriptors", strings.Contains(coordinator.Log()+node.Log(), "too many open files"), false)
}
