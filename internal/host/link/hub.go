// Package link carries messages between cores. A link is one HTTP connection, upgraded, with messages
// in either direction. The end that holds the token opens it: a child
// dials its parent, and a coordinator its tiers. Nothing here is reliable; the cores see to that.
package link

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"github.com/tasktier/tasktier/tier"
)

// Config is what a hub needs.
type Config struct {
	// Self describes this daemon. The hub fills in the ID.
	Self func() tier.Peer
	// Do and Post are the loop's.
	Do   func(context.Context, func(tier.Core)) error
	Post func(func(tier.Core))
	// Leader returns the URL of the replica that leads, or "". It may be nil.
	Leader func() string
	// Client must speak HTTP/1.1 and follow no redirects. Token is this daemon's own.
	Client *http.Client
	Token  func() string
	Log    *slog.Logger
}

// Hub is one daemon's links.
type Hub struct {
	config Config
	// files answers a coordinator's tiers.
	files http.Handler

	mu sync.Mutex
	// id is that of the core, and empty while there is none. Each core has its own tenure.
	id      string
	tenure  context.Context
	depose  context.CancelFunc
	conns   map[string]*conn
	dialers map[*dialer]bool
}

var errNotLeading = errors.New("this replica does not lead")

// NewHub returns a hub with no links.
func NewHub(config Config) *Hub {
	return &Hub{config: config, conns: map[string]*conn{}, dialers: map[*dialer]bool{}}
}

// Led says that there is a core with this id, so that links may be opened. A branch names its
// children, so that those still waiting on a dead leader can be told of the new one.
func (h *Hub) Led(id string, children []tier.Peer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.id = id
	h.tenure, h.depose = context.WithCancel(context.Background())
	for d := range h.dialers {
		d.poke()
	}
	if len(children) > 0 {
		go h.nudgeAll(h.tenure, children)
	}
}

// Deposed closes every link, because the core that knew of them is gone.
func (h *Hub) Deposed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.id != "" {
		h.depose()
	}
	h.id, h.conns = "", map[string]*conn{}
}

// self returns this daemon as its peers see it, and a context that ends with its core.
func (h *Hub) self() (tier.Peer, context.Context, error) {
	self := h.config.Self()
	h.mu.Lock()
	defer h.mu.Unlock()
	if self.ID = h.id; h.id == "" {
		return self, nil, errNotLeading
	}
	return self, h.tenure, nil
}

// Carry carries out an effect without blocking, and reports whether it was one for the links.
func (h *Hub) Carry(effect tier.Effect) bool {
	switch e := effect.(type) {
	case tier.Send:
		if c := h.conn(e.To); c != nil {
			c.send(e.Message)
		}
	case tier.Hangup:
		if c := h.conn(e.Peer); c != nil {
			c.close()
		}
	case tier.Stalled:
		if c := h.conn(e.Peer); c != nil && c.dialer != nil {
			c.dialer.poke()
		}
	default:
		return false
	}
	return true
}

func (h *Hub) conn(id string) *conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.conns[id]
}

// admit tells the core of a connection, which replaces any other to that peer. Both happen in the
// core's turn, so that the hub and the core agree on which is current.
func (h *Hub) admit(tenure context.Context, c *conn) error {
	var refusal error
	err := h.config.Do(tenure, func(core tier.Core) {
		if refusal = tenure.Err(); refusal != nil {
			return
		}
		if refusal = core.Connected(c.peer); refusal != nil {
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if old := h.conns[c.peer.ID]; old != nil {
			old.close()
		}
		h.conns[c.peer.ID] = c
	})
	return errors.Join(err, refusal)
}

// dismiss tells the core that a connection has ended, unless another has replaced it.
func (h *Hub) dismiss(c *conn) {
	c.close()
	h.config.Post(func(core tier.Core) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.conns[c.peer.ID] == c {
			delete(h.conns, c.peer.ID)
			core.Disconnected(c.peer.ID)
		}
	})
}
