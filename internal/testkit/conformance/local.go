package conformance

import (
	_ "embed"
	"os"
	"path/filepath"
	"testing"

	"github.com/tasktier/tasktier/internal/backend/command"
)

//go:embed local.sh
var localScript []byte

// LocalPrograms returns the programs of a cluster manager that runs units on this host. It has room
// for one unit of eight cores, and any number of others. It is down while dir has a file "down".
func LocalPrograms(t *testing.T) (c command.Config, dir string) {
	dir = t.TempDir()
	c = command.Config{Timeout: patience}
	for name, path := range map[string]*string{"start": &c.Start, "status": &c.Status, "list": &c.List, "stop": &c.Stop, "logs": &c.Logs} {
		*path = filepath.Join(dir, name)
		if err := os.WriteFile(*path, localScript, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return c, dir
}
