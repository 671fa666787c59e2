package daemon

import (
	"context"
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/internal/host/gossip"
	"github.com/tasktier/tasktier/internal/host/link"
	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/tier"
)

func (d *Daemon) masterSettings() tier.Settings {
	s := d.settings
	return tier.Settings{
		Name: s.Name, Kind: s.Tier.Kind, Level: s.Tier.Level, URL: d.url, Version: version.Version,
		Labels: s.Tier.Labels, HasParent: len(s.Tier.Parent) > 0, History: s.History, Capabilities: d.capabilities(),
	}
}

// capabilities is what a branch passes on, or a leaf can honour.
func (d *Daemon) capabilities() []tier.Capability {
	kind := d.settings.Tier.Kind
	return slices.DeleteFunc(capability.Known(), func(c tier.Capability) bool {
		switch c {
		case capability.Stdin, capability.Files, capability.Setup, capability.Gangs:
			return kind != tier.Branch && kind != tier.Node
		case summary.NoImages:
			return kind != tier.Branch // A leaf goes by its runner.
		}
		return false
	})
}

// parent is a tier master's way up. It is nil at the top of a tree.
type parent struct {
	daemon *Daemon
	pool   *gossip.Member
}

// findParent joins the parent's gossip, which tells of replicas that tier.parent does not name.
func (d *Daemon) findParent() (*parent, error) {
	urls := d.settings.Tier.Parent
	if len(urls) == 0 {
		return nil, nil
	}
	pool, err := d.gossip(gossip.Config{Address: d.settings.Gossip.ParentAddress}, func() []string { return urls })
	if err != nil {
		return nil, fmt.Errorf("gossip.parent_address: %w", err)
	}
	return &parent{d, pool}, nil
}

// gossip starts a member of the pool of the replicas at seeds.
func (d *Daemon) gossip(config gossip.Config, seeds func() []string) (*gossip.Member, error) {
	config.Advertise, config.Tokens, config.Log = d.host(), d.keys.Tokens, d.log
	config.Seeds = func(ctx context.Context) []gossip.Seed { return gossip.Fetch(ctx, d.client, d.keys.Token(), seeds()) }
	member, err := gossip.Start(config)
	if err == nil {
		d.onClose(member.Close)
	}
	return member, err
}

// identify tells the parent's gossip the id by which the parent knows this tier.
func (p *parent) identify(id string) {
	if p != nil {
		p.pool.SetID(id)
	}
}

// dial keeps a link to the parent.
func (p *parent) dial(hub *link.Hub) {
	if p == nil {
		return
	}
	d := p.daemon
	d.workers.Go(func() {
		hub.Dial(d.ctx, link.Target{
			URLs:  func() []string { return slices.Concat(d.settings.Tier.Parent, p.pool.Replicas()) },
			Token: d.keys.Token,
		})
	})
}
