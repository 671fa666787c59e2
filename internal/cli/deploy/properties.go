package deploy

import (
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/config"
)

// A daemon's port is Plan.Port and one of these. Each further zone on a host takes the next.
const (
	coordinatorOffset = iota
	clusterOffset
	nodeOffset
	firstZoneOffset
)

// A daemon's gossip ports are its port and these.
const (
	gossipOffset       = 100
	parentGossipOffset = 200
)

// Daemon is one process of the fleet.
type Daemon struct {
	Host string `json:"host"`
	// Unit is the systemd unit that runs Program with the properties in File.
	Unit    string `json:"unit"`
	Program string `json:"program"`
	File    string `json:"file"`
	URL     string `json:"url"`
	// Gossip has the further ports that it listens on, with both TCP and UDP.
	Gossip []int `json:"gossip_ports,omitempty"`

	port       int
	tokenFile  string
	properties strings.Builder
}

// daemons lays out a plan that has passed Check, from the top down.
func (p *Plan) daemons() []*Daemon {
	coordinators := p.replicas("coordinator", "main", p.Coordinator, func(string) int { return coordinatorOffset })
	cluster := p.replicas("tiermaster", p.Cluster.Name, p.Cluster.Replicas, func(string) int { return clusterOffset })
	for _, d := range coordinators {
		d.section("The route \"default\" sends every task to this tier. Add other tiers and routes here.")
		d.set("tiers."+p.Cluster.Name+".urls", urls(cluster))
		d.set("tiers."+p.Cluster.Name+".token_file", path.Join(p.ConfigDir, treeToken))
	}
	all := slices.Concat(coordinators, p.branch(cluster, "cluster", nil, p.Cluster.Nodes))
	zonesOn := map[string]int{}
	for _, zone := range p.Zones {
		replicas := p.replicas("tiermaster", zone.Name, zone.Replicas, func(host string) int {
			zonesOn[host]++
			return firstZoneOffset + zonesOn[host] - 1
		})
		all = append(all, p.branch(replicas, "az", cluster, zone.Nodes)...)
		for _, d := range replicas {
			d.set("tier.labels.zone", zone.Name)
		}
	}
	return all
}

func (p *Plan) replicas(program, name string, hosts []string, offset func(host string) int) (group []*Daemon) {
	for _, host := range hosts {
		d := p.daemon(program, program+"-"+name, name, host, offset(host))
		d.Unit = "tasktier-" + program + "@" + name
		group = append(group, d)
	}
	if len(group) > 1 {
		for _, d := range group {
			d.section("The group is founded once all of these have started.")
			d.set("replicas", urls(group))
		}
	}
	return group
}

// branch makes replicas a branch, and returns them and their nodes.
func (p *Plan) branch(replicas []*Daemon, level string, parent []*Daemon, nodes []string) []*Daemon {
	for _, d := range replicas {
		d.place("branch", parent)
		d.gossip("gossip.address", gossipOffset)
		d.set("tier.level", level)
	}
	all := replicas
	for _, host := range nodes {
		d := p.daemon("tiermaster", "node", nodeName(host), host, nodeOffset)
		d.Unit = "tasktier-node"
		d.place("node", replicas)
		d.section("CPU and memory are detected. Set node.cpu and node.memory to leave some for other work.")
		if p.TaskUser != "" {
			d.set("node.user", p.TaskUser)
		}
		d.section("Tasks with an image run in containers. A node that lacks the runtime takes none of them.")
		d.set("node.runtime", "runc")
		all = append(all, d)
	}
	return all
}

// nodeName spells a host as a tier's name, which has no colon and starts with a letter or digit.
func nodeName(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() {
		host = ip.StringExpanded()
	}
	return strings.ReplaceAll(host, ":", "-")
}

// daemon gives the settings that every daemon has. Its file and directory are named for stem.
func (p *Plan) daemon(program, stem, name, host string, offset int) *Daemon {
	d := &Daemon{Host: host, Program: program, File: stem + ".properties", port: p.Port + offset, tokenFile: treeToken}
	if program == "coordinator" {
		d.tokenFile = coordinatorToken
	}
	d.URL = "https://" + net.JoinHostPort(host, strconv.Itoa(d.port))
	d.properties.WriteString("# Written by tierctl init, which never changes it again. See docs/settings.md.\n")
	d.set("name", name)
	d.set("data.dir", path.Join(p.DataDir, stem))
	d.set("http.address", d.address(d.port))
	d.set("http.advertise", d.URL)
	d.section("A reload reads these files again.")
	d.set("auth.token_file", path.Join(p.ConfigDir, d.tokenFile))
	d.set("tls.cert_file", path.Join(p.ConfigDir, hostCertificate))
	d.set("tls.key_file", path.Join(p.ConfigDir, hostKey))
	d.set("tls.ca_file", path.Join(p.ConfigDir, authorityCertificate))
	return d
}

func (d *Daemon) place(kind string, parent []*Daemon) {
	d.section("Its place in the tree.")
	d.set("tier.kind", kind)
	if parent != nil {
		d.set("tier.parent", urls(parent))
		d.gossip("gossip.parent_address", parentGossipOffset)
	}
}

func (d *Daemon) gossip(key string, offset int) {
	d.Gossip = append(d.Gossip, d.port+offset)
	slices.Sort(d.Gossip)
	d.set(key, d.address(d.port+offset))
}

// address is on every interface for a named host, which may well resolve its own name to loopback.
func (d *Daemon) address(port int) string {
	host := d.Host
	if _, err := netip.ParseAddr(host); err != nil {
		host = "0.0.0.0"
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

func (d *Daemon) section(comment string) { d.properties.WriteString("\n# " + comment + "\n") }

func (d *Daemon) set(key, value string) { d.properties.WriteString(config.Line(key, value)) }

func urls(daemons []*Daemon) string {
	all := make([]string, len(daemons))
	for i, d := range daemons {
		all[i] = d.URL
	}
	return strings.Join(all, ",")
}
