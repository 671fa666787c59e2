package cli

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/internal/cli/deploy"
)

type initOptions struct {
	deploy.Plan
	coordinator, cluster, zones, nodes []string
}

func (a *app) initCommand() *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Write the properties, tokens and certificates of a fleet",
		Long: `Write the properties, tokens and certificates of a fleet: a coordinator, a
cluster, its zones and their nodes. HOSTS is names or IP addresses, with commas
between. Each host gets DIR/hosts/HOST, whose files belong in its /etc/tasktier.

It calls no host. Run it again to add some: it keeps every token, key,
certificate and properties file that is there. See docs/install.md.`,
		Example: `  tierctl init fleet --coordinator head --nodes n1,n2,n3
  tierctl init fleet --coordinator c1,c2,c3 \
      --zone az-a=a1,a2,a3 --nodes az-a=n1,n2 \
      --zone az-b=b1,b2,b3 --nodes az-b=n3,n4`,
		Args: takes(1, 1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&o.coordinator, "coordinator", nil, "the `HOSTS` of the coordinator's replicas: 1, 3 or 5")
	flags.StringArrayVar(&o.cluster, "cluster", nil, "the `HOSTS` of the top branch's replicas (default the coordinator's)")
	flags.StringVar(&o.Cluster.Name, "name", "prod", "the top branch's `NAME`")
	flags.StringArrayVar(&o.zones, "zone", nil, "a zone and the hosts of its replicas, as `ZONE=HOSTS` (repeatable)")
	flags.StringArrayVar(&o.nodes, "nodes", nil, "a zone's nodes, as `ZONE=HOSTS`; HOSTS alone go below the top branch (repeatable)")
	flags.IntVar(&o.Port, "port", 7700, "the coordinator's port, from which the others are counted")
	flags.StringVar(&o.TaskUser, "task-user", "tasktier-task", "the `USER` that tasks run as; '' is the node master's own")
	flags.StringVar(&o.ConfigDir, "config-dir", "/etc/tasktier", "the `DIR` that a host's files will be in")
	flags.StringVar(&o.DataDir, "data-dir", "/var/lib/tasktier", "the `DIR` that a host's daemons keep their data below")
	cmd.RunE = local(func(_ context.Context, args []string) error {
		if err := o.complete(); err != nil {
			return misuse{err}
		}
		outcome, err := deploy.Write(args[0], &o.Plan)
		if err != nil {
			return err
		}
		return a.printInit(args[0], o.ConfigDir, outcome)
	})
	return cmd
}

// complete turns the lists of hosts into the plan.
func (o *initOptions) complete() error {
	o.Coordinator, o.Cluster.Replicas = hostList(o.coordinator...), hostList(o.cluster...)
	if o.cluster == nil {
		o.Cluster.Replicas = o.Coordinator
	}
	for _, zone := range o.zones {
		name, hosts, found := strings.Cut(zone, "=")
		if !found {
			return fmt.Errorf("--zone: %q is not ZONE=HOSTS, as in az-a=a1,a2,a3", zone)
		}
		o.Zones = append(o.Zones, deploy.Branch{Name: name, Replicas: hostList(hosts)})
	}
	for _, hosts := range o.nodes {
		parent := &o.Cluster
		if name, rest, found := strings.Cut(hosts, "="); found {
			i := slices.IndexFunc(o.Zones, func(zone deploy.Branch) bool { return zone.Name == name })
			if i < 0 {
				return fmt.Errorf("--nodes: there is no zone %q; give the hosts of its replicas with --zone", name)
			}
			parent, hosts = &o.Zones[i], rest
		}
		parent.Nodes = append(parent.Nodes, hostList(hosts)...)
	}
	return o.Check()
}

// hostList splits lists at commas and white space, and gives each host one spelling.
func hostList(lists ...string) []string {
	hosts := strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(lists, " "), ",", " ")))
	for i, host := range hosts {
		if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
			hosts[i] = ip.Unmap().String()
		}
	}
	return hosts
}

func (a *app) printInit(dir, configDir string, outcome *deploy.Outcome) error {
	for _, file := range outcome.Differing {
		a.screen.note("kept %s, which is not what these flags give; remove it to have it written again", filepath.Join(dir, file))
	}
	daemons := newTable("HOST", "UNIT", "URL", "GOSSIP")
	for _, d := range outcome.Daemons {
		daemons.add(d.Host, d.Unit, d.URL, strings.Trim(fmt.Sprint(d.Gossip), "[]"))
	}
	next := &table{}
	next.add("Files written", fmt.Sprintf("%d; keep %s private", len(outcome.Written), dir))
	next.add("For each host", "put the files of "+filepath.Join(dir, "hosts", "HOST")+" in its "+configDir+", and start its units")
	next.add("Then, here", shellWords(".", filepath.Join(dir, deploy.Environment))+" && tierctl tree")
	return a.print(outcome, daemons, next)
}
