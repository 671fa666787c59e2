package runner

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// A disk counts as full while there is still room to commit what running tasks return, and as
// mended only with twice that, so that the fault does not flap.
const (
	reserveBytes  = 64 << 20
	reserveInodes = 32
)

// measure sends the node's condition, if it has changed enough to matter.
func (r *Runner) measure() {
	var disk syscall.Statfs_t
	err := syscall.Statfs(r.config.DataDir, &disk)
	var load float64
	_, _ = fmt.Sscan(string(proc.ReadFile("/proc/loadavg", nil)), &load)

	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.condition
	next := leaf.Condition{Capacity: r.config.Capacity, MilliLoad: steadyLoad(last.MilliLoad, load), Owes: last.Owes}
	if err != nil {
		next.Fault = fmt.Sprintf("data.dir %s: %v", r.config.DataDir, err)
	} else if diskFull(&disk, last.Fault != "") {
		next.Fault = fmt.Sprintf("the disk of %s is full; free some room, or lower history.keep", r.config.DataDir)
	}
	if next.Fault != last.Fault && next.Fault != "" {
		r.log.Error("the node takes no new work", "why", next.Fault)
	} else if next.Fault != last.Fault {
		r.log.Info("the node takes work again")
	}
	if !r.closed && (last.Capacity.IsZero() || next.Fault != last.Fault || next.MilliLoad != last.MilliLoad) {
		r.condition = next
		r.sink.Condition(next)
	}
}

// steadyLoad rounds to a quarter of a core, and ignores a change of less than half a core or a tenth.
func steadyLoad(lastMilli int64, load float64) int64 {
	milli := int64(math.Round(load*4)) * 250
	if load > 0.05 && max(milli-lastMilli, lastMilli-milli) < max(500, lastMilli/10) {
		return lastMilli
	}
	return milli
}

func diskFull(disk *syscall.Statfs_t, wasFull bool) bool {
	margin := uint64(1)
	if wasFull {
		margin = 2
	}
	size, free := disk.Blocks*uint64(disk.Bsize), disk.Bavail*uint64(disk.Bsize)
	return free < margin*min(reserveBytes, size/20) || (disk.Files > 0 && disk.Ffree < margin*reserveInodes)
}

// detectCapacity fills in CPU and memory: the machine's, or less if a cgroup above allows less.
func detectCapacity(given task.Resources) task.Resources {
	cpu, memory := int64(runtime.NumCPU())*1000, proc.Field("/proc/meminfo", "MemTotal:")<<10
	own := ownCgroups()
	for _, dir := range []string{own.Unified, own.V1CPU, own.V1Memory} {
		for ; dir != "" && isCgroup(dir); dir = filepath.Dir(dir) {
			var quota, period int64
			if _, err := fmt.Sscan(string(proc.ReadFile(dir+"/cpu.max", nil)), &quota, &period); err != nil {
				quota, period = proc.Field(dir+"/cpu.cfs_quota_us", ""), proc.Field(dir+"/cpu.cfs_period_us", "")
			}
			if quota > 0 && period > 0 {
				cpu = min(cpu, max(quota*1000/period, 1))
			}
			if limit := max(proc.Field(dir+"/memory.max", ""), proc.Field(dir+"/memory.limit_in_bytes", "")); limit > 0 {
				memory = min(memory, limit)
			}
		}
	}
	given.MilliCPU, given.Memory = cmp.Or(given.MilliCPU, cpu), cmp.Or(given.Memory, memory)
	return given
}

func isCgroup(dir string) bool {
	_, err := os.Stat(dir + "/cgroup.procs")
	return err == nil && dir != "/"
}
