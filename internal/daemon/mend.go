package daemon

import (
	"fmt"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/tier"
)

// mend does what --restore or --recover asks. The daemon then exits, so that a flag that was left in
// a unit file is noticed, and cannot do it again at some later restart.
func (c *commandLine) mend(settings *config.Settings) error {
	kind := settings.Tier.Kind
	if kind != tier.Coordinator && kind != tier.Branch {
		return fmt.Errorf("only a coordinator or a branch can be restored or recovered, and tier.kind is %s", kind)
	}
	dir, err := store.OpenDir(settings.DataDir, kind)
	if err != nil {
		return err
	}
	defer dir.Close()
	if c.restore != "" {
		err = store.Restore(dir, c.restore)
	} else {
		err = store.Recover(dir, c.recoverAsNew)
	}
	if err == nil {
		fmt.Printf("%s now holds the only replica of %s. Start it without this flag, and then any others with empty data directories.\n", dir.Path(), settings.Name)
	}
	return err
}
