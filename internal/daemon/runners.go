package daemon

import (
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/node/container"
	"github.com/tasktier/tasktier/internal/node/image"
	noderunner "github.com/tasktier/tasktier/internal/node/runner"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/tier"
)

// newRunner returns the runner of a leaf's tier.kind.
func newRunner(d *Daemon, sink runner.Sink) (runner.Runner, error) {
	s := d.Settings()
	switch s.Tier.Kind {
	case tier.Node:
		node, err := noderunner.New(noderunner.Config{
			DataDir: d.dir.Path(), Capacity: s.Node.Capacity, User: s.Node.User, LogLimit: s.Node.LogLimit,
			FirstPort: s.Node.Ports.First, LastPort: s.Node.Ports.Last, Host: d.host(),
			DeadhandTimeout: s.Deadhand.Timeout, DeadhandInterval: s.Deadhand.Interval, DeadhandHost: s.Deadhand.Host,
			Runtime: s.Node.Runtime, Containers: d.containerSettings,
			CacheLimit: s.Cache().Limit, Way: d.filesUp, Log: d.log,
		}, sink)
		if err != nil {
			return nil, err
		}
		d.limitCache = node.LimitCache
		return node, nil
	default:
		m := d.clusterManager(string(s.Tier.Kind))
		return managed.New(managed.Config{
			Policy: m.policy, Kind: string(s.Tier.Kind), DataDir: d.dir.Path(), LogLimit: s.Node.LogLimit, Log: d.log,
		}, m.connect, sink)
	}
}

func (d *Daemon) containerSettings() noderunner.ContainerSettings {
	s := d.latest.Load()
	settings := noderunner.ContainerSettings{
		Settings: image.Settings{AuthFile: s.Node.RegistryAuth, Insecure: s.Node.InsecureRegistries, Limit: s.Cache().Limit},
	}
	for _, m := range s.Node.Mounts {
		settings.Mounts = append(settings.Mounts, container.Mount(m))
	}
	return settings
}
