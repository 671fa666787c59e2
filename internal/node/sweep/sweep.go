// Package sweep owns clearing directories: those that tasks have filled, and those in which daemons
// and peons may still be at work.
package sweep

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
)

// stopTimeout leaves room for a task that uses all of the default kill grace.
const stopTimeout = 30 * time.Second

// Dir ends what works in a directory, and removes that. Masters are killed. A peon is
// not, because only it can end all of its task: it does so when it sees that its directory is gone.
func Dir(dir string) error {
	// A process that is exiting has lost its arguments, and may still hold its files and ports.
	seen := map[proc.ID]bool{}
	for deadline := time.Now().Add(stopTimeout); ; time.Sleep(20 * time.Millisecond) {
		masters, peons := workersIn(dir)
		for _, pid := range slices.Concat(masters, peons) {
			if p, found := proc.Find(pid); found {
				seen[p.ID] = true
			}
		}
		maps.DeleteFunc(seen, func(id proc.ID, _ bool) bool { return !id.Alive() })
		for _, pid := range masters {
			// The handle pins the process, so the second look cannot go stale.
			if process, err := os.FindProcess(pid); err == nil {
				if programIn(dir, pid) != "" {
					_ = process.Kill()
				}
				_ = process.Release()
			}
		}
		var err error
		if len(masters) == 0 {
			if err = Tree(context.Background(), dir); err == nil && len(seen) == 0 {
				return nil
			}
		}
		if left := slices.Concat(masters, peons); time.Now().After(deadline) {
			if len(left) > 0 {
				err = fmt.Errorf("the processes %v are still ending their tasks, and exit once each task's kill_grace is over", left)
			}
			return err
		}
	}
}

func workersIn(dir string) (masters, peons []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			switch programIn(dir, pid) {
			case "peon":
				peons = append(peons, pid)
			case "tiermaster", "coordinator":
				masters = append(masters, pid)
			}
		}
	}
	return masters, peons
}

// programIn returns the name of a process's program, if that is one of ours and an argument has a
// path in dir. This finds a pool's nodes and the peons, which are nobody's children by now, and
// daemons that the user restarted by hand.
func programIn(dir string, pid int) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	program, args, _ := strings.Cut(string(data), "\x00")
	if program = filepath.Base(program); slices.Contains([]string{"coordinator", "tiermaster", "peon"}, program) && strings.Contains(args, dir+"/") {
		return program
	}
	return ""
}
