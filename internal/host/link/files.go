package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/tier"
)

// Files ride beside a link, so that they never delay its messages. A child asks its parent as any client would.
// A tier cannot dial its coordinator, so the coordinator opens a second connection, and serves HTTP/2 on it.
const filesUpgrade = "tasktier-files"

// fileStreams is for both ends of such a connection. A stream that stalls takes only its part of the window.
func fileStreams() (*http.Protocols, *http.HTTP2Config) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols, &http.HTTP2Config{
		MaxConcurrentStreams: 1000, MaxReadFrameSize: 256 << 10, SendPingTimeout: idleLimit, PingTimeout: idleLimit,
	}
}

// OfferFiles has a coordinator answer its tiers' requests for files. Call it before Dial.
func (h *Hub) OfferFiles(handler http.Handler) { h.files = handler }

// Up sends a request to the coordinator with this id if that is linked to this tier, and else to the parent.
// Its URL needs only a path. It is cut off if the link closes, as it does when the other end is replaced or silent.
func (h *Hub) Up(coordinator string, r *http.Request) (*http.Response, error) {
	c := h.wayUp(coordinator)
	if c == nil {
		return nil, errors.New("there is no link towards the coordinator")
	}
	ctx, cancel := context.WithCancel(r.Context())
	release := context.AfterFunc(c.ctx, cancel)
	done := func() { release(); cancel() }
	reply, err := h.sendUp(c, r.WithContext(ctx))
	if err != nil {
		done()
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		// Not wrapped: that the link's context ended must not pass for the end of the caller's.
		return nil, errors.New(c.peer.Name + " cannot be reached: " + err.Error())
	}
	reply.Body = closing{reply.Body, done}
	return reply, nil
}

func (h *Hub) wayUp(coordinator string) *conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := h.conns[coordinator]; c != nil && c.peer.Kind == tier.Coordinator {
		return c
	}
	for d := range h.dialers {
		if parent := d.parent.Load(); parent != nil && d.target.Tier == "" {
			return h.conns[*parent]
		}
	}
	return nil
}

func (h *Hub) sendUp(c *conn, r *http.Request) (_ *http.Response, err error) {
	if r.URL, err = url.Parse(strings.TrimRight(cmp.Or(c.url, "http://coordinator"), "/") + r.URL.RequestURI()); err != nil {
		return nil, err
	}
	if c.dialer != nil {
		r.Header.Set("Authorization", "Bearer "+c.dialer.target.Token())
		return h.config.Client.Do(r)
	}
	if streams := c.files.Load(); streams != nil {
		return streams.RoundTrip(r)
	}
	return nil, errors.New("it has yet to open its connection for files")
}

type closing struct {
	io.ReadCloser
	done func()
}

func (c closing) Close() error {
	defer c.done()
	return c.ReadCloser.Close()
}

// acceptFiles takes a coordinator's second connection, which lasts no longer than its link.
func (h *Hub) acceptFiles(w http.ResponseWriter, peer tier.Peer) {
	c := h.conn(peer.ID)
	if c == nil || c.peer.Kind != tier.Coordinator || c.peer.Caller.Name != peer.Caller.Name {
		refuse(w, http.StatusConflict, errors.New("a connection for files must follow a coordinator's link"))
		return
	}
	stream, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		refuse(w, http.StatusBadRequest, fmt.Errorf("a link needs HTTP/1.1: %w", err))
		return
	}
	// Should either fail, so does the first request.
	_ = stream.SetDeadline(time.Time{})
	_, _ = fmt.Fprintf(stream, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", filesUpgrade)
	transport := &http.Transport{DisableCompression: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return stream, nil }}
	transport.Protocols, transport.HTTP2 = fileStreams()
	streams, err := transport.NewClientConn(c.ctx, "http", "coordinator:80")
	if err != nil {
		_ = stream.Close()
		return
	}
	if old := c.files.Swap(streams); old != nil {
		_ = old.Close()
	}
	context.AfterFunc(c.ctx, func() { _ = streams.Close() })
}

// offerFiles keeps a connection for files open beside a coordinator's link, for as long as that lasts.
func (d *dialer) offerFiles(c *conn, self tier.Peer) {
	if d.hub.files == nil || !slices.Contains(c.peer.Capabilities, capability.Files) {
		return
	}
	for pause := quickRedial; c.ctx.Err() == nil; pause = min(2*pause, slowRedial) {
		if err := d.serveFiles(c, self); err != nil {
			d.hub.config.Log.Debug("cannot open a connection for files", "peer", c.peer.Name, "error", err)
		}
		select {
		case <-c.ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (d *dialer) serveFiles(c *conn, self tier.Peer) error {
	r, err := greeting(c.ctx, http.MethodGet, c.url, d.target.Token(), self)
	if err != nil {
		return err
	}
	r.Header.Set("Connection", "Upgrade")
	r.Header.Set("Upgrade", filesUpgrade)
	reply, err := d.hub.config.Client.Do(r)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	stream, upgraded := reply.Body.(io.ReadWriteCloser)
	if reply.StatusCode != http.StatusSwitchingProtocols || !upgraded {
		return errors.New(reply.Status)
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	server := &http.Server{
		Handler: d.hub.files, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: idleLimit, ErrorLog: slog.NewLogLogger(d.hub.config.Log.Handler(), slog.LevelDebug),
	}
	server.Protocols, server.HTTP2 = fileStreams()
	_ = server.Serve(&reversed{ReadWriteCloser: stream, ctx: ctx, cancel: cancel}) // It ends when the connection does.
	return nil
}

// reversed is a connection that this end dialled, as a listener that accepts only that connection.
type reversed struct {
	io.ReadWriteCloser
	ctx      context.Context
	cancel   func()
	accepted bool
}

func (r *reversed) Accept() (net.Conn, error) {
	if r.accepted {
		<-r.ctx.Done()
		return nil, net.ErrClosed
	}
	r.accepted = true
	return r, nil
}

func (r *reversed) Close() error {
	r.cancel()
	return r.ReadWriteCloser.Close()
}

// An upgraded reply's body has neither addresses nor deadlines. Pings find a peer that has gone.
func (*reversed) Addr() net.Addr                   { return &net.TCPAddr{} }
func (*reversed) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*reversed) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*reversed) SetDeadline(time.Time) error      { return nil }
func (*reversed) SetReadDeadline(time.Time) error  { return nil }
func (*reversed) SetWriteDeadline(time.Time) error { return nil }
