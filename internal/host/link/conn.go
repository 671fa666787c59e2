package link

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tasktier/tasktier/tier"
)

const (
	// maxMessage is well above what a core puts in one message.
	maxMessage = 256 << 20
	// A peer with outboxSize messages unread is not reading, and more are dropped.
	outboxSize = 64
	// inboxSize bounds the messages of one peer that wait for a turn.
	inboxSize = 64
	// idleLimit is several of the longest beats. A link that is silent for longer is dead.
	idleLimit = 45 * time.Second
)

// conn is one connection to a peer.
type conn struct {
	peer     tier.Peer
	encoding encoding
	// dialer is nil if the peer opened the connection.
	dialer *dialer
	// url is the one that the dialer used. files is a coordinator's second connection, at the tier's end.
	url    string
	files  atomic.Pointer[http.ClientConn]
	outbox chan *tier.Message
	ctx    context.Context
	close  context.CancelFunc
}

func newConn(tenure context.Context, peer tier.Peer, greeting http.Header, d *dialer) *conn {
	c := &conn{peer: peer, encoding: encodingOf(greeting), dialer: d, outbox: make(chan *tier.Message, outboxSize)}
	c.ctx, c.close = context.WithCancel(tenure)
	return c
}

func (c *conn) send(m *tier.Message) {
	select {
	case c.outbox <- m:
	default:
	}
}

// serve moves messages until either end closes. In must read from stream.
func (h *Hub) serve(c *conn, in io.Reader, stream io.WriteCloser) {
	defer h.dismiss(c)
	context.AfterFunc(c.ctx, func() { _ = stream.Close() })
	go c.write(stream)
	idle := time.AfterFunc(idleLimit, c.close)
	defer idle.Stop()
	inbox := make(chan struct{}, inboxSize)
	frames := bufio.NewScanner(in)
	frames.Buffer(nil, maxMessage)
	frames.Split(c.encoding.split())
	for frames.Scan() {
		m := new(tier.Message)
		if err := c.encoding.decode(frames.Bytes(), m); err != nil {
			h.config.Log.Warn("closing a link whose message cannot be read", "peer", c.peer.Name, "error", err)
			return
		}
		idle.Reset(idleLimit)
		select {
		case inbox <- struct{}{}:
		case <-c.ctx.Done():
			return
		}
		h.config.Post(func(core tier.Core) {
			<-inbox
			core.Receive(c.peer.ID, m)
		})
	}
	if errors.Is(frames.Err(), bufio.ErrTooLong) {
		h.warnOversized(c)
	}
}

func (h *Hub) warnOversized(c *conn) {
	h.config.Log.Error("closing a link whose message is over the limit; cancel the task or service that is so large, or upgrade the peer",
		"peer", c.peer.Name, "limit", maxMessage)
}

func (c *conn) write(stream io.Writer) {
	defer c.close()
	for {
		select {
		case m := <-c.outbox:
			if c.encoding.write(stream, m) != nil {
				return
			}
		case <-c.ctx.Done():
			return
		}
	}
}
