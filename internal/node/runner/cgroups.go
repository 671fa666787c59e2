package runner

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// daemonsCgroup holds the master and its peons in version 2, where a cgroup that has processes cannot
// share out memory among its children. A master that starts in one so named takes its parent for its own.
const daemonsCgroup = "daemons"

// findCgroups returns where peons can make cgroups, and says once what tasks must do without.
func (r *Runner) findCgroups() (usable protocol.Cgroups) {
	if r.config.NoCgroups {
		return usable
	}
	own, problem := ownCgroups(), errors.New("no hierarchy has the cpu and memory controllers")
	if own.V1CPU != "" || own.V1Memory != "" {
		cpuErr, memoryErr := tryCgroup(own.V1CPU, false), tryCgroup(own.V1Memory, false)
		if cpuErr == nil {
			usable.V1CPU = own.V1CPU
		}
		if memoryErr == nil {
			usable.V1Memory = own.V1Memory
		}
		problem = cmp.Or(memoryErr, cpuErr)
	} else if own.Unified != "" {
		usable.Unified, problem = delegate(own.Unified)
	}
	if problem != nil {
		r.log.Warn("tasks run without some or all cgroups, so memory limits and CPU weights may not be enforced", "why", problem)
	}
	return usable
}

func ownCgroups() protocol.Cgroups {
	return parseCgroups(string(proc.ReadFile("/proc/self/cgroup", nil)), string(proc.ReadFile("/proc/self/mountinfo", nil)))
}

// parseCgroups finds the directories of the cgroups that a process is in.
func parseCgroups(membership, mounts string) protocol.Cgroups {
	has := func(list, controller string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	find := func(filesystem, controller string) string {
		for line := range strings.Lines(membership) {
			member := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(member) < 3 || !has(member[1], controller) {
				continue
			}
			for mount := range strings.Lines(mounts) {
				before, after, _ := strings.Cut(mount, " - ")
				place, kind := strings.Fields(before), strings.Fields(after)
				if len(place) < 5 || len(kind) < 3 || kind[0] != filesystem || (controller != "" && !has(kind[2], controller)) {
					continue
				}
				if below, err := filepath.Rel(place[3], member[2]); err == nil && filepath.IsLocal(below) && !strings.HasPrefix(member[2], "/..") {
					return filepath.Join(place[4], below)
				}
			}
		}
		return ""
	}
	return protocol.Cgroups{Unified: find("cgroup2", ""), V1CPU: find("cgroup", "cpu"), V1Memory: find("cgroup", "memory")}
}

// tryCgroup checks that a cgroup can be made below parent, and in version 2 that a child can be born in it.
func tryCgroup(parent string, unified bool) error {
	if parent == "" {
		return errors.New("the cpu or the memory controller is not mounted")
	}
	dir := protocol.Cgroup(parent, "trial-"+strconv.FormatInt(rand.Int64(), 16))
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	defer os.Remove(dir)
	if !unified {
		return syscall.Access(parent+"/tasks", unix.W_OK)
	}
	cgroup, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer cgroup.Close()
	// The child gets as far as an exec that cannot succeed.
	_, err = syscall.ForkExec("", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}})
	if !errors.Is(err, syscall.ENOENT) {
		return fmt.Errorf("cannot start a process in a cgroup, which takes Linux 5.7: %w", err)
	}
	return nil
}

// delegate readies a version 2 cgroup to have tasks' cgroups below it, and returns it.
func delegate(own string) (string, error) {
	if filepath.Base(own) == daemonsCgroup {
		own = filepath.Dir(own)
	} else if _, err := os.Stat(own + "/cgroup.type"); err == nil { // the root has none, and may keep its processes
		if err := moveAside(own); err != nil {
			return "", err
		}
	}
	if err := tryCgroup(own, true); err != nil {
		return "", err
	}
	enable := func(controller string) error {
		if err := os.WriteFile(own+"/cgroup.subtree_control", []byte("+"+controller), 0); err != nil {
			return fmt.Errorf("enable the %s controller: %w", controller, err)
		}
		return nil
	}
	problem := cmp.Or(enable("memory"), enable("cpu"))
	// Ten cores' weight keeps the peons' deadlines from waiting behind busy tasks.
	_ = os.WriteFile(own+"/"+daemonsCgroup+"/cpu.weight", []byte("1000"), 0)
	return own, problem
}

// moveAside moves this process, and no other, one level down.
func moveAside(own string) error {
	advice := "start it in a delegated cgroup of its own (in a systemd unit: Delegate=yes and DelegateSubgroup=" + daemonsCgroup + ")"
	if strings.HasSuffix(own, ".service") {
		// With controllers enabled there, systemd could not start the service again beside running tasks.
		return errors.New("the daemon is in its service's top cgroup; " + advice)
	}
	if members := strings.Fields(string(proc.ReadFile(own+"/cgroup.procs", nil))); len(members) != 1 {
		return errors.New("the daemon shares its cgroup with other processes; " + advice)
	}
	if err := os.MkdirAll(own+"/"+daemonsCgroup, 0o755); err != nil {
		return fmt.Errorf("%w; %s", err, advice)
	}
	return os.WriteFile(own+"/"+daemonsCgroup+"/cgroup.procs", []byte("0"), 0)
}

func cgroupsOf(p *peon) (dirs []string) {
	for _, parent := range []string{p.entry.Cgroups.Unified, p.entry.Cgroups.V1CPU, p.entry.Cgroups.V1Memory} {
		if parent != "" {
			dirs = append(dirs, protocol.Cgroup(parent, p.name))
		}
	}
	return dirs
}

// cgroupMembers finds the live processes in a peon's cgroups.
func cgroupMembers(p *peon) (members []proc.ID) {
	for _, dir := range cgroupsOf(p) {
		list := func() []string { return strings.Fields(string(proc.ReadFile(dir+"/cgroup.procs", nil))) }
		found := map[string]proc.Process{}
		for _, text := range list() {
			pid, _ := strconv.Atoi(text)
			found[text], _ = proc.Find(pid)
		}
		// A pid may have changed hands before it was read. One that is listed again has not left the cgroup.
		for _, text := range list() {
			if process := found[text]; process.PID != 0 && !process.Dead {
				members = append(members, process.ID)
			}
		}
	}
	return members
}

// removeCgroups also removes those that a task made below its own.
func removeCgroups(p *peon) {
	var remove func(dir string)
	remove = func(dir string) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.IsDir() {
				remove(dir + "/" + entry.Name())
			}
		}
		_ = syscall.Rmdir(dir)
	}
	for _, dir := range cgroupsOf(p) {
		remove(dir)
	}
}
