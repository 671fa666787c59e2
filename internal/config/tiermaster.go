package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Tier is a tier master's place in its tree.
type Tier struct {
	Kind tier.Kind
	// Parent has the URLs of the parent's replicas, or none at the top of a tree.
	Parent []string
	Level  string
	Labels map[string]string
	// Machine is this tier's name in its parent's pool, if the pool started it.
	Machine string

	LostAfter, ForgetAfter, Lease time.Duration
}

// Node is what a leaf offers, and how a node runs its tasks.
type Node struct {
	// Capacity has a CPU or memory of zero where that is to be detected. Devices are counted in it.
	Capacity task.Resources
	Devices  map[string][]string
	Ports    PortRange
	User     string
	LogLimit int64
	Containers
}

// PortRange includes both of its ends.
type PortRange struct{ First, Last int }

// Deadhand is how a node's peons are kept alive.
type Deadhand struct {
	Timeout, Interval time.Duration
	Host              string
}

// Pool is how a branch gets nodes. With no Provider it has none but those that join by themselves.
type Pool struct {
	Provider               string
	Min, Max               int
	IdleAfter, BootTimeout time.Duration
	// Node is what a new node brings. What was not set is zero.
	Node task.Resources
}

var (
	kinds     = oneOf[tier.Kind](tier.Branch, tier.Node, "kubernetes", "slurm", "yarn", "mesos", "command")
	providers = oneOf("none", "process", "command", "aws", "kubernetes", "slurm", "yarn", "mesos")

	portRange = format[PortRange]{
		show: func(r PortRange) string { return fmt.Sprintf("%d-%d", r.First, r.Last) },
		parse: func(s string) (PortRange, error) {
			from, to, _ := strings.Cut(s, "-")
			first, firstErr := strconv.Atoi(strings.TrimSpace(from))
			last, lastErr := strconv.Atoi(strings.TrimSpace(to))
			if firstErr != nil || lastErr != nil || first < 1 || last < first || last > 65535 {
				return PortRange{}, fmt.Errorf("%q is not a range of ports, such as 20000-29999", s)
			}
			return PortRange{First: first, Last: last}, nil
		},
	}
)

func (s *Settings) tierSection() section {
	return section{title: "Every tier master", only: TierMaster, check: s.checkTier, keys: []key{
		one("tier.kind", &s.Tier.Kind, kinds, "node", "`branch`, or a leaf: `node`, `kubernetes`, `slurm`, `yarn` or `command`."),
		one("tier.parent", &s.Tier.Parent, listOf(daemonURL), "", "URLs of the parent's replicas. It is joined, and rejoined, for ever."),
		one("tier.level", &s.Tier.Level, word, "(the kind)", "A word such as `cluster` or `az`, for `placement.apart`."),
		each("tier.labels.K", &s.Tier.Labels, anyText, "A label, for `placement.require`. Everything below inherits it."),
		one("tier.machine", &s.Tier.Machine, anyText, "", "This node's name, or its provider's id for it, in the parent's pool. Only a node that a pool started sets it."),
	}}
}

func (s *Settings) checkTier() error {
	s.Tier.Level = cmp.Or(s.Tier.Level, string(s.Tier.Kind))
	if s.Pool.Provider == "none" {
		s.Pool.Provider = ""
	}
	s.warnOfPlainURLs("tier.parent", s.Tier.Parent)
	switch isBranch := s.Tier.Kind == tier.Branch; {
	case s.Tier.Level == task.ApartTier:
		return s.fault("tier.level", "tier already means a coordinator's tiers in placement.apart; pick another word")
	case slices.Contains(s.Tier.Parent, s.HTTP.Advertise):
		return s.fault("tier.parent", "%s is this daemon itself; name its parent, or give this one another http.address", s.HTTP.Advertise)
	case !isBranch && len(s.Replicas) > 1:
		return s.fault("replicas", "only a coordinator or a branch has replicas; set tier.kind=branch, or remove this")
	case !isBranch && s.Pool.Provider != "":
		return s.fault("pool.provider", "only a branch has a pool; set tier.kind=branch, or remove this")
	}
	return nil
}

func (s *Settings) branchSection() section {
	isBranch := func() bool { return s.Tier.Kind == tier.Branch }
	return section{title: "A branch", only: TierMaster, applies: isBranch, check: s.checkBranch, keys: []key{
		one("tier.lost_after", &s.Tier.LostAfter, period, "1m", "How long a child may be silent before its tasks are reported unreachable."),
		one("tier.forget_after", &s.Tier.ForgetAfter, period, "1h", "How long before a silent child is removed, and its tasks fail with `lost`."),
		one("tier.lease", &s.Tier.Lease, period, "1m", "How long a fenced task runs on once it is cut off."),
	}}
}

func (s *Settings) checkBranch() error {
	t := &s.Tier
	switch {
	case t.LostAfter <= t.ForgetAfter:
	case !s.given("tier.lost_after"):
		t.LostAfter = t.ForgetAfter
	case !s.given("tier.forget_after"):
		t.ForgetAfter = t.LostAfter
	default:
		return s.fault("tier.forget_after", "must be at least tier.lost_after, which is %s", task.Duration(t.LostAfter))
	}
	return nil
}

