package api

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tasktier/tasktier/internal/host/descriptors"
)

// maxConnections leaves each connection a second descriptor, for what its call opens.
func maxConnections() int { return min(descriptors.Sockets()/2, 1<<16) }

// connections keeps the number of accepted connections within maxConnections. One that has been
// upgraded is no longer among them.
type connections struct {
	mu   sync.Mutex
	open map[net.Conn]*list.Element
	// spare has an idleConn for each that carries no user's call, the oldest first.
	spare list.List
}

type idleConn struct {
	net.Conn
	since time.Time
}

type connKey struct{}

// onConnection is the HTTP server's ConnState.
func (s *Server) onConnection(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		// Nothing more is accepted meanwhile, so others wait in the kernel's queue.
		for !s.connections.add(conn, s.config.Patience/15) && s.open.Err() == nil {
			time.Sleep(2 * time.Millisecond)
		}
	case http.StateClosed, http.StateHijacked:
		s.connections.forget(conn)
	default:
	}
}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// add reports false if there is no room yet. It makes room by closing one that has been spare for grace.
func (cs *connections) add(conn net.Conn, grace time.Duration) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	inReserve := descriptors.InReserve(socket(conn))
	if front := cs.spare.Front(); front != nil && (inReserve || len(cs.open) >= maxConnections()) {
		if oldest := front.Value.(idleConn); time.Since(oldest.since) >= grace {
			cs.remove(oldest.Conn)
			_ = socket(oldest.Conn).Close()
		}
	}
	switch {
	case inReserve:
		_ = socket(conn).Close()
	case len(cs.open) >= maxConnections():
		return false
	default:
		cs.open[conn] = cs.spare.PushBack(idleConn{conn, time.Now()})
	}
	return true
}

// socket is what to close, since closing TLS may wait for the peer.
func socket(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

func (cs *connections) remove(conn net.Conn) {
	if spare := cs.open[conn]; spare != nil {
		cs.spare.Remove(spare)
	}
	delete(cs.open, conn)
}

func (cs *connections) forget(conn net.Conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.remove(conn)
}

// setBusy says whether a request's connection carries a user's call.
func (cs *connections) setBusy(r *http.Request, busy bool) {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if _, open := cs.open[conn]; !open {
		return
	}
	cs.remove(conn)
	if cs.open[conn] = nil; !busy {
		cs.open[conn] = cs.spare.PushBack(idleConn{conn, time.Now()})
	}
}

// crowded reports whether connections should not be kept for another request.
func (cs *connections) crowded() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.open) >= maxConnections()
}
