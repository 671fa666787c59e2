package daemon

import (
	"fmt"

	"github.com/tasktier/tasktier/provider"
)

// newProvider returns the provider of a branch's pool.provider, or nil if it has none.
func newProvider(d *Daemon) (provider.Provider, error) {
	switch name := d.settings.Pool.Provider; name {
	case "":
		return nil, nil
	default:
		return nil, fmt.Errorf("pool.provider: this build has no provider %s", name)
	}
}
