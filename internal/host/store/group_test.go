package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tasktier/tasktier/tier"
)

const deadline = time.Minute

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(deadline); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func lead(t testing.TB, s Store) Tenure {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	tenure, err := s.Lead(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return tenure
}

func put(key, value string) []tier.Record { return []tier.Record{{Key: key, Value: []byte(value)}} }

func expect(t testing.TB, tenure Tenure, want map[string]string) {
	t.Helper()
	records, keys := must(tenure.Records()), slices.Sorted(maps.Keys(want))
	if len(records) != len(keys) {
		t.Fatalf("got %d records, want %d: %.20q", len(records), len(keys), records[:min(len(records), 10)])
	}
	for i, r := range records {
		if r.Key != keys[i] || r.Value == nil || string(r.Value) != want[r.Key] {
			t.Fatalf("record %d is %q=%.20q, want %q=%.20q", i, r.Key, r.Value, keys[i], want[keys[i]])
		}
	}
}

// host is a port and a directory, on which a replica can be started and stopped.
type host struct {
	*Raft
	group   *group
	path    string
	dir     *Dir
	server  *httptest.Server
	handler atomic.Pointer[http.Handler]
	// cut fails its connections; deaf holds back what they receive.
	cut  atomic.Bool
	deaf sync.RWMutex
	held atomic.Int32
}

type group struct {
	t      testing.TB
	hosts  []*host
	secure bool
	token  atomic.Value
}

func newGroup(t testing.TB, size int, secure bool) *group {
	g := &group{t: t, secure: secure}
	g.token.Store("first")
	for range size {
		g.add()
	}
	return g
}

// startGroup returns a running group whose one record is a=1. A commit waits only for a quorum; here
// every replica has the record, so that a test may pick any of them to survive.
func startGroup(t testing.TB, size int) *group {
	g := newGroup(t, size, false)
	for _, h := range g.hosts {
		h.start()
	}
	g.commit(put("a", "1"))
	g.settle(size)
	for _, h := range g.hosts {
		eventually(t, "every replica has the record", func() bool { return len(must(h.records(h.last()))) == 1 })
	}
	return g
}

func (g *group) add() *host {
	h := &host{group: g, path: g.t.TempDir()}
	h.move()
	g.hosts = append(g.hosts, h)
	g.t.Cleanup(h.kill)
	return h
}

// move gives the host a new address.
func (h *host) move() {
	if h.server != nil {
		h.server.Close()
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch handler := h.handler.Load(); {
		case handler == nil || h.cut.Load():
			w.WriteHeader(http.StatusBadGateway)
		case req.Header.Get("Authorization") != "Bearer "+h.group.token.Load().(string):
			w.WriteHeader(http.StatusUnauthorized)
		default:
			(*handler).ServeHTTP(w, req)
		}
	}))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	h.server = server
	if h.group.secure {
		server.StartTLS()
	} else {
		server.Start()
	}
	h.group.t.Cleanup(server.Close)
}

func (h *host) start() {
	config := RaftConfig{Name: "test", URL: h.server.URL, Dial: h.dial, Token: func() string { return h.group.token.Load().(string) }}
	for _, other := range h.group.hosts {
		config.Replicas = append(config.Replicas, other.server.URL)
	}
	config.Log = slog.New(slog.NewTextHandler(h.group.t.Output(), nil)).With("at", h.server.URL)
	if _, benchmark := h.group.t.(*testing.B); benchmark {
		config.Log = nil
	}
	h.dir = must(OpenDir(h.path, tier.Branch))
	config.Dir = h.dir
	h.Raft = must(OpenRaft(config))
	h.handler.Store(new(h.Handler()))
}

// kill stops the replica with no handover.
func (h *host) kill() {
	if h.Raft != nil {
		h.cancel()
		h.stop()
	}
}

func (h *host) stop() {
	check(errors.Join(h.Close(), h.dir.Close()))
	h.handler.Store(nil)
	h.Raft = nil
}

func (h *host) wipe() {
	h.kill()
	check(os.RemoveAll(h.path))
}

func (h *host) dial(ctx context.Context, address string, secure bool) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if secure {
		dial = (&tls.Dialer{Config: h.server.Client().Transport.(*http.Transport).TLSClientConfig}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	return &faultyConn{conn, h}, err
}

type faultyConn struct {
	net.Conn
	host *host
}

func (c *faultyConn) Write(b []byte) (int, error) {
	if c.host.cut.Load() {
		return 0, errors.New("cut off")
	}
	return c.Conn.Write(b)
}

func (c *faultyConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if !c.host.deaf.TryRLock() {
		c.host.held.Add(1)
		c.host.deaf.RLock()
	}
	c.host.deaf.RUnlock()
	return n, err
}

// lead returns the leader and a Tenure of it.
func (g *group) lead() (leader *host, tenure Tenure) {
	g.t.Helper()
	eventually(g.t, "a replica leads", func() bool {
		for _, leader = range g.hosts {
			if leader.Raft != nil && !leader.cut.Load() && leader.Leading() {
				ctx, cancel := context.WithTimeout(g.t.Context(), patience)
				tenure, _ = leader.Lead(ctx)
				cancel()
				return tenure != nil
			}
		}
		return false
	})
	return leader, tenure
}

// commit does what the loop does: after a failure it leads again.
func (g *group) commit(records []tier.Record) {
	g.t.Helper()
	eventually(g.t, "a commit succeeds", func() bool {
		_, tenure := g.lead()
		return tenure.Commit(records) == nil
	})
}

func (g *group) expect(want map[string]string) {
	g.t.Helper()
	_, tenure := g.lead()
	expect(g.t, tenure, want)
}

func (g *group) followers() (followers []*host) {
	leader, _ := g.lead()
	return slices.DeleteFunc(slices.Clone(g.hosts), func(h *host) bool { return h == leader || h.Raft == nil })
}

// settle waits until every running replica has stored a membership of size voters, with each of
// them at its URL.
func (g *group) settle(size int) {
	g.t.Helper()
	running := slices.DeleteFunc(slices.Clone(g.hosts), func(h *host) bool { return h.Raft == nil })
	eventually(g.t, fmt.Sprintf("there are %d voters", size), func() bool {
		for _, h := range running {
			if len(h.members()) != size || len(h.voters()) != size {
				return false
			}
			for _, other := range running {
				if m, _ := h.member(other.id); m.Address != address(other.id, other.server.URL) {
					return false
				}
			}
		}
		return true
	})
}
