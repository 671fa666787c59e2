package devtree

import (
	"errors"
	"os"

	"github.com/tasktier/tasktier/internal/node/sweep"
)

const dirPrefix = "tasktier-dev-"

// Stop ends every daemon, pool node, peon and task of the tree, and removes its directory.
func (t *Tree) Stop() error {
	// Clearing can take seconds, in which another tree may get the port. The notice stays without its
	// URL, so that the next tree finishes the work if this process is killed.
	err := t.updateNotice("")
	// Nothing of theirs is kept, so they need no chance to save it.
	for _, d := range t.daemons {
		d.Kill()
	}
	err = errors.Join(err, sweep.Dir(t.Dir))
	if t.notice != nil {
		err = errors.Join(err, os.Remove(t.notice.Name()), t.notice.Close())
		t.notice = nil
	}
	return err
}
