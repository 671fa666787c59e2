package daemon

import (
	"errors"
	"path/filepath"

	"github.com/tasktier/tasktier/internal/backend/command"
	"github.com/tasktier/tasktier/internal/backend/kubernetes"
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/mesos"
	"github.com/tasktier/tasktier/internal/backend/slurm"
	"github.com/tasktier/tasktier/internal/backend/yarn"
	"github.com/tasktier/tasktier/internal/provider/borrowed"
	"github.com/tasktier/tasktier/internal/provider/nodespec"
	"github.com/tasktier/tasktier/provider"
)

// clusterManager is one that a leaf runs its tasks in, or a pool its nodes.
type clusterManager struct {
	policy  managed.Policy
	connect func(owner string) (managed.Manager, error)
	// tierMaster and scratch are as in borrowed.Config.
	tierMaster, scratch string
}

// clusterManager takes a tier.kind or pool.provider that the settings have checked.
func (d *Daemon) clusterManager(kind string) clusterManager {
	switch s := d.Settings(); kind {
	case "kubernetes":
		k := s.Kubernetes()
		c := kubernetes.Config{
			Kubeconfig: k.Kubeconfig, Context: k.Context, Namespace: k.Namespace, Image: k.Image, Template: k.Template,
			ResourceNames: k.ResourceNames, Limit: k.Limit,
		}
		return clusterManager{managed.Policy(k.Managed), func(owner string) (managed.Manager, error) { return kubernetes.New(c, owner) }, k.TierMaster, ""}
	case "slurm":
		k := s.Slurm()
		c := slurm.Config{Dir: k.Dir, Partition: k.Partition, Bin: k.Bin, Conf: k.Conf, Options: k.Options}
		return clusterManager{managed.Policy(k.Managed), func(owner string) (managed.Manager, error) { return slurm.New(c, owner) }, k.TierMaster, k.Scratch}
	case "yarn":
		k := s.YARN()
		c := yarn.Config{URLs: k.URLs, User: k.User, Queue: k.Queue, CAFile: k.CAFile, DefaultMemory: k.DefaultMemory}
		return clusterManager{managed.Policy(k.Managed), func(owner string) (managed.Manager, error) { return yarn.New(c, owner) }, k.TierMaster, ""}
	case "mesos":
		k := s.Mesos()
		c := mesos.Config{
			URLs: k.URLs, Role: k.Role, User: k.User, Principal: k.Principal, Secret: k.Secret, CAFile: k.CAFile,
			DefaultMemory: k.DefaultMemory, Dir: filepath.Join(d.dir.Path(), "mesos"),
		}
		return clusterManager{managed.Policy(k.Managed), func(owner string) (managed.Manager, error) { return mesos.New(c, owner) }, k.TierMaster, ""}
	default:
		k := s.Command()
		c := command.Config{Start: k.Start, Status: k.Status, List: k.List, Stop: k.Stop, Logs: k.Logs, Env: k.Env, Timeout: k.Timeout}
		return clusterManager{managed.Policy(k.Managed), func(owner string) (managed.Manager, error) { return command.New(c, owner), nil }, k.TierMaster, ""}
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
