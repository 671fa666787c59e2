package peon

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/passing"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// Env is the whole environment of the peon program. It keeps Go's runtime to the fewest threads and signals.
var Env = []string{"GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1,containermaxprocs=0,updatemaxprocs=0"}

// Role returns what the program does when this is its only argument, or nil.
func Role(argument string) func() error {
	switch argument {
	case protocol.RoleMount:
		return mountAndRun
	case protocol.RoleInit:
		return serveAsInit
	case protocol.RoleEnter:
		return runBeside
	}
	return nil
}

// forkRole starts this very program again, even if its file has been replaced since.
func forkRole(role string, files []uintptr, sys *syscall.SysProcAttr) (pid int, err error) {
	return syscall.ForkExec("/proc/self/exe", []string{"tasktier", role}, &syscall.ProcAttr{Dir: "/", Env: Env, Files: files, Sys: sys})
}

// keepLaunch puts the attempt's launch in a file in memory, for the other roles, if it is not there yet.
func (p *peon) keepLaunch() error {
	if p.attempt.launchFile != 0 {
		return nil
	}
	l := p.launch
	l.Files, l.Dir = nil, p.commandDir()
	fd, err := unix.MemfdCreate("launch", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	frame := protocol.Append(nil, &l)
	p.heap.note(2 * len(frame))
	if _, err := unix.Write(fd, frame); err != nil {
		_ = unix.Close(fd)
		return err
	}
	p.attempt.launchFile = fd
	return nil
}

// readLaunch reads what keepLaunch wrote.
func readLaunch() (*protocol.Launch, error) {
	var stat unix.Stat_t
	err := unix.Fstat(protocol.LaunchFD, &stat)
	frame, l := make([]byte, stat.Size), &protocol.Launch{}
	if err == nil {
		_, err = unix.Pread(protocol.LaunchFD, frame, 0)
	}
	if err == nil {
		err = passing.Decode(frame, l)
	}
	if err != nil {
		return nil, failed("this role is started by a peon, which hands it a launch", err)
	}
	return l, nil
}

// startCommand starts a launch's command in a session of its own. If it cannot, it says so on NewsFD.
func startCommand(l *protocol.Launch, files []uintptr, sys *syscall.SysProcAttr) (pid int, ok bool) {
	sys.Setsid, sys.Setctty = true, l.Input == protocol.TerminalInput
	if c := &l.Container; c.InnerUID != 0 {
		appearAs(sys, c.InnerUID, c.InnerGID)
	}
	pid, what, err := forkCommand(l, l.Dir, files, sys, -1)
	if err != nil {
		tell(&protocol.News{What: protocol.NotStarted, Message: clip(what + ": " + err.Error())})
	}
	return pid, err == nil
}

// tell has nobody to report an error to: a listener that has gone is noticed by reading.
func tell(news *protocol.News, fds ...int) { _ = passing.Send(protocol.NewsFD, news, fds...) }

// reapAll waits until no child is left. It tells of the command's end, and then calls ended.
func reapAll(command int, ended func()) {
	var peak int64
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WALL, &usage)
		if is(err, unix.ECHILD) {
			return
		}
		if peak = max(peak, usage.Maxrss<<10); pid != command {
			continue
		}
		news := protocol.News{What: protocol.Exited, ExitCode: int64(status.ExitStatus()), PeakRSSBytes: peak}
		if status.Signaled() {
			news.Signal = int64(status.Signal())
		}
		tell(&news)
		command = 0
		ended()
	}
}
