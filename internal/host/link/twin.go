package link

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// checkTwin refuses a leaf whose id is linked from another address, as a clone of its disk would
// be. One that has merely moved gets in once its old link has ended.
func (h *Hub) checkTwin(peer tier.Peer) error {
	old := h.conn(peer.ID)
	if old == nil || old.ctx.Err() != nil || old.dialer != nil || peer.Above || peer.Kind == tier.Branch || slices.Equal(old.peer.URLs, peer.URLs) {
		return nil
	}
	return fmt.Errorf("%w: %s at %v has the same id and is still linked; if this daemon's data.dir is a copy of that one's, empty it",
		task.ErrConflict, old.peer.Name, old.peer.URLs)
}
