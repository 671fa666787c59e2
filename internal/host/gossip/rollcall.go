package gossip

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

// A replica pings each child every few beats, and every beat after a miss. It tells the pool nothing
// of what it finds, so a mistake costs only a few offers, and the next answer mends it.
const (
	beatsBetweenPings = 3
	missesForSilence  = 3
	// pingsAtOnce keeps the answers within a socket's buffer.
	pingsAtOnce = 128
)

func (e *entry) silent() bool { return e.misses >= missesForSilence }

func (m *Member) callRoll(ctx context.Context, beat time.Duration) {
	slots := make(chan struct{}, pingsAtOnce)
	for next := time.Now(); pause(ctx, time.Until(next)); {
		next = time.Now().Add(beat)
		var wg sync.WaitGroup
		for name, address := range m.roster.unheardFor(beatsBetweenPings*beat - beat/2) {
			to, err := netip.ParseAddrPort(address)
			if err != nil {
				continue
			}
			slots <- struct{}{}
			wg.Go(func() {
				_, err := m.list.Ping(name, net.UDPAddrFromAddrPort(to))
				if <-slots; ctx.Err() == nil {
					m.roster.mark(name, err == nil)
				}
			})
		}
		wg.Wait()
	}
}

// unheardFor returns the addresses, by name, of the children that have not answered for d.
func (r *roster) unheardFor(d time.Duration) map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := map[string]string{}
	for name, e := range r.live {
		if e.card.ID != "" && time.Since(e.answered) > d {
			due[name] = e.address
		}
	}
	return due
}

// mark notes how a ping went. A member that has never answered is left to the pool's own probes,
// which also try TCP.
func (r *roster) mark(name string, answered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e := r.live[name]; {
	case e == nil:
	case answered:
		if e.silent() {
			r.hold(e)
		}
		e.answered, e.misses = time.Now(), 0
	case !e.answered.IsZero() && !e.silent():
		if e.misses++; e.silent() {
			r.release(e)
		}
	}
}
