package e2e

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// rawLink is a link that the user ann, whose role is submit, drives by hand.
type rawLink struct {
	status int
	// peer is the daemon's own description.
	peer tier.Peer
	conn net.Conn
	in   *bufio.Reader
}

func openLink(t *testing.T, d *harness.Daemon, as tier.Peer) *rawLink {
	t.Helper()
	conn, err := net.Dial("tcp", d.Address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(harness.Patience))
	fmt.Fprintf(conn, "GET /v1/link HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ann-secret\r\nConnection: Upgrade\r\nUpgrade: tasktier-link\r\n"+
		"Tasktier-Protocol: %d\r\nTasktier-Peer: %s\r\n\r\n", tier.Protocol, base64.RawURLEncoding.EncodeToString([]byte(jsonOf(as))))
	l := &rawLink{conn: conn, in: bufio.NewReader(conn)}
	response, err := http.ReadResponse(l.in, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	greeting, _ := base64.RawURLEncoding.DecodeString(response.Header.Get("Tasktier-Peer"))
	_ = json.Unmarshal(greeting, &l.peer) // A refusal has none.
	l.status = response.StatusCode
	return l
}

// tell sends a message, and returns once the daemon has dealt with it and closed the link.
func (l *rawLink) tell(m tier.Message) {
	if l.status == http.StatusSwitchingProtocols {
		fmt.Fprintln(l.conn, jsonOf(m))
		_ = l.conn.(*net.TCPConn).CloseWrite()
		for err := error(nil); err == nil; {
			_, err = l.in.ReadString('\n')
		}
	}
}

func TestASubmitUserHasNoPowerOverALink(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	branch := f.Branch("prod", users...)
	node := f.Node("n1", append(users, harness.Under(branch))...)
	f.Start()
	branch.AwaitNodes(1)
	victim := post(branch, "?wait=1m&until=RUNNING", `{"command": ["sleep", "600"]}`)
	attempt := victim.Attempts[0].ID
	unharmed := func(after string) {
		t.Helper()
		// This goes through both loops and back, so it follows whatever came before.
		branch.Run(harness.Shell("true"))
		if status := harness.Get[task.Status](branch, "/v1/tasks/"+victim.ID); status.State != task.Running || !harness.Alive(victim.PID) {
			t.Fatalf("after %s the victim is %+v", after, status)
		}
	}
	coordinator := func(id string) tier.Peer { return tier.Peer{ID: id, Name: "anns", Kind: tier.Coordinator} }
	// No real peer has sent a later one.
	stamp := tier.Stamp{Number: tier.Number{Term: 1 << 40, Seq: 1}, Revision: 1 << 40}

	for _, kind := range []tier.Kind{tier.Node, tier.Branch, ""} {
		equal(t, "the answer to a joining "+string(kind), openLink(t, branch, tier.Peer{ID: "x", Name: "x", Kind: kind}).status, 403)
	}
	toNode, toBranch := openLink(t, node, coordinator("c1")), openLink(t, branch, coordinator("c1"))
	equal(t, "the answer to a coordinator", toBranch.status, 101)

	forged := &tier.Reports{Attempts: []tier.Report{{ID: attempt, Run: task.Run{State: task.Success}}}}
	cancel := &tier.Orders{Cancels: []tier.Cancel{{ID: attempt, Reason: task.ReasonTerminated}}, Standing: tier.Standing{Drain: tier.Evict, Retire: 1}}
	toBranch.tell(tier.Message{Stamp: stamp, Reports: forged, Orders: cancel})
	toNode.tell(tier.Message{Stamp: stamp, Reports: forged, Orders: cancel})
	unharmed("a report, a cancel and a drain from a stranger")

	openLink(t, branch, coordinator(toNode.peer.ID)).tell(tier.Message{Stamp: stamp, Reports: forged})
	unharmed("a report under the node's id")

	openLink(t, node, coordinator(toBranch.peer.ID)).tell(tier.Message{Stamp: stamp, Orders: cancel})
	unharmed("a cancel under the parent's id")

	openLink(t, node, coordinator("c2")).tell(tier.Message{Stamp: stamp, Orders: &tier.Orders{
		Works: []*tier.Work{
			{Key: "a", Spec: &task.Spec{Command: []string{"true"}}},
			{Key: "b", Spec: &task.Spec{Command: []string{"true"}, Resources: task.Request{MilliCPU: 2000}}, Priority: 11},
		},
		Offers: []tier.Offer{{ID: "../../../escaped", Work: "a", Task: "a", Number: 1}, {ID: "b", Work: "b", Task: "b", Number: 1, Mode: tier.Preempt}},
	}})
	unharmed("an offer above her max_priority")
	if escaped, _ := filepath.Glob(filepath.Join(f.Dir, "escaped*")); len(escaped) > 0 {
		t.Errorf("an attempt's id became a path: %v", escaped)
	}

	for _, d := range f.Daemons() {
		openLink(t, d, coordinator("c3")).tell(tier.Message{Stamp: stamp, Seen: stamp})
		if d.Do("GET", "/v1/tree", "").Status != 200 {
			t.Fatalf("a claim that its data is old has stopped %s", d.Name)
		}
	}
	unharmed("a claim that the daemons' data is old")
}
