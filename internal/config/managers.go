package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Managed is how a leaf uses a cluster manager, whichever that is.
type Managed struct {
	// Limit replaces the cluster's own capacity, in each amount that is not zero.
	Limit                         task.Resources
	QueueTimeout, Poll, LostAfter time.Duration
}

// Kubernetes is how a leaf or a pool reaches a cluster.
type Kubernetes struct {
	Managed
	Kubeconfig, Context, Namespace string
	Image, Template, TierMaster    string
	// ResourceNames has Kubernetes' name for each of ours that differs.
	ResourceNames map[string]string
}

// Slurm is how a leaf or a pool submits jobs.
type Slurm struct {
	Managed
	Dir, Partition, Bin, Conf string
	Options                   []string
	TierMaster, Scratch       string
}

// YARN is how a leaf or a pool submits applications.
type YARN struct {
	Managed
	URLs                            []string
	User, Queue, CAFile, TierMaster string
	DefaultMemory                   int64
}

// Mesos is how a leaf or a pool subscribes as a framework.
type Mesos struct {
	Managed
	URLs                                              []string
	Role, User, Principal, Secret, CAFile, TierMaster string
	DefaultMemory                                     int64
}

// Command is the operator's programs. A leaf has Status and Logs, and a pool has List.
type Command struct {
	Managed
	Start, Status, List, Stop, Logs string
	Env                             map[string]string
	Timeout                         time.Duration
	TierMaster                      string
}

func init() {
	extend(func() extension { return new(Kubernetes) })
	extend(func() extension { return new(Slurm) })
	extend(func() extension { return new(YARN) })
	extend(func() extension { return new(Mesos) })
	extend(func() extension { return new(Command) })
}

// Kubernetes returns the keys that begin with kubernetes.
func (s *Settings) Kubernetes() *Kubernetes { return extensionOf[*Kubernetes](s) }

// Slurm returns the keys that begin with slurm.
func (s *Settings) Slurm() *Slurm { return extensionOf[*Slurm](s) }

// YARN returns the keys that begin with yarn.
func (s *Settings) YARN() *YARN { return extensionOf[*YARN](s) }

// Mesos returns the keys that begin with mesos.
func (s *Settings) Mesos() *Mesos { return extensionOf[*Mesos](s) }

// Command returns the keys that begin with command.
func (s *Settings) Command() *Command { return extensionOf[*Command](s) }

// managerSection adds a leaf's keys to a manager's own.
func (m *Managed) managerSection(s *Settings, title, kind string, check func() error, keys []key) section {
	applies := func() bool { return string(s.Tier.Kind) == kind || s.Pool.Provider == kind }
	checkAll := func() error {
		for _, name := range []string{"cpu", "memory"} {
			if _, named := m.Limit.Named[name]; named {
				return s.fault(kind+".resources."+name, "is not a named resource; did you mean %s.%s?", kind, name)
			}
		}
		return check()
	}
	return section{title: title, only: TierMaster, applies: applies, check: checkAll, keys: append(keys,
		one(kind+".cpu", &m.Limit.MilliCPU, cores, "(the cluster's)", "The most cores that a leaf hands out."),
		one(kind+".memory", &m.Limit.Memory, byteSize, "(the cluster's)", "The most memory that a leaf hands out."),
		each(kind+".resources.R", &m.Limit.Named, units, "The most units of R that a leaf hands out."),
		one(kind+".queue_timeout", &m.QueueTimeout, period, "30s", "How long a task may wait for a place before it is withdrawn and refused."),
		one(kind+".poll", &m.Poll, period, "1s", "How often a leaf with tasks looks at them."),
		one(kind+".lost_after", &m.LostAfter, period, "30s", "How long a task may be missing from the manager's answers before it is given up."),
	)}
}

// need refuses each of the keys that was not given.
func (s *Settings) need(keys ...string) error {
	cause := "tier.kind"
	if s.Tier.Kind == tier.Branch {
		cause = "pool.provider"
	}
	var faults []error
	for _, key := range keys {
		if !s.given(key) {
			faults = append(faults, s.fault(cause, "needs %s to be set", key))
		}
	}
	return errors.Join(faults...)
}

