// Command tiermaster finds room for tasks: as a branch, among its children; as a leaf, on its own
// machine or on a cluster manager.
package main

import (
	"os"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/daemon"
	"github.com/tasktier/tasktier/internal/node/pmi"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == pmi.Argument {
		os.Exit(pmi.Main())
	}
	os.Exit(daemon.Main(config.TierMaster, os.Args[1:], daemon.Options{}))
}
