package api

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/tasktier/tasktier/internal/host/auth"
)

// Upgrade adds a route for GET and POST, outside the document, whose handler may take over the
// connection. That lasts only while its token stands for the same user: see Reauthorize.
func (s *Server) Upgrade(path string, role auth.Role, handler func(http.ResponseWriter, *http.Request, auth.User)) {
	serve := s.serve(Route{Role: role, Local: true, anyQuery: true, upgrade: true}, func(c *Call) error {
		c.hijackable, c.r.Body = true, io.NopCloser(bytes.NewReader(c.body))
		handler(hijacker{c.w, c}, c.r, c.User)
		return nil
	})
	s.router.Get(path, serve)
	s.router.Post(path, serve)
}

// Reauthorize closes each upgraded connection whose token no longer stands for the same user with
// the same rights. Call it after the keyring is reloaded. A peer that has a good token dials again.
func (s *Server) Reauthorize() { s.upgrades.closeIf(s.revoked) }

func (s *Server) revoked(conn *upgraded) bool {
	user, known := s.config.Keys.Identify(conn.token)
	return !known || !user.Equal(conn.user)
}

type hijacker struct {
	http.ResponseWriter
	call *Call
}

func (h hijacker) Unwrap() http.ResponseWriter { return h.ResponseWriter }

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	raw, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	s := h.call.server
	conn := &upgraded{Conn: raw, set: &s.upgrades, token: h.call.token, user: h.call.User}
	s.upgrades.Store(conn, nil)
	// A reload or a stop may have come since the token was checked.
	if s.revoked(conn) || s.open.Err() != nil {
		conn.Close()
		return nil, nil, net.ErrClosed
	}
	return conn, buffered, nil
}

// upgrades is the set of open *upgraded.
type upgrades struct{ sync.Map }

func (u *upgrades) closeIf(should func(*upgraded) bool) {
	for key := range u.Range {
		if conn := key.(*upgraded); should(conn) {
			conn.Close()
		}
	}
}

type upgraded struct {
	net.Conn
	set   *upgrades
	token string
	user  auth.User
}

func (c *upgraded) Close() error {
	c.set.Delete(c)
	return c.Conn.Close()
}
