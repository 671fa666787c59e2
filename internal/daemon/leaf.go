package daemon

import (
	"sync/atomic"

	"github.com/tasktier/tasktier/internal/api"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/internal/host/loop"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

func (d *Daemon) wireLeaf() error {
	if err := d.dir.RefuseCopy(); err != nil {
		return err
	}
	local, err := store.OpenLocal(d.dir, d.log)
	if err != nil {
		return err
	}
	d.store = local
	above, err := d.findParent()
	if err != nil {
		return err
	}
	// The runner needs the loop for its news, and the loop needs the runner only once it runs.
	var r runner.Runner
	news := &sink{}
	e := newEngine(d, parts[*leaf.Core]{
		build: func(boot tier.Boot) (*leaf.Core, error) {
			return leaf.New(boot, d.leafSettings(r.Traits()), *news.condition.Load())
		},
		led: func(c *leaf.Core) {
			above.identify(c.ID())
			news.postCondition() // One that came while the core was being built was dropped.
		},
		carry: func(effect tier.Effect) { carryOut(r, effect) },
	})
	news.loop = e.loop
	d.filesUp = e.hub.Up
	makeRunner := d.options.NewRunner
	if makeRunner == nil {
		makeRunner = newRunner
	}
	if r, err = makeRunner(d, news); err != nil {
		return err
	}
	d.onClose(r.Close)
	d.rows.Usage = r.Usage

	d.api = api.NewLeaf(d.apiConfig(local.Fault), e.loop, r)
	d.serveLinks(e.hub)
	d.spawn(e.loop.Run)
	above.dial(e.hub)
	return nil
}

func (d *Daemon) leafSettings(traits runner.Traits) leaf.Settings {
	settings := leaf.Settings{
		Settings: d.masterSettings(), Devices: d.settings.Node.Devices,
		Leases: traits.Leases, Ports: traits.Ports, Instant: traits.Instant,
	}
	switch kind := d.settings.Tier.Kind; {
	case traits.NoImages:
		settings.Capabilities = append(settings.Capabilities, summary.NoImages)
	case kind == tier.Node && d.settings.Node.Runtime == "":
		settings.WithoutImage = "node.runtime is not set on " + d.settings.Name
	case kind == "slurm" || kind == "yarn" || kind == "mesos":
		settings.WithoutImage = "a " + string(kind) + " tier runs no containers"
	}
	return settings
}

func carryOut(r runner.Runner, effect tier.Effect) {
	switch e := effect.(type) {
	case leaf.Launch:
		r.Launch(e)
	case leaf.Start:
		if holder, holds := r.(runner.Holder); holds {
			holder.Start(e)
		}
	case leaf.Adopt:
		r.Adopt(e)
	case leaf.Stop:
		r.Stop(e)
	case leaf.Renew:
		r.Renew(e)
	case leaf.Release:
		r.Release(e)
	case leaf.Remove:
		r.Remove(e)
	case leaf.Sweep:
		r.Sweep(e)
	}
}

// sink passes a runner's news to the core. While there is none, observations are dropped, since the
// next core's Adopts ask for them again; the condition is kept.
type sink struct {
	loop      *loop.Loop[*leaf.Core]
	condition atomic.Pointer[leaf.Condition]
}

func (s *sink) Observe(observation leaf.Observation) {
	s.loop.Post(func(c *leaf.Core) { c.Observe(observation) })
}

func (s *sink) Condition(condition leaf.Condition) {
	s.condition.Store(&condition)
	s.postCondition()
}

func (s *sink) postCondition() {
	s.loop.Post(func(c *leaf.Core) { c.Condition(*s.condition.Load()) })
}
