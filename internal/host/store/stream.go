package store

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// Path is where Handler must be mounted, for GET and POST.
	Path = "/v1/raft"

	protocol      = "tasktier-raft/1"
	headerReplica = "Tasktier-Replica"
	headerGroup   = "Tasktier-Group"

	dialTimeout = 2 * time.Second
	// A call may take callTimeout, and a second more for each slowestRate bytes that it sends.
	callTimeout = 3 * time.Second
	slowestRate = 2 << 20
)

// Handler serves the other replicas: GET upgrades to Raft's protocol, and POST takes a greeting.
// The caller must admit only admins, over HTTP/1.1, and must not forward these requests to the leader.
func (r *Raft) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case r.ctx.Err() != nil:
			http.Error(w, ErrClosed.Error(), http.StatusServiceUnavailable)
		case req.Method == http.MethodPost:
			r.serveGreeting(w, req)
		case req.Header.Get("Upgrade") != protocol:
			http.Error(w, "this route is for replicas that speak "+protocol, http.StatusUpgradeRequired)
		default:
			r.stream.serve(w, req)
		}
	})
}

// stream is a raft.StreamLayer of upgraded HTTP connections.
type stream struct {
	replica  *Raft
	accepted chan net.Conn
	closed   chan struct{}
}

func newStream(r *Raft) *stream {
	return &stream{replica: r, accepted: make(chan net.Conn), closed: make(chan struct{})}
}

func (s *stream) serve(w http.ResponseWriter, req *http.Request) {
	// A wiped replica must not vote, or acknowledge entries, as the member that it replaces.
	if req.Header.Get(headerReplica) != string(s.replica.id) {
		http.Error(w, "another replica has this address now", http.StatusConflict)
		return
	}
	if err := s.replica.enter(req.Header.Get(headerGroup)); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	raw, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "cannot upgrade this connection: "+err.Error(), http.StatusInternalServerError)
		return
	}
	conn := s.own(raw)
	_, err = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n")
	if err != nil || conn.SetDeadline(time.Time{}) != nil {
		conn.Close()
		return
	}
	select {
	case s.accepted <- conn:
	case <-s.replica.ctx.Done():
	}
}

func (s *stream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

// Close is called once, by the transport.
func (s *stream) Close() error {
	close(s.closed)
	return nil
}

func (s *stream) Addr() net.Addr { return streamAddr(address(s.replica.id, s.replica.config.URL)) }

type streamAddr string

func (streamAddr) Network() string  { return protocol }
func (a streamAddr) String() string { return string(a) }

func (s *stream) Dial(to raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id, base, _ := strings.Cut(string(to), "@")
	req, err := http.NewRequest(http.MethodGet, base+Path, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", protocol)
	req.Header.Set(headerReplica, id)
	req.Header.Set(headerGroup, s.replica.Group())
	conn, _, err := s.request(req, http.StatusSwitchingProtocols)
	if err != nil {
		return nil, err
	}
	return &callerConn{Conn: conn}, nil
}

// request sends req on a new connection, and returns that and the body of the reply.
func (s *stream) request(req *http.Request, want int) (net.Conn, []byte, error) {
	conn, err := s.connect(req.URL)
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Authorization", "Bearer "+s.replica.config.Token())
	body, err := exchange(conn, req, want)
	if err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("%s: %w", req.URL, err)
	}
	return conn, body, nil
}

func exchange(conn net.Conn, req *http.Request, want int) ([]byte, error) {
	if err := errors.Join(conn.SetDeadline(time.Now().Add(dialTimeout)), req.Write(conn)); err != nil {
		return nil, err
	}
	// The server says nothing after its reply until it is called, so the buffer may be dropped.
	resp, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxGreetingBytes))
	if resp.StatusCode != want {
		return nil, fmt.Errorf("%s: %.300s", resp.Status, strings.TrimSpace(string(body)))
	}
	return body, err
}

func (s *stream) connect(to *url.URL) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.replica.ctx, dialTimeout)
	defer cancel()
	conn, err := s.replica.config.Dial(ctx, net.JoinHostPort(to.Hostname(), cmp.Or(to.Port(), to.Scheme)), to.Scheme == "https")
	if err != nil {
		return nil, err
	}
	return s.own(conn), nil
}

// own returns a connection that is closed with the store.
func (s *stream) own(conn net.Conn) net.Conn {
	return &ownedConn{conn, context.AfterFunc(s.replica.ctx, func() { conn.Close() })}
}

type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c *ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

// callerConn gives each call a deadline that fits its size, so that a dead connection is dropped
// soon and yet a large commit or snapshot gets through.
type callerConn struct {
	net.Conn
	sent int64 // since the last answer
}

func (c *callerConn) Write(b []byte) (int, error) {
	c.sent += int64(len(b))
	if err := c.SetDeadline(time.Now().Add(callTimeout + time.Duration(c.sent/slowestRate)*time.Second)); err != nil {
		return 0, err
	}
	return c.Conn.Write(b)
}

func (c *callerConn) Read(b []byte) (int, error) {
	c.sent = 0
	return c.Conn.Read(b)
}
