// Package deploy owns what `tierctl init` writes: the properties, tokens and certificates of a
// fleet, in a directory for each host.
package deploy

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
)

// Plan describes a fleet: one coordinator over one cluster, with nodes in zones or directly below it.
type Plan struct {
	// Coordinator has the hosts of its replicas.
	Coordinator []string `json:"coordinator"`
	Cluster     Branch   `json:"cluster"`
	Zones       []Branch `json:"zones,omitempty"`
	// Port is the coordinator's, from which the others are counted.
	Port int `json:"port"`
	// ConfigDir is where a host's files will be, and DataDir holds its daemons' directories.
	ConfigDir string `json:"config_dir"`
	DataDir   string `json:"data_dir"`
	// TaskUser, unless empty, is who tasks run as.
	TaskUser string `json:"task_user"`
	// Users and Teams are the coordinator's, by name.
	Users map[string]Properties `json:"users,omitempty"`
	Teams map[string]Properties `json:"teams,omitempty"`
}

// Branch is the cluster or a zone.
type Branch struct {
	Name string `json:"name"`
	// Replicas and Nodes are hosts: IP addresses, or names in lower case.
	Replicas []string `json:"replicas"`
	Nodes    []string `json:"nodes,omitempty"`
}

const (
	maxZones = 64
	maxPort  = 65535 - parentGossipOffset - firstZoneOffset - maxZones
)

var (
	// A name is also that of a file and of a systemd instance.
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	userPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$`)
	// The last label has a letter, so that a mistyped address is not taken for a name.
	hostPattern = regexp.MustCompile(`^([a-z0-9][a-z0-9-]{0,62}\.)*([0-9][0-9-]*)?[a-z][a-z0-9-]*$`)
)

// Check says what is wrong with the plan, in the terms of tierctl's flags.
func (p *Plan) Check() error {
	switch {
	case p.Port < 1 || p.Port > maxPort:
		return fmt.Errorf("--port: must be from 1 to %d, since the other ports are counted from it", maxPort)
	case len(p.Zones) > maxZones:
		return fmt.Errorf("--zone: there may be at most %d", maxZones)
	case p.ConfigDir == "" || p.DataDir == "":
		return errors.New("--config-dir and --data-dir cannot be empty")
	}
	if err := checkReplicas(p.Coordinator); err != nil {
		return fmt.Errorf("--coordinator: %w", err)
	}
	var names, nodes []string
	for i, branch := range p.branches() {
		nameFlag, hostsFlag := "--name", "--cluster"
		if i > 0 {
			nameFlag, hostsFlag = "--zone", "--zone "+branch.Name
		}
		switch {
		case !namePattern.MatchString(branch.Name):
			return fmt.Errorf("%s: %q is not a name; use up to 63 of A-Za-z0-9._-, starting with a letter or digit", nameFlag, branch.Name)
		case slices.Contains(names, branch.Name):
			return fmt.Errorf("%s: the name %s is taken; give the cluster and each zone its own", nameFlag, branch.Name)
		}
		if err := checkReplicas(branch.Replicas); err != nil {
			return fmt.Errorf("%s: %w", hostsFlag, err)
		}
		names, nodes = append(names, branch.Name), append(nodes, branch.Nodes...)
	}
	if err := checkHosts(nodes); err != nil {
		return fmt.Errorf("--nodes: %w", err)
	}
	_, err := p.checkSharing()
	return err
}

func (p *Plan) branches() []Branch { return append([]Branch{p.Cluster}, p.Zones...) }

func checkReplicas(hosts []string) error {
	switch {
	case len(hosts) == 0:
		return errors.New("give the hosts of its replicas, with commas between")
	case len(hosts)%2 == 0:
		return fmt.Errorf("%d replicas survive no more failures than %d; give 1, 3 or 5 hosts", len(hosts), len(hosts)-1)
	}
	return checkHosts(hosts)
}

func checkHosts(hosts []string) error {
	seen := map[string]bool{}
	for _, host := range hosts {
		ip, err := netip.ParseAddr(host)
		switch {
		case err == nil && (ip.IsUnspecified() || ip.Zone() != ""):
			return fmt.Errorf("other hosts cannot reach %s; give this host's own name or address", host)
		case err != nil && (!hostPattern.MatchString(host) || len(host) > 253):
			return fmt.Errorf("%q is not a host; give a name or an IP address, with no scheme or port", host)
		case seen[host]:
			return fmt.Errorf("%s is given twice", host)
		}
		seen[host] = true
	}
	return nil
}
