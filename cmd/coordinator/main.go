// Command coordinator decides what should run: it keeps tasks, jobs, services and locks, and offers
// them to tiers.
package main

import (
	"os"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/daemon"
)

func main() { os.Exit(daemon.Main(config.Coordinator, os.Args[1:], daemon.Options{})) }