func (s *Settings) nodeSection() section {
	isLeaf := func() bool { return s.Tier.Kind != tier.Branch }
	check := func() error { return errors.Join(s.checkCapacity(), s.checkDeadhand(), s.checkContainers()) }
	n, d := &s.Node, &s.Deadhand
	return section{title: "A node", only: TierMaster, applies: isLeaf, check: check, keys: []key{
		one("node.cpu", &n.Capacity.MilliCPU, cores, "(detected)", "Cores to offer. It may exceed the hardware."),
		one("node.memory", &n.Capacity.Memory, byteSize, "(detected)", "Memory to offer. It may exceed the hardware."),
		each("node.resources.R", &n.Capacity.Named, units, "Units of the named resource R."),
		each("node.devices.R", &n.Devices, listOf(anyText), "Ids of R to hand out, as `TASK_DEVICES_<R>`; for `gpu` also as `CUDA_VISIBLE_DEVICES`. They count as its units."),
		one("node.ports", &n.Ports, portRange, "20000-29999", "The range from which tasks get their named ports."),
		one("node.user", &n.User, anyText, "(the daemon's)", "Who tasks run as, when the daemon is root."),
		one("node.log_limit", &n.LogLimit, byteSize, "64MiB", "Output kept for each stream of an attempt. The tail is kept and the cut is marked."),
		one("node.runtime", &n.Runtime, anyText, "", "An OCI runtime, such as `runc`, in which tasks with an `image` run. `none` refuses them. Unset runs them on the host."),
		one("node.mounts", &n.Mounts, listOf(mount), "", "Host paths, each `PATH` or `PATH:ro`, that every container sees."),
		one("node.registry_auth", &n.RegistryAuth, filePath, "", "A Docker `config.json` with the logins for private registries."),
		one("node.insecure_registries", &n.InsecureRegistries, listOf(registryHost), "", "Registries, each `HOST` or `HOST:PORT`, that may speak plain HTTP, as loopback may."),
		one("deadhand.timeout", &d.Timeout, period, "5m", "A peon that gets no ping for this long ends its task."),
		one("deadhand.interval", &d.Interval, period, "(a tenth of the timeout)", "How often the node master pings its peons."),
		one("deadhand.host", &d.Host, anyText, "127.0.0.1", "Where peons listen for pings."),
	}}
}

func (s *Settings) checkCapacity() error {
	n := &s.Node
	faults := []error{checkResourceNames(s, "node.resources.", n.Capacity.Named), checkResourceNames(s, "node.devices.", n.Devices)}
	for _, name := range slices.Sorted(maps.Keys(n.Devices)) {
		ids := int64(len(n.Devices[name]))
		if given, has := n.Capacity.Named[name]; has && given != ids {
			faults = append(faults, s.fault("node.resources."+name, "is %d, but node.devices.%s lists %d; the devices alone are enough", given, name, ids))
		} else if !has {
			n.Capacity = n.Capacity.Plus(task.Resources{Named: map[string]int64{name: ids}})
		}
	}
	return errors.Join(faults...)
}

func checkResourceNames[T any](s *Settings, prefix string, named map[string]T) error {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if lower := strings.ToLower(name); lower == "cpu" || lower == "memory" {
			above, _, _ := strings.Cut(prefix, "node.")
			return s.fault(prefix+name, "is not a named resource; did you mean %snode.%s?", above, lower)
		}
		if err := checkWord(strings.ReplaceAll(name, "/", ".")); err != nil {
			return s.fault(prefix+name, "the resource's name %v", err)
		}
	}
	return nil
}

func (s *Settings) checkDeadhand() error {
	d := &s.Deadhand
	d.Interval = cmp.Or(d.Interval, max(d.Timeout/10, time.Millisecond))
	if d.Interval >= d.Timeout {
		return s.fault("deadhand.interval", "must be less than deadhand.timeout, which is %s, or every task would be ended", task.Duration(d.Timeout))
	}
	return nil
}

func (s *Settings) poolSection() section {
	p := &s.Pool
	hasProvider := func() bool { return s.Tier.Kind == tier.Branch && p.Provider != "" }
	return section{title: "A branch's pool", only: TierMaster, applies: hasProvider, check: s.checkPool, keys: []key{
		one("pool.provider", &p.Provider, providers, "none", "What starts nodes: `process`, `command`, `aws`, `kubernetes`, `slurm` or `yarn`."),
		one("pool.min", &p.Min, count, "0", "The fewest nodes to keep. Only the provider's nodes count."),
		one("pool.max", &p.Max, count, "(required)", "The most nodes to have."),
		one("pool.idle_after", &p.IdleAfter, duration, "10m", "How long a node is empty before it is stopped."),
		one("pool.boot_timeout", &p.BootTimeout, period, "10m", "How long a node may take to join before it is stopped and replaced."),
		one("pool.node.cpu", &p.Node.MilliCPU, cores, "", "The cores that a new node brings."),
		one("pool.node.memory", &p.Node.Memory, byteSize, "", "The memory that a new node brings."),
		each("pool.node.resources.R", &p.Node.Named, units, "The units of R that a new node brings."),
	}}
}

func (s *Settings) checkPool() error {
	switch p := s.Pool; {
	case !s.given("pool.max"):
		return s.fault("pool.provider", "needs pool.max, the most nodes that it may start")
	case p.Min > p.Max:
		return s.fault("pool.min", "is more than pool.max, which is %d", p.Max)
	}
	return checkResourceNames(s, "pool.node.resources.", s.Pool.Node.Named)
}
