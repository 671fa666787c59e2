package link

import (
	"context"
	"net/http"
	"time"

	"github.com/tasktier/tasktier/tier"
)

// A child whose parent's leader died with its machine sees no connection close, and if it is idle
// would notice only at its next beat. So a new leader tells the children that have not come by
// themselves where it is.
const (
	nudgeAfter   = 300 * time.Millisecond
	nudgeTimeout = 2 * time.Second
	nudgesAtOnce = 64
)

func (h *Hub) nudgeAll(tenure context.Context, children []tier.Peer) {
	select {
	case <-time.After(nudgeAfter):
	case <-tenure.Done():
		return
	}
	slots := make(chan struct{}, nudgesAtOnce)
	for _, child := range children {
		for _, url := range child.URLs {
			if h.conn(child.ID) != nil || tenure.Err() != nil {
				break
			}
			slots <- struct{}{}
			go func() {
				h.nudge(tenure, url)
				<-slots
			}()
		}
	}
}

// nudge is a hint, so its failure means nothing.
func (h *Hub) nudge(ctx context.Context, url string) {
	ctx, cancel := context.WithTimeout(ctx, nudgeTimeout)
	defer cancel()
	self, _, err := h.self()
	if err != nil {
		return
	}
	if r, err := greeting(ctx, http.MethodPost, url, h.config.Token(), self); err == nil {
		if reply, err := h.config.Client.Do(r); err == nil {
			_ = reply.Body.Close()
		}
	}
}

// nudged takes a nudge, if it comes from the branch that was this tier's parent when last heard of.
func (h *Hub) nudged(from tier.Peer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for d := range h.dialers {
		if parent := d.parent.Load(); d.target.Tier == "" && parent != nil && *parent == from.ID {
			d.learn(from.URLs...)
			d.poke()
		}
	}
}
