package link_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/host/link"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func TestMessagesFlowBothWaysInOrder(t *testing.T) {
	t.Parallel()
	parent, child := linked(t)
	parent.send("a stranger", 9)
	for seq := range uint64(3) {
		parent.send("n1", seq)
		child.send("top", 10+seq)
	}
	child.hear("top 0", "top 1", "top 2")
	parent.hear("n1 10", "n1 11", "n1 12")
	equal(t, parent.Carry(tier.Stalled{Peer: "n1"}), true)
	equal(t, parent.Carry(tier.Warning{}), false)
}

func large(text string) *tier.Message {
	m := numbered(1)
	m.Orders = &tier.Orders{Works: []*tier.Work{{Upstream: &text}}}
	return m
}

func TestALargeMessageArrivesWhole(t *testing.T) {
	t.Parallel()
	parent, child := linked(t)
	text := strings.Repeat("a line,\n\"é\" <b>\x00", 1<<16)
	parent.Carry(tier.Send{To: "n1", Message: large(text)})
	child.hear("top 1")
	equal(t, *child.received[0].Orders.Works[0].Upstream == text, true)
}

func TestEachEndLearnsWhoIsAboveAndWithWhatRights(t *testing.T) {
	t.Parallel()
	parent, child := linked(t)
	coordinator := leading(t, "batch", tier.Coordinator)
	coordinator.dial("main", "ann", parent.url)
	coordinator.hear("+top")
	describe := func(p tier.Peer) string {
		return fmt.Sprintf("%s %s above=%v tier=%s user=%s admin=%v", p.Kind, p.Name, p.Above, p.Tier, p.Caller.Name, p.Caller.Admin)
	}
	equal(t, describe(parent.peer("n1")), "node n1 above=false tier= user=admin admin=true")
	equal(t, describe(child.peer("top")), "branch top above=true tier= user=admin admin=true")
	equal(t, describe(parent.peer("batch")), "coordinator batch above=true tier= user=ann admin=false")
	equal(t, describe(coordinator.peer("top")), "branch top above=false tier=main user= admin=false")
}

func TestALinkThatIsHungUpIsDialledAgain(t *testing.T) {
	t.Parallel()
	parent, child := linked(t)
	parent.Carry(tier.Hangup{Peer: "n1"})
	parent.awaitLinkAgain("n1")
	child.awaitLinkAgain("top")
	child.send("top", 1)
	parent.hear("n1 1")
}

func TestTheEndOfDialClosesItsLink(t *testing.T) {
	t.Parallel()
	parent, child := leading(t, "top", tier.Branch), leading(t, "n1", tier.Node)
	stop := child.dial("", "admin", parent.url)
	child.hear("+top")
	stop()
	parent.hear("+n1", "-n1")
	child.hear("-top")
}

func TestADeposedEndDropsItsLinksAndDialsWhenItLeadsAgain(t *testing.T) {
	t.Parallel()
	parent, child := linked(t)
	child.Deposed()
	parent.hear("-n1")
	child.Led("n1", nil)
	// The new core hears nothing of the old one's link.
	child.hear("+top")
	parent.hear("+n1")
}

func TestAFollowerPointsToTheLeader(t *testing.T) {
	t.Parallel()
	follower, leader, child := newEnd(t, "top", tier.Branch), leading(t, "top", tier.Branch), leading(t, "n1", tier.Node)
	follower.inTurn(func() { follower.leader = leader.url })
	child.dial("", "admin", follower.url)
	leader.hear("+n1")
	equal(t, follower.peer("n1").ID, "")
}

func TestReplicasThatAreDownOrHangArePassedOver(t *testing.T) {
	t.Parallel()
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(hung.Close)
	parent, child := leading(t, "top", tier.Branch), leading(t, "n1", tier.Node)
	child.dial("", "admin", fmt.Sprint("http://127.0.0.1:", harness.Port(t)), hung.URL, parent.url)
	parent.hear("+n1")
}

func TestAStalledLinkMovesToANewLeader(t *testing.T) {
	t.Parallel()
	old, next, child := leading(t, "top", tier.Branch), leading(t, "top", tier.Branch), leading(t, "n1", tier.Node)
	child.dial("", "admin", old.url)
	child.hear("+top")
	child.replicas.Store(&[]string{old.url, next.url})
	child.Carry(tier.Stalled{Peer: "top"})
	old.hear("+n1", "-n1")
	next.send("n1", 1)
	child.hear("+top", "top 1")
}

func TestANewLeaderCallsTheChildrenThatWaitOnTheOldOne(t *testing.T) {
	t.Parallel()
	old, child := linked(t)
	// Once it reads from the link, the child has noted who its parent is.
	old.send("n1", 1)
	child.hear("top 1")
	next := newEnd(t, "top", tier.Branch)
	next.Led("top", []tier.Peer{old.peer("n1")})
	next.hear("+n1")
	old.hear("-n1")
}

func TestADialerLogsWhyItIsRefused(t *testing.T) {
	t.Parallel()
	parent, child := leading(t, "top", tier.Branch), leading(t, "n1", tier.Node)
	parent.inTurn(func() { parent.refusal = fmt.Errorf("%w: the name is taken", task.ErrConflict) })
	child.dial("", "admin", parent.url)
	child.awaitLog("the name is taken")
	parent.inTurn(func() { parent.refusal = nil })
	child.awaitLog("link open")
	parent.hear("+n1")
}

