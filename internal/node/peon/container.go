package peon

import (
	"bytes"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/passing"
	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// leastContainerMemory is the lowest limit that is set for a container, whose runtime starts within it.
const leastContainerMemory = 32 << 20

// container is the state of an attempt that runs in one. The peon's child is the runtime, which
// leaves the container's init to the peon and exits. The task's process is init's child, so init
// tells of it. All of them are born in the peon's cgroups, and are in its tree.
type container struct {
	used, started bool
	// news is the connection to init, which exits when that closes. initFD is init's pidfd. Each may be -1.
	news, initFD int
	// log has what the runtime said.
	log int
	// runtime is a pid until it has been reaped.
	runtime, init int
	// killedCPUNS is what the tree had used when it was killed: nobody reaps what dies with its init.
	killedCPUNS int64
}

func (c *container) watch(w *waiter) {
	if c.used {
		w.add(c.news, unix.POLLIN)
		w.add(c.initFD, unix.POLLIN)
	}
}

// forkContainer starts the attempt's container, whose command is to have these descriptors.
func (p *peon) forkContainer(files []uintptr) error {
	a, c := &p.attempt, &p.launch.Container
	p.heap.note(8 << 10)
	if err := p.giveToImageUser(files); err != nil {
		return err
	}
	c.Descriptors = int64(len(files))
	if err := p.keepLaunch(); err != nil {
		return err
	}
	log, err := unix.MemfdCreate("runtime", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		passing.Close(log)
		return err
	}
	defer unix.Close(ends[1])
	sys := MountAttributes(c)
	sys.Setpgid, sys.Pdeathsig, sys.PidFD = true, unix.SIGKILL, &a.pidfd
	files = append([]uintptr{uintptr(p.devNull), uintptr(log), uintptr(log), uintptr(ends[1]), uintptr(a.launchFile)}, files...)
	if err = unix.SetNonblock(ends[0], true); err == nil {
		err = p.inCgroups(sys, func() (err error) {
			a.pid, err = forkRole(protocol.RoleMount, files, sys)
			return err
		})
	}
	if err != nil {
		passing.Close(ends[0], log)
		return err
	}
	a.container = container{used: true, news: ends[0], initFD: -1, log: log, runtime: a.pid}
	return nil
}

// filesOwner has the ids to which the attempt's files are given.
func (p *peon) filesOwner() *protocol.Setup {
	if c := &p.launch.Container; c.OwnerUID != 0 || c.OwnerGID != 0 {
		return &protocol.Setup{UID: c.OwnerUID, GID: c.OwnerGID}
	}
	return &p.setup
}

// giveToImageUser is for a container whose user is neither the peon's nor node.user.
func (p *peon) giveToImageUser(files []uintptr) error {
	l := &p.launch
	uid, gid := int(l.Container.OwnerUID), int(l.Container.OwnerGID)
	if uid == 0 && gid == 0 {
		return nil
	}
	err := unix.Fchown(p.workdir.fd, uid, gid)
	for i := 0; i < len(l.Files) && err == nil; i += 2 {
		err = unix.Lchown(p.layout.File(l.Attempt, l.Files[i]), uid, gid)
	}
	for _, fd := range files {
		if int(fd) != p.devNull && err == nil {
			err = unix.Fchown(int(fd), uid, gid)
		}
	}
	return err
}

// hearInit takes all the news that has come from the container's init.
func (p *peon) hearInit(now int64) {
	a, c, r := &p.attempt, &p.attempt.container, &p.record
	if !c.used {
		return
	}
	if p.waiter.ready(c.initFD) {
		passing.Close(c.initFD)
		c.initFD, a.lookAt = -1, min(a.lookAt, now+lookEvery)
	}
	for c.news >= 0 && (p.waiter.ready(c.news) || !a.live) {
		var news protocol.News
		p.heap.note(512)
		fds, err := passing.Receive(passing.From(c.news), &news)
		switch {
		case wouldBlock(err):
			return
		case err == nil && news.What == protocol.Started && !c.started && len(fds) == 2:
			p.containerStarted(now, fds[0], fds[1])
			continue
		case err == nil && news.What == protocol.NotStarted && !c.started:
			p.blame(protocol.ReasonStartFailed, news.Message)
		case err == nil && news.What == protocol.Exited && a.pid != 0:
			r.ExitCode, r.Signal, r.PeakRSSBytes, a.pid = news.ExitCode, news.Signal, max(r.PeakRSSBytes, news.PeakRSSBytes), 0
		default:
			passing.Close(c.news)
			c.news, a.lookAt = -1, min(a.lookAt, now+lookEvery)
		}
		passing.Close(fds...)
	}
}

// containerStarted takes the pidfds of the task's process and of init.
func (p *peon) containerStarted(now int64, taskFD, initFD int) {
	a, c := &p.attempt, &p.attempt.container
	pidOf := func(fd int) int64 { return proc.Field("/proc/self/fdinfo/"+strconv.Itoa(fd), "Pid:") }
	c.started, c.initFD, c.init = true, initFD, int(pidOf(initFD))
	p.record.PID, p.record.StartedNS, a.tellAt = pidOf(taskFD), time.Now().UnixNano(), now
	passing.Close(taskFD)
}

// noteKilled measures a tree that is about to be killed.
func (p *peon) noteKilled() {
	c := &p.attempt.container
	if !c.used || c.killedCPUNS != 0 {
		return
	}
	for _, member := range p.tree() {
		c.killedCPUNS += member.CPUTimeMS * int64(time.Millisecond)
		p.record.PeakRSSBytes = max(p.record.PeakRSSBytes, member.RSSBytes)
	}
}

// concludeContainer completes the record of a container of which no process is left.
func (p *peon) concludeContainer(now int64) {
	a, c, r := &p.attempt, &p.attempt.container, &p.record
	if !c.used {
		return
	}
	a.live = false
	p.hearInit(now)
	defer passing.Close(c.news, c.initFD, c.log)
	a.cpuNS = max(a.cpuNS, c.killedCPUNS)
	switch {
	case !c.started:
		n, _ := unix.Pread(c.log, scratch[:4<<10], 0)
		p.blame(protocol.ReasonStartFailed, "its container did not start: "+string(bytes.TrimSpace(scratch[:max(n, 0)])))
		r.StartedNS = 0
	case a.pid != 0:
		r.Signal = int64(unix.SIGKILL) // what the kernel sends to all that an init leaves
	}
}

// MountAttributes returns the namespaces in which the role protocol.RoleMount must be started.
func MountAttributes(c *protocol.Container) *syscall.SysProcAttr {
	sys := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	if c.Rootless != 0 {
		appearAs(sys, 0, 0)
	}
	return sys
}

// appearAs has a child born in a user namespace where this process's ids, and no others, are these.
func appearAs(sys *syscall.SysProcAttr, uid, gid int64) {
	sys.Cloneflags |= unix.CLONE_NEWUSER
	sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: int(uid), HostID: unix.Geteuid(), Size: 1}}
	sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: int(gid), HostID: unix.Getegid(), Size: 1}}
}
