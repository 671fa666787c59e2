package daemon

import (
	"errors"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/provider/borrowed"
	"github.com/tasktier/tasktier/internal/provider/nodespec"
	"github.com/tasktier/tasktier/internal/runner/command"
	"github.com/tasktier/tasktier/internal/runner/kubernetes"
	"github.com/tasktier/tasktier/internal/runner/managed"
	"github.com/tasktier/tasktier/internal/runner/slurm"
	"github.com/tasktier/tasktier/internal/runner/yarn"
	"github.com/tasktier/tasktier/provider"
)

// clusterManager is one that a leaf runs its tasks in, or a pool its nodes.
type clusterManager struct {
	settings config.Managed
	connect  func(owner string) (managed.Manager, error)
	// tierMaster and scratch are as in borrowed.Config.
	tierMaster, scratch string
}

// clusterManager takes a tier.kind or pool.provider that the settings have checked.
func (d *Daemon) clusterManager(kind string) clusterManager {
	switch s := d.Settings(); kind {
	case "kubernetes":
		c := *s.Kubernetes()
		return clusterManager{c.Managed, func(owner string) (managed.Manager, error) { return kubernetes.New(c, owner) }, c.TierMaster, ""}
	case "slurm":
		c := *s.Slurm()
		return clusterManager{c.Managed, func(owner string) (managed.Manager, error) { return slurm.New(c, owner) }, c.TierMaster, c.Scratch}
	case "yarn":
		c := *s.YARN()
		return clusterManager{c.Managed, func(owner string) (managed.Manager, error) { return yarn.New(c, owner, d.log) }, c.TierMaster, ""}
	default:
		c := *s.Command()
		return clusterManager{c.Managed, func(owner string) (managed.Manager, error) { return command.New(c, owner), nil }, c.TierMaster, ""}
	}
}

// borrowedProvider returns the provider that starts node masters inside a cluster manager.
func (d *Daemon) borrowedProvider(kind string, spec nodespec.Spec) (provider.Provider, error) {
	if t := d.Settings().TLS; !spec.Local() && !t.Disabled && spec.Extra["tls.cert_file"] == "" && spec.Extra["tls.disabled"] == "" && kind != "command" {
		return nil, errors.New("pool.provider: its nodes would not start without a certificate; set pool.node.set.tls.cert_file and pool.node.set.tls.key_file, or pool.node.set.tls.disabled=true")
	}
	m := d.clusterManager(kind)
	manager, err := m.connect(spec.Pool)
	if err != nil {
		return nil, err
	}
	return borrowed.New(borrowed.Config{Spec: spec, Program: m.tierMaster, Scratch: m.scratch, Log: d.log}, manager), nil
}
