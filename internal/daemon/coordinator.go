package daemon

import (
	"context"
	"slices"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/coordinator/usage"
	"github.com/tasktier/tasktier/internal/host/link"
	"github.com/tasktier/tasktier/internal/text/cron"
	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/tier"
)

func (d *Daemon) wireCoordinator() error {
	raft, err := d.openRaft()
	if err != nil {
		return err
	}
	var e *engine[*coordinator.Core]
	built := d.latest.Load()
	reload := func() { e.loop.Post(func(c *coordinator.Core) { c.Reload(d.coordinatorSettings()) }) }
	e = newEngine(d, parts[*coordinator.Core]{
		raft: raft,
		build: func(boot tier.Boot) (*coordinator.Core, error) {
			built = d.latest.Load()
			return coordinator.New(boot, d.coordinatorSettings())
		},
		led: func(*coordinator.Core) {
			if d.latest.Load() != built {
				reload() // It came while the core was being built, and was dropped.
			}
		},
	})
	tiers := tierLinks{daemon: d, hub: e.hub, dialled: map[string]dialled{}}
	// The core must know of a tier before its link opens.
	d.reloaded = func() {
		reload()
		tiers.update()
	}

	config := d.apiConfig(raft.Fault)
	config.Group, config.TierToken = raft, d.tierToken
	d.api = api.NewCoordinator(config, e.loop)
	if err := d.serveFiles(e.loop, e.hub); err != nil {
		return err
	}
	d.serveRaft(raft)
	d.serveLinks(e.hub)
	d.spawn(e.loop.Run)
	tiers.update()
	return nil
}

func (d *Daemon) coordinatorSettings() coordinator.Settings {
	latest := d.latest.Load()
	settings := coordinator.Settings{
		Name: d.settings.Name, URL: d.url, Version: version.Version, History: d.settings.History,
		Files: d.fileSettings(latest), Routes: latest.Routes, Tiers: map[string]coordinator.Tier{},
		Cron: cron.Parse, Submitters: d.keys.Submitters(), Teams: teamSettings(latest),
		Usage: usage.Settings{Keep: latest.Sharing.UsageKeep, Labels: latest.Sharing.UsageLabels},
	}
	for name, target := range latest.Tiers {
		settings.Tiers[name] = coordinator.Tier{URLs: target.URLs, LostAfter: target.LostAfter}
	}
	return settings
}

// tierToken returns the token to send to a tier.
func (d *Daemon) tierToken(name string) string {
	if tokens := d.latest.Load().Tiers[name].Tokens; len(tokens) > 0 {
		return tokens[0]
	}
	return d.keys.Token()
}

// tierLinks keeps a link to each tier of the settings in force.
type tierLinks struct {
	daemon  *Daemon
	hub     *link.Hub
	dialled map[string]dialled
}

type dialled struct {
	urls   []string
	cancel context.CancelFunc
}

func (t tierLinks) update() {
	d := t.daemon
	targets := d.latest.Load().Tiers
	for name, old := range t.dialled {
		if !slices.Equal(old.urls, targets[name].URLs) {
			old.cancel()
			delete(t.dialled, name)
		}
	}
	for name, target := range targets {
		if _, has := t.dialled[name]; has {
			continue
		}
		ctx, cancel := context.WithCancel(d.ctx)
		t.dialled[name] = dialled{target.URLs, cancel}
		go t.hub.Dial(ctx, link.Target{
			Tier:  name,
			URLs:  func() []string { return target.URLs },
			Token: func() string { return d.tierToken(name) },
		})
	}
}
