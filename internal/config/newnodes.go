package config

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/tier"
)

// NewNodes is how a pool marks and sets up the nodes that it starts, whatever its provider.
type NewNodes struct {
	// Pool tells apart the pools of branches that have one name.
	Pool string
	// Settings are given to each node master, by key.
	Settings map[string]string
}

func init() { extend(func() extension { return &NewNodes{} }) }

// NewNodes returns what a pool gives to its nodes.
func (s *Settings) NewNodes() *NewNodes { return extensionOf[*NewNodes](s) }

func (n *NewNodes) section(s *Settings) section {
	hasProvider := func() bool { return s.Tier.Kind == tier.Branch && s.Pool.Provider != "" }
	return section{title: "A pool's new nodes", only: TierMaster, applies: hasProvider, check: func() error { return n.check(s) }, keys: []key{
		one("pool.id", &n.Pool, word, "", "With the branch's `name`, it marks the pool's machines. Set it if two branches of one name share a provider."),
		each("pool.node.set.K", &n.Settings, anyText, "The setting K of each new node, as in `pool.node.set.tls.cert_file`."),
	}}
}

func (n *NewNodes) check(s *Settings) error {
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(n.Settings)) {
		switch lower := strings.ToLower(name); {
		case strings.HasSuffix(lower, ".token"):
			faults = append(faults, s.fault("pool.node.set."+name, "would show in the node's arguments; a node is given the branch's token, and any other goes in a token_file"))
		case slices.Contains([]string{"name", "tier.kind", "tier.machine"}, lower):
			faults = append(faults, s.fault("pool.node.set."+name, "is set by the pool; remove this"))
		}
	}
	return errors.Join(faults...)
}
