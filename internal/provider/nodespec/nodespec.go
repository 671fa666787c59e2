// Package nodespec owns the settings that a pool gives to each node master that it starts.
package nodespec

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/task"
)

// TokenVariable is the environment variable from which a node master reads its auth.token.
const TokenVariable = "TASKTIER_AUTH_TOKEN"

// Spec is what all the nodes of one pool have in common.
type Spec struct {
	// Pool tells this pool's machines from all others. See PoolOf.
	Pool string
	// Parent has the URLs of the branch's replicas.
	Parent []string
	// Token returns the tree's token, which may be rotated. It must never reach process arguments.
	Token func() string
	// Capacity is what a node offers. The node detects a CPU or memory of zero.
	Capacity task.Resources
	// Extra has further settings, by key, which win over those that the pool would give.
	Extra map[string]string
}

// Setting is one key of a node master, and its value.
type Setting struct{ Key, Value string }

// New returns the spec for a branch that serves at self.
func New(s *config.Settings, self string, token func() string) Spec {
	parent := s.Replicas
	if len(parent) == 0 {
		parent = []string{self}
	}
	extra := map[string]string{}
	if s.TLS.Disabled {
		extra["tls.disabled"] = "true"
	}
	if s.TLS.CAFile != "" {
		extra["tls.ca_file"] = s.TLS.CAFile
	}
	maps.Copy(extra, s.NewNodes().Settings)
	return Spec{Pool: PoolOf(s.Name, s.NewNodes().Pool), Parent: parent, Token: token, Capacity: s.Pool.Node, Extra: extra}
}

// PoolOf returns a short word of a-z and 0-9 that stands for a branch's pool, and is the same on
// each of its replicas.
func PoolOf(branch, id string) string {
	sum := sha256.Sum256([]byte(branch + "\x00" + id))
	return "tp" + hex.EncodeToString(sum[:5])
}

// Settings returns those of the machine called name, sorted by key. It leaves out the token, and
// data.dir, which the provider picks.
func (s Spec) Settings(name string) []Setting {
	values := map[string]string{
		"name": name, "tier.kind": "node", "tier.machine": name,
		"tier.parent": strings.Join(s.Parent, ","), "http.address": s.address(),
	}
	if s.Capacity.MilliCPU > 0 {
		values["node.cpu"] = strconv.FormatFloat(float64(s.Capacity.MilliCPU)/1000, 'f', -1, 64)
	}
	if s.Capacity.Memory > 0 {
		values["node.memory"] = strconv.FormatInt(s.Capacity.Memory, 10)
	}
	for resource, units := range s.Capacity.Named {
		values["node.resources."+resource] = strconv.FormatInt(units, 10)
	}
	maps.Copy(values, s.Extra)
	var settings []Setting
	for _, key := range slices.Sorted(maps.Keys(values)) {
		settings = append(settings, Setting{key, values[key]})
	}
	return settings
}

// Args returns Settings as arguments of tiermaster. The token goes in TokenVariable.
func (s Spec) Args(name string) []string {
	var args []string
	for _, setting := range s.Settings(name) {
		args = append(args, "--set", setting.Key+"="+setting.Value)
	}
	return args
}

// Properties returns Settings and the token as a properties file, which only its owner should be
// able to read.
func (s Spec) Properties(name string) string {
	var file strings.Builder
	for _, setting := range append(s.Settings(name), Setting{"auth.token", s.Token()}) {
		file.WriteString(config.Line(setting.Key, setting.Value))
	}
	return file.String()
}

// Local reports whether the branch can be reached from its own host alone.
func (s Spec) Local() bool {
	for _, text := range s.Parent {
		u, err := url.Parse(text)
		if err != nil {
			return false
		}
		if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() && u.Hostname() != "localhost" {
			return false
		}
	}
	return true
}

// address has a free port, since a host may hold several nodes.
func (s Spec) address() string {
	if s.Local() {
		return "127.0.0.1:0"
	}
	return ":0"
}