// needSize is for pools whose nodes would otherwise detect, and offer, the whole of a shared host.
func (s *Settings) needSize() error {
	if s.Tier.Kind != tier.Branch {
		return nil
	}
	return s.need("pool.node.cpu", "pool.node.memory")
}

func ownProgram() string {
	path, _ := os.Executable()
	return cmp.Or(path, "tiermaster")
}

func (k *Kubernetes) section(s *Settings) section {
	check := func() error {
		if k.ResourceNames["gpu"] == "" {
			k.ResourceNames = withEntry(k.ResourceNames, "gpu", "nvidia.com/gpu")
		}
		var noImage error
		if s.Tier.Kind == tier.Branch && k.Template == "" {
			noImage = s.need("kubernetes.image")
		}
		return errors.Join(noImage, s.needSize(), s.checkReadable("kubernetes.kubeconfig", k.Kubeconfig), s.checkReadable("kubernetes.pod_template", k.Template))
	}
	return k.managerSection(s, "Kubernetes", "kubernetes", check, []key{
		one("kubernetes.kubeconfig", &k.Kubeconfig, filePath, "(as kubectl, or else the pod's own)", "The cluster and the credentials."),
		one("kubernetes.context", &k.Context, anyText, "(the current one)", "The context to use of that file."),
		one("kubernetes.namespace", &k.Namespace, word, "(the context's, or the pod's own)", "Where pods are made."),
		one("kubernetes.image", &k.Image, anyText, "", "The image of tasks that name none, or of a pool's nodes."),
		one("kubernetes.pod_template", &k.Template, filePath, "", "A pod in YAML that every pod starts from. Its container `task` runs the command."),
		each("kubernetes.resource_names.R", &k.ResourceNames, anyText, "Kubernetes' name for the resource R. That of `gpu` is `nvidia.com/gpu` unless it is set."),
		one("kubernetes.tiermaster", &k.TierMaster, anyText, "tiermaster", "The program in the image that a pool's nodes run."),
	})
}

