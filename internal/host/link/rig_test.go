package link_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tasktier/tasktier/internal/host/link"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/tier"
)

// end is a hub behind a real server, and a core that keeps what it is told. A token is a user's name.
type end struct {
	*link.Hub
	tier.Core
	t         *testing.T
	name, url string
	// replicas is what the end dials.
	replicas atomic.Pointer[[]string]

	// turn stands in for the loop, and guards the rest.
	turn     sync.Mutex
	refusal  error
	leader   string
	peers    map[string]tier.Peer
	events   []string
	received []*tier.Message

	logging sync.Mutex
	log     strings.Builder
}

// newEnd returns an end that does not lead yet.
func newEnd(t *testing.T, name string, kind tier.Kind) *end {
	e := &end{t: t, name: name, peers: map[string]tier.Peer{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		e.Serve(w, r, tier.Caller{Name: user, Admin: user == "admin"})
	}))
	e.url = "http://" + server.Listener.Addr().String()
	post := func(f func(tier.Core)) { e.inTurn(func() { f(e) }) }
	e.Hub = link.NewHub(link.Config{
		Self: func() tier.Peer { return tier.Peer{Name: name, Kind: kind, URLs: []string{e.url}} },
		Post: post,
		Do: func(_ context.Context, f func(tier.Core)) error {
			post(f)
			return nil
		},
		Leader: func() (url string) {
			e.inTurn(func() { url = e.leader })
			return url
		},
		Client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		Token:  func() string { return "admin" },
		Log:    slog.New(slog.NewTextHandler(e, nil)),
	})
	server.Start()
	t.Cleanup(func() {
		e.Deposed()
		server.Close()
	})
	return e
}

// leading returns an end that leads, with its name as its id.
func leading(t *testing.T, name string, kind tier.Kind) *end {
	e := newEnd(t, name, kind)
	e.Led(name, nil)
	return e
}

// linked returns a branch named top, and its child n1.
func linked(t *testing.T) (parent, child *end) {
	parent, child = leading(t, "top", tier.Branch), leading(t, "n1", tier.Node)
	child.dial("", "admin", parent.url)
	parent.hear("+n1")
	child.hear("+top")
	return parent, child
}

func (e *end) dial(tierName, token string, urls ...string) (stop func()) {
	ctx, cancel := context.WithCancel(e.t.Context())
	e.replicas.Store(&urls)
	var dialing sync.WaitGroup
	dialing.Go(func() {
		e.Dial(ctx, link.Target{Tier: tierName, URLs: func() []string { return *e.replicas.Load() }, Token: func() string { return token }})
	})
	e.t.Cleanup(dialing.Wait)
	return cancel
}

func (e *end) inTurn(f func()) {
	e.turn.Lock()
	defer e.turn.Unlock()
	f()
}

func (e *end) Connected(peer tier.Peer) error {
	if e.refusal == nil {
		e.peers[peer.ID], e.events = peer, append(e.events, "+"+peer.ID)
	}
	return e.refusal
}

func (e *end) Disconnected(id string) { e.events = append(e.events, "-"+id) }

func (e *end) Receive(from string, m *tier.Message) {
	e.events, e.received = append(e.events, fmt.Sprint(from, " ", m.Stamp.Seq)), append(e.received, m)
}

func (e *end) peer(id string) (peer tier.Peer) {
	e.inTurn(func() { peer = e.peers[id] })
	return peer
}

func numbered(seq uint64) *tier.Message {
	return &tier.Message{Stamp: tier.Stamp{Number: tier.Number{Term: 1, Seq: seq}}}
}

func (e *end) send(to string, seq uint64) { e.Carry(tier.Send{To: to, Message: numbered(seq)}) }

// hear waits for the core's next events: "+id" for a link, "-id" for its end, and "id seq" for a message.
func (e *end) hear(want ...string) {
	e.t.Helper()
	var got []string
	harness.Eventually(e.t, fmt.Sprintf("%s has heard %q", e.name, want), func() bool {
		e.inTurn(func() {
			if len(e.events) >= len(want) {
				got, e.events = e.events[:len(want)], e.events[len(want):]
			}
		})
		return got != nil
	})
	if !slices.Equal(got, want) {
		e.t.Fatalf("%s heard %q, want %q", e.name, got, want)
	}
}

// awaitLinkAgain passes over the end of the last link, of which a core does not hear if the next comes first.
func (e *end) awaitLinkAgain(id string) {
	e.t.Helper()
	harness.Eventually(e.t, e.name+" has a new link", func() (again bool) {
		e.inTurn(func() {
			if again = slices.Contains(e.events, "+"+id); again {
				e.events = nil
			}
		})
		return again
	})
}

func (e *end) Write(p []byte) (int, error) {
	e.logging.Lock()
	defer e.logging.Unlock()
	return e.log.Write(p)
}

func (e *end) awaitLog(text string) {
	e.t.Helper()
	harness.Eventually(e.t, e.name+" has logged "+text, func() bool {
		e.logging.Lock()
		defer e.logging.Unlock()
		return strings.Contains(e.log.String(), text)
	})
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