// greet asks for a link as the released protocol spells it, with any headers replaced by pairs of name and value.
func greet(t *testing.T, e *end, method string, headers ...string) *http.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, e.url+link.Path, nil)
	if err != nil {
		t.Fatal(err)
	}
	headers = append([]string{
		"Authorization", "Bearer admin", "Connection", "Upgrade", "Upgrade", "tasktier-link",
		"Tasktier-Protocol", strconv.Itoa(tier.Protocol), "Tasktier-Peer", peerHeader("n1", tier.Node),
	}, headers...)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func peerHeader(name string, kind tier.Kind) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"id": %q, "name": %[1]q, "kind": %q}`, name, kind))
}

// open returns a link to e from n1, on which the test writes the lines itself.
func open(t *testing.T, e *end, headers ...string) io.ReadWriteCloser {
	t.Helper()
	reply := greet(t, e, http.MethodGet, headers...)
	t.Cleanup(func() { reply.Body.Close() })
	if reply.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %s, and no link", reply.Status)
	}
	e.hear("+n1")
	return reply.Body.(io.ReadWriteCloser)
}

func TestBadGreetingsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	branch, node := leading(t, "top", tier.Branch), leading(t, "n2", tier.Node)
	fromCoordinator := []string{"Tasktier-Peer", peerHeader("batch", tier.Coordinator), "Authorization", "Bearer ann"}
	for _, c := range []struct {
		to      *end
		method  string
		headers []string
		status  int
		says    string
	}{
		{branch, "GET", []string{"Tasktier-Protocol", strconv.Itoa(tier.Protocol + 2)}, 400, "one release at a time"},
		{branch, "GET", []string{"Tasktier-Protocol", ""}, 400, "link protocol"},
		{branch, "GET", []string{"Tasktier-Peer", "!"}, 400, "cannot be read"},
		{branch, "GET", []string{"Tasktier-Peer", peerHeader("a/b", tier.Node)}, 400, "a/b"},
		{branch, "GET", []string{"Upgrade", "websocket"}, 400, "links between daemons"},
		{branch, "GET", []string{"Authorization", "Bearer ann"}, 403, "admin token"},
		{node, "POST", fromCoordinator, 403, "admin token"},
		{node, "GET", nil, 409, "must name a branch"},
		{leading(t, "rt", tier.Coordinator), "GET", fromCoordinator, 409, "rt is a coordinator"},
		{newEnd(t, "top", tier.Branch), "GET", nil, 503, "does not lead"},
	} {
		reply := greet(t, c.to, c.method, c.headers...)
		if reply.StatusCode != c.status {
			t.Errorf("%s %q: got %s, want %d", c.method, c.headers, reply.Status, c.status)
		} else if body, _ := io.ReadAll(reply.Body); !strings.Contains(string(body), c.says) {
			t.Errorf("%s %q: %s lacks %q", c.method, c.headers, body, c.says)
		}
		reply.Body.Close()
		c.to.inTurn(func() { equal(t, len(c.to.peers), 0) })
	}
}

func TestTheNextReleaseMayLinkAndSendNewFields(t *testing.T) {
	t.Parallel()
	parent := leading(t, "top", tier.Branch)
	fmt.Fprintln(open(t, parent, "Tasktier-Protocol", strconv.Itoa(tier.Protocol+1)), `{"stamp": {"seq": 7}, "novelty": [1]}`)
	parent.hear("n1 7")
}

func TestALineThatIsNoMessageClosesTheLink(t *testing.T) {
	t.Parallel()
	parent := leading(t, "top", tier.Branch)
	for _, line := range []string{`{"stamp": {"se`, `{"stamp": "text"}`} {
		fmt.Fprintf(open(t, parent), "%s\n%s\n%s\n", `{"stamp": {"seq": 1}}`, line, `{"stamp": {"seq": 2}}`)
		parent.hear("n1 1", "-n1")
	}
	parent.awaitLog("message cannot be read")
}

func TestASecondLinkFromAPeerReplacesTheFirst(t *testing.T) {
	t.Parallel()
	parent := leading(t, "top", tier.Branch)
	first, second := open(t, parent), open(t, parent)
	_, _ = io.Copy(io.Discard, first) // It returns once the parent has closed that one.
	fmt.Fprintln(second, `{"stamp": {"seq": 1}}`)
	parent.hear("n1 1")
	second.Close()
	parent.hear("-n1")
}

func TestAPeerThatDoesNotReadHoldsUpNobody(t *testing.T) {
	t.Parallel()
	parent, other := leading(t, "top", tier.Branch), leading(t, "n2", tier.Node)
	open(t, parent)
	m := large(strings.Repeat("x", 1<<20))
	for range 1000 {
		parent.Carry(tier.Send{To: "n1", Message: m})
	}
	other.dial("", "admin", parent.url)
	parent.hear("+n2")
	parent.send("n2", 1)
	other.hear("+top", "top 1")
}
