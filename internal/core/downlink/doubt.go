package downlink

import (
	"time"

	"github.com/tasktier/tasktier/tier"
)

// DoubtAfter is how long the child may be out of reach before the services below it are sent no more
// requests. It lets a node's master restart, and a branch elect a leader, while their tasks serve on.
func (c *Child) DoubtAfter() time.Duration {
	if c.Peer.Kind == tier.Branch {
		return 10 * time.Second
	}
	return 3 * time.Second
}
