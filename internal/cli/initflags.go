package cli

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/cli/deploy"
)

// initOptions is the flags of tierctl init, which change the plan that was saved.
type initOptions struct {
	given                              deploy.Plan
	coordinator, cluster, zones, nodes []string
	users, teams                       []string
	removeNodes, removeUsers           []string
	rotate                             string
}

// applyTo returns the saved plan, which may be nil, with the flags that were set.
func (o *initOptions) applyTo(p *deploy.Plan, set func(flag string) bool) (*deploy.Plan, error) {
	if p == nil {
		p = &o.given
	}
	if set("name") && o.given.Cluster.Name != p.Cluster.Name {
		return nil, fmt.Errorf("--name: this fleet's is %s, and its daemons' directories are named for that; another fleet needs another DIR", p.Cluster.Name)
	}
	if set("port") {
		p.Port = o.given.Port
	}
	if set("task-user") {
		p.TaskUser = o.given.TaskUser
	}
	if set("config-dir") {
		p.ConfigDir = o.given.ConfigDir
	}
	if set("data-dir") {
		p.DataDir = o.given.DataDir
	}
	if set("coordinator") {
		p.Coordinator = hostList(o.coordinator...)
	}
	if set("cluster") {
		p.Cluster.Replicas = hostList(o.cluster...)
	} else if p.Cluster.Replicas == nil {
		p.Cluster.Replicas = p.Coordinator
	}
	for _, apply := range []func(*deploy.Plan) error{o.applyZones, o.applyNodes, o.applySharing, (*deploy.Plan).Check} {
		if err := apply(p); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func zoneNamed(zones []deploy.Branch, name string) *deploy.Branch {
	if i := slices.IndexFunc(zones, func(zone deploy.Branch) bool { return zone.Name == name }); i >= 0 {
		return &zones[i]
	}
	return nil
}

func (o *initOptions) applyZones(p *deploy.Plan) error {
	saved := len(p.Zones)
	for _, text := range o.zones {
		name, hosts, found := strings.Cut(text, "=")
		if !found {
			return fmt.Errorf("--zone: %q is not ZONE=HOSTS, as in az-a=a1,a2,a3", text)
		}
		if zone := zoneNamed(p.Zones[:saved], name); zone != nil {
			zone.Replicas = hostList(hosts)
		} else {
			p.Zones = append(p.Zones, deploy.Branch{Name: name, Replicas: hostList(hosts)})
		}
	}
	return nil
}

func (o *initOptions) applyNodes(p *deploy.Plan) error {
	parents := map[string]*deploy.Branch{}
	for _, host := range p.Cluster.Nodes {
		parents[host] = &p.Cluster
	}
	for i, zone := range p.Zones {
		for _, host := range zone.Nodes {
			parents[host] = &p.Zones[i]
		}
	}
	for _, host := range hostList(o.removeNodes...) {
		parent := parents[host]
		if parent == nil {
			return fmt.Errorf("--remove-nodes: the fleet has no node %s", host)
		}
		parent.Nodes = slices.DeleteFunc(parent.Nodes, func(node string) bool { return node == host })
		delete(parents, host)
	}
	for _, hosts := range o.nodes {
		parent := &p.Cluster
		if name, rest, found := strings.Cut(hosts, "="); found {
			if parent, hosts = zoneNamed(p.Zones, name), rest; parent == nil {
				return fmt.Errorf("--nodes: there is no zone %q; give the hosts of its replicas with --zone", name)
			}
		}
		for _, host := range hostList(hosts) {
			if was := parents[host]; was == nil {
				parent.Nodes = append(parent.Nodes, host)
			} else if was != parent {
				return fmt.Errorf("--nodes: %s is below %s; to move it, also give --remove-nodes %[1]s", host, was.Name)
			}
		}
	}
	return nil
}

func (o *initOptions) applySharing(p *deploy.Plan) (err error) {
	for _, name := range o.removeUsers {
		if name = spelling(p.Users, name); p.Users[name] == nil {
			return fmt.Errorf("--remove-user: the fleet has no user %q", name)
		}
		delete(p.Users, name)
	}
	// Without a max_priority, any user could go before all the others.
	if p.Users, err = applyProperties("--user", o.users, p.Users, func(user deploy.Properties) {
		if _, given := user["max_priority"]; !given && user["role"] != "admin" {
			user["max_priority"] = "0"
		}
	}); err == nil {
		p.Teams, err = applyProperties("--team", o.teams, p.Teams, func(deploy.Properties) {})
	}
	return err
}

// applyProperties adds each NAME,KEY=VALUE,... to all. An empty value removes its key. Welcome is given the new ones.
func applyProperties(flag string, texts []string, all map[string]deploy.Properties, welcome func(deploy.Properties)) (map[string]deploy.Properties, error) {
	if all == nil {
		all = map[string]deploy.Properties{}
	}
	for _, text := range texts {
		parts := strings.Split(text, ",")
		name := spelling(all, strings.TrimSpace(parts[0]))
		properties, known := all[name]
		if properties == nil {
			properties = deploy.Properties{}
		}
		for _, part := range parts[1:] {
			key, value, found := strings.Cut(part, "=")
			if !found {
				return nil, fmt.Errorf("%s %s: %q is not KEY=VALUE; repeat the flag for each name", flag, name, part)
			}
			properties[spelling(properties, strings.TrimSpace(key))] = strings.TrimSpace(value)
		}
		if all[name] = properties; !known {
			welcome(properties)
		}
		maps.DeleteFunc(properties, func(_, value string) bool { return value == "" })
	}
	return all, nil
}

// spelling returns a name as it is already written, since the keys of settings have any case.
func spelling[V any](known map[string]V, name string) string {
	for written := range known {
		if strings.EqualFold(written, name) {
			return written
		}
	}
	return name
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