func withEntry(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

func (k *Slurm) section(s *Settings) section {
	options := format[[]string]{show: func(all []string) string { return strings.Join(all, " ") }, parse: func(text string) ([]string, error) {
		for _, option := range strings.Fields(text) {
			if !strings.HasPrefix(option, "--") {
				return nil, fmt.Errorf("%q is not an option such as --account=lab", option)
			}
		}
		return strings.Fields(text), nil
	}}
	check := func() error {
		k.TierMaster = cmp.Or(k.TierMaster, ownProgram())
		return errors.Join(s.need("slurm.dir"), s.needSize(), s.checkReadable("slurm.conf", k.Conf))
	}
	return k.managerSection(s, "Slurm", "slurm", check, []key{
		one("slurm.dir", &k.Dir, filePath, "(required)", "A directory that this host and every compute node share, at the same path."),
		one("slurm.partition", &k.Partition, anyText, "(the default one)", "Where jobs go."),
		one("slurm.options", &k.Options, options, "", "Further options of `sbatch`, parted by spaces, as in `--account=lab --qos=low`."),
		one("slurm.bin", &k.Bin, filePath, "(on PATH)", "The directory of `sbatch`, `squeue`, `scancel` and `sinfo`."),
		one("slurm.conf", &k.Conf, filePath, "(Slurm's own)", "The `slurm.conf` that they read."),
		one("slurm.tiermaster", &k.TierMaster, anyText, "(this program)", "The program on the compute nodes that a pool's nodes run."),
		one("slurm.scratch", &k.Scratch, filePath, "/tmp", "The local disk on which a pool's nodes keep their data."),
	})
}

func (k *YARN) section(s *Settings) section {
	check := func() error {
		if own, err := user.Current(); err == nil {
			k.User = cmp.Or(k.User, own.Username)
		}
		k.TierMaster = cmp.Or(k.TierMaster, ownProgram())
		return errors.Join(s.need("yarn.urls"), s.needSize(), s.checkReadable("yarn.ca_file", k.CAFile))
	}
	return k.managerSection(s, "YARN", "yarn", check, []key{
		one("yarn.urls", &k.URLs, listOf(daemonURL), "(required)", "The web address of each ResourceManager, as in `http://rm1:8088`."),
		one("yarn.user", &k.User, anyText, "(the daemon's)", "Who submits the applications."),
		one("yarn.queue", &k.Queue, anyText, "(the default one)", "Where they go."),
		one("yarn.ca_file", &k.CAFile, filePath, "(the system's authorities)", "Who signed the certificates of the ResourceManagers and NodeManagers."),
		one("yarn.default_memory", &k.DefaultMemory, byteSize, "1GiB", "The memory of a task that asks for none."),
		one("yarn.tiermaster", &k.TierMaster, anyText, "(this program)", "The program on YARN's nodes that a pool's nodes run."),
	})
}

func (k *Mesos) section(s *Settings) section {
	secret := format[string]{secret: true, show: anyText.show, parse: func(text string) (string, error) { return strings.TrimSpace(text), nil }}
	check := func() error {
		if own, err := user.Current(); err == nil {
			k.User = cmp.Or(k.User, own.Username)
		}
		k.TierMaster = cmp.Or(k.TierMaster, ownProgram())
		var nobody error
		if k.Secret != "" && k.Principal == "" {
			nobody = s.fault("mesos.secret", "needs mesos.principal to be set")
		}
		return errors.Join(s.need("mesos.urls"), nobody, s.needSize(), s.checkReadable("mesos.ca_file", k.CAFile))
	}
	return k.managerSection(s, "Mesos", "mesos", check, []key{
		one("mesos.urls", &k.URLs, listOf(daemonURL), "(required)", "The address of each master, as in `http://master1:5050`."),
		one("mesos.role", &k.Role, anyText, "*", "The role whose offers are taken."),
		one("mesos.principal", &k.Principal, anyText, "", "Who the framework is to Mesos."),
		one("mesos.secret", &k.Secret, secret, "", "That principal's secret, for masters and agents: printable ASCII with no space."),
		one("mesos.user", &k.User, anyText, "(the daemon's)", "Whom tasks run as."),
		one("mesos.ca_file", &k.CAFile, filePath, "(the system's authorities)", "Who signed the certificates of the masters and agents."),
		one("mesos.default_memory", &k.DefaultMemory, byteSize, "1GiB", "The memory of a task that asks for none."),
		one("mesos.tiermaster", &k.TierMaster, anyText, "(this program)", "The program on the agents that a pool's nodes run."),
	})
}

func (k *Command) section(s *Settings) section {
	check := func() error {
		k.TierMaster = cmp.Or(k.TierMaster, ownProgram())
		faults := []error{s.need("command.start", "command.stop")}
		if s.Tier.Kind == tier.Branch {
			k.Status, k.Logs = "", ""
			faults = append(faults, s.need("command.list"))
		} else {
			faults = append(faults, s.need("command.status", "command.logs", "command.cpu"))
		}
		for _, p := range [][2]string{{"start", k.Start}, {"status", k.Status}, {"list", k.List}, {"stop", k.Stop}, {"logs", k.Logs}} {
			if info, err := os.Stat(p[1]); p[1] != "" && (err != nil || info.IsDir() || info.Mode()&0o111 == 0) {
				faults = append(faults, s.fault("command."+p[0], "%s is not an executable file; name a program, with no arguments", p[1]))
			}
		}
		return errors.Join(faults...)
	}
	return k.managerSection(s, "The operator's programs", "command", check, []key{
		one("command.start", &k.Start, filePath, "(required)", "The program that submits a task or starts a machine."),
		one("command.stop", &k.Stop, filePath, "(required)", "The program that ends one."),
		one("command.status", &k.Status, filePath, "(required of a leaf)", "The program that lists the tasks."),
		one("command.logs", &k.Logs, filePath, "(required of a leaf)", "The program that prints a file of a task's."),
		one("command.list", &k.List, filePath, "(required of a pool)", "The program that lists the machines."),
		each("command.env.VAR", &k.Env, anyText, "A variable for those programs."),
		one("command.timeout", &k.Timeout, period, "1m", "How long one of them may take before it is killed."),
		one("command.tiermaster", &k.TierMaster, anyText, "(this program)", "The program that the script of a pool's node runs."),
	})
}
