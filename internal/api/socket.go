package api

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/go-json-experiment/json"

	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/internal/runner/console"
)

// socket adds a route whose reply is a WebSocket. Only the daemon at its far end reads the messages;
// those between pass bytes. Each closes it if the token that opened it is revoked.
func (s *Server) socket(route Route, handler func(*Call) error) {
	route.socket, route.Long = true, true
	s.document.addStream(route, "")
	s.router.Method(route.Method, route.Path, s.serve(route, handler))
}

// socketHeader returns the part of the call's header that opens a WebSocket, or nil if it opens none.
func (c *Call) socketHeader() http.Header {
	header := http.Header{}
	for _, name := range []string{"Connection", "Upgrade", "Sec-WebSocket-Key", "Sec-WebSocket-Version"} {
		value := c.r.Header.Get(name)
		if value == "" || !c.route.socket {
			return nil
		}
		header.Set(name, value)
	}
	return header
}

func (c *Call) requireSocket() error {
	if c.socketHeader() == nil {
		return problem(http.StatusUpgradeRequired, "this route is a WebSocket; use tierctl, or a client for those")
	}
	return nil
}

// tunnelTo has a child answer the call's WebSocket.
func (c *Call) tunnelTo(child Child, request Request) error {
	ctx, cancel := c.budget(c.server.config.Patience * 2)
	defer cancel()
	deadline, _ := ctx.Deadline()
	request.header = c.socketHeader()
	response, err := c.server.send(ctx, child, request, deadline)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return c.splice(response)
}

// splice joins the caller to a connection that has been upgraded, until either of them ends.
func (c *Call) splice(response *http.Response) error {
	far, upgraded := response.Body.(io.ReadWriteCloser)
	if !upgraded {
		return problem(http.StatusBadGateway, "the next daemon answered %s, and opened no WebSocket", response.Status)
	}
	near, buffered, err := hijacker{c.w, c}.Hijack()
	if err != nil {
		return err
	}
	defer near.Close()
	c.entered()
	head := *response
	head.Body = nil
	if head.Write(near) != nil {
		return nil
	}
	go func() {
		// If the far end takes no more, what it has sent is still to be passed on.
		_, _ = io.Copy(forgiving{far}, buffered)
		far.Close()
	}()
	_, _ = io.Copy(near, far) // Each end learns of the other's trouble by the closing.
	return nil
}

// forgiving drops what cannot be written.
type forgiving struct{ io.Writer }

func (f forgiving) Write(p []byte) (int, error) {
	_, _ = f.Writer.Write(p)
	return len(p), nil
}

// entered puts a call on record as it opens, since it may stay open for days.
func (c *Call) entered() {
	c.status, c.hijackable = http.StatusSwitchingProtocols, true
	c.audit(c.status)
}

// serveSession carries a session over the call's WebSocket, as package console says.
func (c *Call) serveSession(session runner.Session) error {
	ws, err := websocket.Accept(hijacker{c.w, c}, c.r, nil)
	if err != nil {
		c.status = http.StatusBadRequest // The library has answered.
		return nil
	}
	defer func() { _ = ws.CloseNow() }()
	c.entered()
	ws.SetReadLimit(console.MaxMessageBytes)
	ctx, cancel := context.WithCancel(c.server.open)
	defer cancel()
	context.AfterFunc(ctx, session.Close)
	listened := make(chan struct{})
	go func() {
		defer close(listened)
		defer cancel()
		listen(ctx, ws, session)
	}()
	go func() {
		defer cancel()
		beat := time.NewTicker(console.Beat)
		defer beat.Stop()
		for range beat.C {
			if wsjson.Write(ctx, ws, console.Control{}) != nil {
				return
			}
		}
	}()
	exit, err := session.Wait(outlet{ctx, ws, console.Stdout}, outlet{ctx, ws, console.Stderr})
	last := console.Control{Done: true, ExitCode: max(exit.Code, 0), Signal: exit.Signal}
	if err != nil {
		last.Error = err.Error()
	}
	session.Close()
	if wsjson.Write(ctx, ws, last) == nil {
		// The caller closes first. Closing with its input unread would reset the connection, and lose the end.
		<-listened
	}
	return nil
}

// listen passes on what the caller sends, until that has gone.
func listen(ctx context.Context, ws *websocket.Conn, session runner.Session) {
	for taken := true; ; {
		kind, data, err := ws.Read(ctx)
		if err != nil {
			return
		}
		var control console.Control
		if kind == websocket.MessageBinary && taken {
			_, err := session.Write(data)
			control.EOF = err != nil
		} else if kind == websocket.MessageText && json.Unmarshal(data, &control) != nil {
			return
		}
		if control.Rows > 0 && control.Cols > 0 {
			session.Resize(control.Rows, control.Cols)
		}
		if control.EOF && taken {
			taken = false
			session.EndInput()
		}
	}
}

// outlet sends one stream of a command's output.
type outlet struct {
	ctx    context.Context
	ws     *websocket.Conn
	stream byte
}

func (o outlet) Write(p []byte) (int, error) {
	if err := o.ws.Write(o.ctx, websocket.MessageBinary, append([]byte{o.stream}, p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}
