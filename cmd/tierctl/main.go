// Tierctl runs tasks on a Tasktier fleet, and looks after it.
package main

import (
	"os"

	"github.com/tasktier/tasktier/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
