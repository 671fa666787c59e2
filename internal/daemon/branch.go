package daemon

import (
	"fmt"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/host/gossip"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
)

func (d *Daemon) wireBranch() error {
	raft, err := d.openRaft()
	if err != nil {
		return err
	}
	above, err := d.findParent()
	if err != nil {
		return err
	}
	t := d.settings.Tier
	settings := branch.Settings{Settings: d.masterSettings(), LostAfter: t.LostAfter, ForgetAfter: t.ForgetAfter, Lease: t.Lease, Pool: d.poolSettings()}
	var e *engine[*branch.Core]
	own := parts[*branch.Core]{
		raft:  raft,
		build: func(boot tier.Boot) (*branch.Core, error) { return branch.New(boot, settings) },
		led:   func(c *branch.Core) { above.identify(c.ID()) },
	}
	if err := d.wirePool(&own, func(f func(*branch.Core)) { e.loop.Post(f) }); err != nil {
		return err
	}
	e = newEngine(d, own)
	// A new core needs no list of suspects: it offers nothing to a child until that has reported.
	members, err := d.gossip(gossip.Config{
		Address: d.settings.Gossip.Address, URL: d.url, Pool: raft.Group,
		Suspect: func(id string, suspected bool) {
			if suspected {
				e.loop.Post(func(c *branch.Core) { c.Suspect(id) })
			}
		},
	}, func() []string { return raft.URLs()[1:] })
	if err != nil {
		return fmt.Errorf("gossip.address: %w", err)
	}

	config := d.apiConfig(raft.Fault)
	config.Group = raft
	var pool func(*branch.Core) api.Pool
	if d.settings.Pool.Provider != "" {
		pool = func(c *branch.Core) api.Pool { return c }
	}
	d.api = api.NewBranch(config, e.loop, pool)
	d.api.Mount(gossip.Path, auth.Admin, members.Handler())
	if err := d.relayFiles(e.hub); err != nil {
		return err
	}
	d.serveRaft(raft)
	d.serveLinks(e.hub)
	d.spawn(e.loop.Run)
	above.dial(e.hub)
	return nil
}
