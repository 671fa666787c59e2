package daemon

import (
	"fmt"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/auth"
	"github.com/tasktier/tasktier/internal/gossip"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
)

func (d *Daemon) wireBranch() error {
	if _, err := newProvider(d); err != nil {
		return err
	}
	raft, err := d.openRaft()
	if err != nil {
		return err
	}
	above, err := d.findParent()
	if err != nil {
		return err
	}
	t := d.settings.Tier
	settings := branch.Settings{Settings: d.masterSettings(), LostAfter: t.LostAfter, ForgetAfter: t.ForgetAfter, Lease: t.Lease}
	e := newEngine(d, parts[*branch.Core]{
		raft:  raft,
		build: func(boot tier.Boot) (*branch.Core, error) { return branch.New(boot, settings) },
		led:   func(c *branch.Core) { above.identify(c.ID()) },
	})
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
	d.api = api.NewBranch(config, e.loop, nil)
	d.api.Mount(gossip.Path, auth.Admin, members.Handler())
	d.serveRaft(raft)
	d.serveLinks(e.hub)
	d.spawn(e.loop.Run)
	above.dial(e.hub)
	return nil
}
