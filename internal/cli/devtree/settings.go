package devtree

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/config"
)

type role int

const (
	coordinatorRole role = iota
	clusterRole
	zoneRole
	nodeRole
)

// takes says whether a key of Options.Settings is meant for this role.
func (r role) takes(key string) bool {
	key = strings.ToLower(key)
	switch first, _, _ := strings.Cut(key, "."); {
	case first == "routes" || first == "tiers":
		return r == coordinatorRole
	case first == "pool":
		return r == zoneRole
	case first == "node" || first == "deadhand" || strings.HasPrefix(key, "tier.labels."):
		return r == nodeRole
	case first == "tier":
		return r == clusterRole || r == zoneRole
	}
	return true
}

// CheckSetting refuses what may not be in Options.Settings: the keys that make the tree what it is.
func CheckSetting(setting string) error {
	key, _, found := strings.Cut(setting, "=")
	key = strings.ToLower(strings.TrimSpace(key))
	first, _, _ := strings.Cut(key, ".")
	switch {
	case !found:
		return fmt.Errorf("%q has no =; write key=value", setting)
	case slices.Contains([]string{"name", "data", "http", "gossip", "tls", "replicas"}, first),
		slices.Contains([]string{"auth.token", "auth.token_file", "tier.kind", "tier.parent", "tier.level", "tier.machine"}, key):
		return fmt.Errorf("%s is chosen by the local tree itself; to set it, start the daemons yourself from configs/", key)
	}
	return nil
}

// writeSettings lets a later setting of a key replace an earlier one.
func (t *Tree) writeSettings(d *Daemon, r role, address string, own []string) error {
	settings := slices.Concat([]string{
		"name=" + d.Name, "http.address=" + address, "data.dir=" + d.DataDir, "auth.token_file=" + filepath.Join(t.Dir, "token"),
	}, own)
	for _, setting := range t.options.Settings {
		if r.takes(strings.TrimSpace(strings.SplitN(setting, "=", 2)[0])) {
			settings = append(settings, setting)
		}
	}
	var lines []string
	seen := map[string]bool{}
	for _, setting := range slices.Backward(settings) {
		key, value, _ := strings.Cut(setting, "=")
		if key = strings.TrimSpace(key); !seen[key] {
			seen[key], lines = true, append(lines, config.Line(key, strings.TrimSpace(value)))
		}
	}
	slices.Reverse(lines)
	return os.WriteFile(d.Config, []byte(strings.Join(lines, "")), 0o600)
}
