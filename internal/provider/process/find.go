package process

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/provider"
)

const dataSetting = "data.dir="

// node is a node master that runs.
type node struct {
	provider.Machine
	process proc.ID
}

func arguments(pid int) string {
	return string(proc.ReadFile("/proc/"+strconv.Itoa(pid)+"/cmdline", nil))
}

// awaitArguments waits out the end of an exec, during which a process shows none.
func awaitArguments(pid int) {
	for range 1000 {
		if p, found := proc.Find(pid); !found || p.Dead || arguments(pid) != "" {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// nodes finds this pool's node masters.
func (p *Provider) nodes() (found []node) {
	for _, process := range proc.All() {
		if process.Dead || process.Group != process.PID {
			continue
		}
		args := strings.Split(strings.TrimSuffix(arguments(process.PID), "\x00"), "\x00")
		data, set := strings.CutPrefix(args[len(args)-1], dataSetting)
		if !set || filepath.Base(data) != dataName {
			continue
		}
		m := provider.Machine{Name: filepath.Base(filepath.Dir(data)), ID: filepath.Dir(data)}
		// Alive comes last: it proves that all of this was read from one process.
		if p.owns(m) && slices.Contains(args, "tier.machine="+m.Name) && isOwn(process.PID) && process.Alive() {
			found = append(found, node{m, process.ID})
		}
	}
	return found
}

func isOwn(pid int) bool {
	return proc.Field("/proc/"+strconv.Itoa(pid)+"/status", "Uid:") == int64(os.Getuid())
}

func (p *Provider) named(name string) []node {
	return slices.DeleteFunc(p.nodes(), func(n node) bool { return n.Name != name })
}

// end returns once the node master has exited.
func (n node) end(ctx context.Context) error {
	n.process.Signal(syscall.SIGTERM)
	for deadline := time.Now().Add(stopGrace); n.process.Alive(); {
		if time.Now().After(deadline) {
			n.process.Signal(syscall.SIGKILL)
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("the process %d has not exited: %w", n.process.PID, ctx.Err())
		}
	}
	return nil
}
