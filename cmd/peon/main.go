// Command peon supervises tasks for a node master, which starts it. It is not run by hand.
package main

import (
	"os"

	"github.com/tasktier/tasktier/internal/node/peon"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/version"
)

func main() {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "--version":
		_, _ = os.Stdout.WriteString("peon " + version.Version + "\n")
	case len(os.Args) == 2 && peon.Role(os.Args[1]) != nil:
		exit(peon.Role(os.Args[1])())
	case len(os.Args) != 3:
		_, _ = os.Stderr.WriteString("peon supervises tasks for a node master, which starts it: run tiermaster with tier.kind=node\n")
		os.Exit(2)
	default:
		exit(peon.Run(protocol.Layout(os.Args[1]), os.Args[2]))
	}
}

func exit(err error) {
	if err != nil {
		_, _ = os.Stderr.WriteString("peon: " + err.Error() + "\n")
		os.Exit(1)
	}
}
