package peon

import (
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

const (
	// leastMemory is the lowest limit that is set. Below it the kernel may fail the exec itself.
	leastMemory = 8 << 20
	// residueBytes is how much of earlier tasks' memory, such as their files in /dev/shm, may count
	// against the next one's limit. With more, the cgroup is made anew.
	residueBytes = 1 << 20
)

// cgroups holds a peon's tasks, one after the other, in cgroups that it keeps for life.
//
// Moving a process between cgroups takes milliseconds, so tasks are born in theirs. Version 2 has a
// flag for that. In version 1 a child is born where the forking thread is, and a thread can move
// itself cheaply: it steps in for the fork, and out again so as not to share the task's fate.
type cgroups struct {
	unified, cpu, memory cgroup
	// milliCPU and memoryLimit are what is set.
	milliCPU, memoryLimit int64
	oomKills              int64
	unifiedFD             int
	// spent means that the cgroups must be made anew for the next task.
	spent bool
}

type cgroup struct {
	// parent is empty if this hierarchy is not used.
	parent, path string
	made         bool
	// thread is the peon's thread that has stepped in, or 0.
	thread int
}

func (c *cgroups) configure(parents protocol.Cgroups, name string) {
	in := func(parent string) cgroup { return cgroup{parent: parent, path: protocol.Cgroup(parent, name)} }
	c.unified, c.cpu, c.memory = in(parents.Unified), in(parents.V1CPU), in(parents.V1Memory)
}

// limit readies the cgroups for a task.
func (c *cgroups) limit(milliCPU, memory int64) error {
	if c.spent {
		c.remove()
	}
	if memory > 0 {
		memory = max(memory, leastMemory)
		if c.unified.number("memory.current", "") > residueBytes || c.memory.number("memory.usage_in_bytes", "") > residueBytes {
			c.remove()
		}
	}
	err := c.make(memory > 0)
	if err == nil && milliCPU != c.milliCPU {
		err = c.setCPU(milliCPU)
	}
	if err == nil && memory != c.memoryLimit {
		err = c.setMemory(memory)
	}
	if err != nil {
		c.remove()
		return err
	}
	c.milliCPU, c.memoryLimit = milliCPU, memory
	return nil
}

func (c *cgroups) make(withMemory bool) (err error) {
	if c.unified.parent != "" && !c.unified.made {
		if err := c.unified.make(); err != nil {
			return err
		}
		if c.unifiedFD, err = unix.Open(c.unified.path, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
			return failed("open "+c.unified.path, err)
		}
	}
	if err := c.cpu.make(); err != nil || !withMemory {
		return err
	}
	return c.memory.make()
}

// setCPU gives each core the weight of one ordinary process.
func (c *cgroups) setCPU(milliCPU int64) error {
	milliCPU = min(milliCPU, 1e6)
	if err := c.cpu.set("cpu.shares", strconv.FormatInt(min(max(milliCPU*1024/1000, 2), 262144), 10)); err != nil {
		return err
	}
	return c.unified.set("cpu.weight", strconv.FormatInt(min(max(milliCPU/10, 1), 10000), 10))
}

// setMemory limits swap too, or a task would crawl where it should fail.
func (c *cgroups) setMemory(bytes int64) error {
	v1, v2, swap := "-1", "max", "max"
	if bytes > 0 {
		v1 = strconv.FormatInt(bytes, 10)
		v2, swap = v1, "0"
	}
	for _, err := range [...]error{
		c.memory.set("memory.memsw.limit_in_bytes", "-1"), // it may never be below the next
		c.memory.set("memory.limit_in_bytes", v1),
		c.memory.set("memory.memsw.limit_in_bytes", v1),
		c.unified.set("memory.max", v2),
		c.unified.set("memory.swap.max", swap),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

// ranOutOfMemory must be asked once after every task, for it goes by a count that only rises.
func (c *cgroups) ranOutOfMemory() bool {
	if c.memoryLimit <= 0 && !c.unified.made {
		return false
	}
	before := c.oomKills
	c.oomKills = c.unified.number("memory.events", "oom_kill ") + c.memory.number("memory.oom_control", "oom_kill ")
	return c.oomKills > before
}

// stepIn sees to it that this thread's next child is born in the cgroups. Call forked afterwards.
func (c *cgroups) stepIn(sys *syscall.SysProcAttr) error {
	sys.UseCgroupFD, sys.CgroupFD = c.unified.made, c.unifiedFD
	err := c.cpu.stepIn()
	if err == nil && c.memoryLimit > 0 {
		err = c.memory.stepIn()
	}
	return err
}

// forked takes the peon out of the out-of-memory killer's sight. Sharing a CPU weight does no harm
// for a moment, so that waits for stepOut, which a run of brief tasks never needs.
func (c *cgroups) forked() {
	if c.cpu.parent == c.memory.parent { // mounted as one, so leaving either leaves both
		c.cpu.stepOut()
	}
	c.memory.stepOut()
}

func (c *cgroups) stepOut() { c.cpu.stepOut() }

// kill is a shortcut, where the kernel has it, that no fork can outrun. The cgroup is not used again:
// some kernels go on killing whatever is born into it.
func (c *cgroups) kill() {
	if c.unified.made {
		_ = c.unified.set("cgroup.kill", "1")
		c.spent = true
	}
}

func (c *cgroups) remove() {
	if c.unifiedFD > 0 {
		_ = unix.Close(c.unifiedFD)
	}
	for _, g := range [...]*cgroup{&c.unified, &c.cpu, &c.memory} {
		if g.stepOut(); g.made {
			_ = unix.Rmdir(g.path)
			g.made = false
		}
	}
	c.milliCPU, c.memoryLimit, c.oomKills, c.unifiedFD, c.spent = -1, -1, 0, 0, false
}

func (g *cgroup) make() error {
	if g.parent == "" || g.made {
		return nil
	}
	if err := unix.Mkdir(g.path, 0o755); err != nil && !is(err, unix.EEXIST) {
		return failed("make the cgroup "+g.path, err)
	}
	g.made = true
	return nil
}

// set passes over a setting that this kernel or this cgroup does not have.
func (g *cgroup) set(name, value string) error {
	if !g.made {
		return nil
	}
	if err := writeSetting(g.path+"/"+name, value); err != nil && !is(err, unix.ENOENT) {
		return failed("set "+g.path+"/"+name, err)
	}
	return nil
}

func (g *cgroup) number(name, label string) int64 {
	if !g.made {
		return 0
	}
	return proc.Field(g.path+"/"+name, label)
}

func (g *cgroup) stepIn() error {
	if !g.made || g.thread == unix.Gettid() {
		return nil
	}
	g.stepOut()
	if err := writeSetting(g.path+"/tasks", "0"); err != nil {
		return err
	}
	g.thread = unix.Gettid()
	return nil
}

func (g *cgroup) stepOut() {
	if g.thread == 0 {
		return
	}
	who := "0" // only a thread that names itself so is spared the kernel's global lock
	if g.thread != unix.Gettid() {
		who = strconv.Itoa(g.thread)
	}
	_ = writeSetting(g.parent+"/tasks", who)
	g.thread = 0
}

func writeSetting(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(value))
	return err
}
