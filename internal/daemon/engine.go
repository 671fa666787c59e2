package daemon

import (
	"context"
	"net/http"

	"github.com/tasktier/tasktier/internal/api/metrics"
	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/host/link"
	"github.com/tasktier/tasktier/internal/host/loop"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/tier"
)

// core is what every kind of core offers to its wiring.
type core interface {
	tier.Core
	metrics.Core
	ID() string
	Children() []tier.Peer
	Notified(key string, delivered bool)
}

// engine is what every kind of daemon has around its core.
type engine[C core] struct {
	loop *loop.Loop[C]
	hub  *link.Hub
}

// parts is what differs between the kinds.
type parts[C core] struct {
	// raft is nil for a leaf.
	raft  *store.Raft
	build func(tier.Boot) (C, error)
	// led, if set, is given each core that has begun to lead. Carry, if set, takes the effects that
	// only this kind has. Both run on the loop's goroutine.
	led   func(C)
	carry func(tier.Effect)
	// deposed, if set, is told when that core is thrown away.
	deposed func()
}

// newEngine joins a loop, links and notices. The daemon's store must be open. Nothing runs until
// the caller spawns the loop.
func newEngine[C core](d *Daemon, p parts[C]) *engine[C] {
	e := &engine[C]{}
	observe(d, e)
	e.hub = link.NewHub(link.Config{
		Self:   func() tier.Peer { return d.self(p.raft) },
		Do:     func(ctx context.Context, f func(tier.Core)) error { return e.loop.Do(ctx, func(c C) { f(c) }) },
		Post:   func(f func(tier.Core)) { e.loop.Post(func(c C) { f(c) }) },
		Leader: leaderOf(p.raft), Client: d.client, Token: d.keys.Token, Log: d.log,
	})
	notices := newNotifier(d.keys.OutsideClient(), d.log, func(key string, delivered bool) {
		e.loop.Post(func(c C) { c.Notified(key, delivered) })
	})
	e.loop = loop.New(loop.Config[C]{
		Store: d.store, Build: p.build, Timed: d.metrics.Timed, Log: d.log,
		Deposed: func() {
			if e.hub.Deposed(); p.deposed != nil {
				p.deposed()
			}
		},
		Led: func(c C) {
			var children []tier.Peer
			if d.settings.Tier.Kind == tier.Branch {
				children = c.Children()
			}
			if e.hub.Led(c.ID(), children); p.led != nil {
				p.led(c)
			}
		},
		Carry: func(effect tier.Effect) {
			if notice, ok := effect.(tier.Notify); ok {
				notices.send(d.ctx, notice)
			} else if events, ok := effect.(tier.Events); ok {
				d.metrics.Count(events)
			} else if !e.hub.Carry(effect) && p.carry != nil {
				p.carry(effect)
			}
		},
	})
	return e
}

func leaderOf(raft *store.Raft) func() string {
	if raft == nil {
		return nil
	}
	return raft.LeaderURL
}

// self describes the daemon to its peers.
func (d *Daemon) self(raft *store.Raft) tier.Peer {
	s := d.settings
	peer := tier.Peer{Name: s.Name, Kind: s.Tier.Kind, Level: s.Tier.Level, Machine: s.Tier.Machine, Version: version.Version, URLs: []string{d.url}}
	peer.Capabilities = capability.Known()
	if raft != nil {
		peer.URLs = raft.URLs()
	}
	return peer
}

// serveLinks lets children and coordinators in. The hub checks who may be which. A coordinator
// serves it too, to tell whoever mistakes it for a tier master.
func (d *Daemon) serveLinks(hub *link.Hub) {
	d.api.Upgrade(link.Path, auth.Submit, func(w http.ResponseWriter, r *http.Request, user auth.User) { hub.Serve(w, r, user.Caller()) })
}
