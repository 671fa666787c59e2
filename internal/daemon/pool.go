package daemon

import (
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/provider/calls"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/branch"
)

// leastCallTimeout is what a call to a provider gets, however short pool.boot_timeout is.
const leastCallTimeout = time.Minute

func (d *Daemon) poolSettings() branch.PoolSettings {
	p, labels := d.settings.Pool, map[string]string{}
	for key, value := range d.settings.NewNodes().Settings {
		if name, isLabel := strings.CutPrefix(key, "tier.labels."); isLabel {
			labels[name] = value
		}
	}
	return branch.PoolSettings{
		Provider: p.Provider, Min: p.Min, Max: p.Max, IdleAfter: p.IdleAfter, BootTimeout: p.BootTimeout, Node: p.Node, Labels: labels,
	}
}

// wirePool has a branch's provider called, if it has one, and the outcomes given to post.
func (d *Daemon) wirePool(p *parts[*branch.Core], post func(func(*branch.Core))) error {
	provider, err := newProvider(d)
	if provider == nil || err != nil {
		return err
	}
	caller := calls.New(calls.Config{Provider: provider, Timeout: max(d.settings.Pool.BootTimeout, leastCallTimeout), Post: post})
	d.onClose(func() error {
		caller.Close()
		return nil
	})
	p.deposed = caller.Abandon
	p.carry = func(effect tier.Effect) {
		if call, is := effect.(branch.ProviderCall); is {
			caller.Carry(call)
		}
	}
	return nil
}
