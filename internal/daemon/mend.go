package daemon

import (
	"fmt"
	"os"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/tier"
)

const newOwnerWarning = `it will join its tiers as a new owner.
What the former one started runs on, unknown to it. So a task that these records have as unfinished may run twice,
even a fenced one, and a task that came later is an orphan. 'tierctl orphans' lists them, and with --end ends them.
To have no two copies at once, end them first: 'tierctl --url TIER orphans --end OWNER'. See docs/operations.md.`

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
	if err == nil && !c.recover {
		fmt.Fprintf(os.Stderr, "%s: warning: %s\n", c.program, newOwnerWarning)
	}
	if err == nil {
		fmt.Printf("%s now holds the only replica of %s. Start it without this flag, and then any others with empty data directories.\n", dir.Path(), settings.Name)
	}
	return err
}
