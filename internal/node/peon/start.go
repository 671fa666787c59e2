package peon

import (
	"errors"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// usualSlackNS is the timer slack that Linux gives a process. A peon is started with far more, and a
// task must not inherit that.
const usualSlackNS = 50_000

// start carries out p.launch.
func (p *peon) start(now int64) {
	l := &p.launch
	p.record = protocol.Record{Phase: protocol.Running, Attempt: l.Attempt, Ports: l.Ports, ExitCode: -1, ImageDigest: l.Container.ImageDigest}
	p.attempt = attempt{pidfd: -1, leaseAt: never, timeoutAt: never, killAt: never, lookAt: never, tellAt: now}
	a := &p.attempt
	if l.LeaseNS != 0 {
		a.leaseAt = l.LeaseNS - leaseMargin
	}
	if err := p.furnish(); err != nil {
		p.decline(protocol.Faulted, err.Error())
		return
	}
	if a.began = proc.Now(); a.began >= a.leaseAt {
		p.decline(protocol.Expired, "")
		return
	}
	p.record.StartedNS = time.Now().UnixNano()
	if what, err := p.fork(); err != nil {
		a.companion.dismiss()
		p.failStart(what, err)
		return
	}
	a.live, p.record.PID = true, int64(a.pid)
	if l.TimeoutNS > 0 {
		a.timeoutAt = after(a.began, l.TimeoutNS)
	}
	if a.pidfd < 0 {
		a.lookAt = now
	}
	p.deadhand.arm(a.began, p.setup.DeadhandNS)
	if a.container.used {
		p.record.PID, a.tellAt = 0, never // until its init has started the task's process
	} else if now < p.briskUntil {
		// In a run of brief tasks, news of a start would only be overtaken by news of the end.
		p.briskUntil = a.began + brief
		a.tellAt = p.briskUntil
	}
}

// shedLaunch lets a large launch be collected. Its strings are all parts of one, so none may be kept.
func (p *peon) shedLaunch() {
	l := &p.launch
	if p.attempt.live && p.keepLaunch() != nil {
		return // a guest will need it
	}
	p.record.ImageDigest, l.Container = strings.Clone(p.record.ImageDigest), protocol.Container{}
	l.Attempt, p.record.Attempt = strings.Clone(l.Attempt), strings.Clone(p.record.Attempt)
	l.Command, l.Env, l.Dir, l.Companion, l.CompanionEnv = nil, nil, "", nil, nil
	for i := 0; i+1 < len(l.Files); i += 2 {
		l.Files[i], l.Files[i+1] = strings.Clone(l.Files[i]), ""
	}
}

// furnish makes all that the task needs from the node. The record comes first, so that an attempt
// with no record has no files either.
func (p *peon) furnish() error {
	l := &p.launch
	if err := p.journal.write(&p.record); err != nil {
		return err
	}
	if err := p.claimWorkdir(); err != nil {
		return err
	}
	memory := l.Memory
	if l.Container.Bundle != "" {
		p.attempt.spare = spareImpossible // it has a /dev/shm of its own
		if memory > 0 {
			memory = max(memory, leastContainerMemory)
		}
	}
	p.spareResultIfLow()
	for i := 0; i+1 < len(l.Files); i += 2 {
		if err := writeInput(p.layout.File(l.Attempt, l.Files[i]), l.Files[i+1], &p.setup); err != nil {
			return err
		}
	}
	for i, suffix := range [...]string{protocol.Stdout, protocol.Stderr} {
		if err := p.attempt.streams[i].open(suffix, &p.setup); err != nil {
			return err
		}
	}
	if err := p.openInput(); err != nil {
		return err
	}
	if l.Memory > 0 || p.cgroups.unified.made || (p.cgroups.cpu.made && p.cgroups.cpu.thread == 0) {
		p.heap.note(1024) // the paths of the cgroups' files
	}
	return p.cgroups.limit(l.MilliCPU, memory)
}

// fork starts the task's process. If it cannot, it names what the error is about.
func (p *peon) fork() (what string, err error) {
	l, a := &p.launch, &p.attempt
	if l.Dir != "" && l.Dir[0] != '/' {
		p.workdir.makeBelow(l.Dir, p.filesOwner())
	}
	in, out, errs := p.standardFiles()
	defer shut(&a.input.read)
	files := []uintptr{in, out, errs}
	if len(l.Companion) > 0 {
		end, err := p.forkCompanion(errs)
		if err != nil {
			return "its PMI server, " + l.Companion[0], nodeError{err}
		}
		defer unix.Close(end)
		files = append(files, uintptr(end))
	}
	if l.Container.Bundle != "" {
		if err := p.forkContainer(files); err != nil {
			return "its container", nodeError{err}
		}
		return "", nil
	}
	// Pdeathsig follows the forking thread. No goroutine of a peon exits while locked, so no thread ends.
	terminal := l.Input == protocol.TerminalInput
	sys := syscall.SysProcAttr{
		Setpgid: !terminal, Setsid: terminal, Setctty: terminal, Pdeathsig: unix.SIGKILL, PidFD: &a.pidfd, Credential: credential(&p.setup),
	}
	what = "join a cgroup"
	err = p.inCgroups(&sys, func() (err error) {
		a.pid, what, err = forkCommand(l, p.commandDir(), files, &sys, p.setup.UID)
		return err
	})
	return what, err
}

func (p *peon) commandDir() string {
	switch dir := p.launch.Dir; {
	case dir == "":
		return p.workdir.path
	case dir[0] != '/':
		return p.workdir.path + "/" + dir
	default:
		return dir
	}
}

// inCgroups has the child that fork starts with sys born in the task's cgroups.
func (p *peon) inCgroups(sys *syscall.SysProcAttr, fork func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, usualSlackNS, 0, 0, 0)
	if err := p.cgroups.stepIn(sys); err != nil {
		return nodeError{err}
	}
	defer p.cgroups.forked()
	return fork()
}

// forkCommand starts a launch's command, which runs as uid or, if that is negative, as this process does.
func forkCommand(l *protocol.Launch, dir string, files []uintptr, sys *syscall.SysProcAttr, uid int64) (pid int, what string, err error) {
	program, err := lookPath(l.Command[0], l.Env, dir)
	if is(err, unix.EACCES) {
		return 0, l.Command[0] + ": it is on the task's PATH, but not executable", err
	} else if err != nil {
		return 0, l.Command[0] + ": not on the task's PATH", err
	}
	if pid, err = syscall.ForkExec(program, l.Command, &syscall.ProcAttr{Dir: dir, Env: l.Env, Files: files, Sys: sys}); err == nil {
		return pid, "", nil
	}
	// The error does not say which of the child's steps failed.
	if dirErr := unix.Access(dir+"/.", unix.X_OK); dirErr != nil {
		return 0, "dir " + dir, dirErr
	}
	if cause := causeOf(program, dir, err, uid); cause != "" {
		return 0, program, errors.New(cause)
	}
	if l.Dir != "" && is(err, unix.EACCES) {
		return 0, program + " in " + dir, err
	}
	return 0, program, err
}

// nodeError is a failure to start for which the task cannot be to blame.
type nodeError struct{ error }

func (p *peon) failStart(what string, err error) {
	message := what + ": " + err.Error()
	_, ours := err.(nodeError) //nolint:errorlint // never wrapped
	if ours || is(err, unix.EAGAIN) || is(err, unix.ENOMEM) || is(err, unix.EMFILE) || is(err, unix.ENFILE) || is(err, unix.ENOSYS) {
		p.decline(protocol.Faulted, "cannot start a process: "+message)
		return
	}
	p.record.Reason, p.record.Message, p.record.StartedNS = protocol.ReasonStartFailed, clip(message), 0
	p.attempt.pidfd = -1
	p.finish(proc.Now())
}

// decline answers a launch that started nothing, and leaves no trace of it, for it may be launched again.
func (p *peon) decline(phase int64, message string) {
	p.closeStreams()
	p.closeInput()
	p.removeInputs()
	p.takeSpareResult()
	if p.launch.Staged != 0 && p.workdir.path == p.layout.Task(p.launch.Attempt) {
		_ = unix.Rename(p.workdir.path, p.layout.Staged(p.launch.Attempt)) // The master removes it.
	}
	p.workdir.discard()
	answer := protocol.Record{Phase: phase, Attempt: p.record.Attempt, Message: clip(message)}
	p.record = protocol.Record{}
	_ = p.journal.write(&p.record) // at worst a later master finds the attempt lost, which is safe
	p.control.send(&answer)
}

func credential(s *protocol.Setup) *syscall.Credential {
	if s.UID < 0 {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(s.UID), Gid: uint32(s.GID)}
	for _, group := range s.Groups {
		c.Groups = append(c.Groups, uint32(group))
	}
	return c
}

// lookPath finds a program as a shell in dir would, on the PATH in env.
func lookPath(name string, env []string, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var path string
	for _, variable := range env {
		if value, found := strings.CutPrefix(variable, "PATH="); found {
			path = value
		}
	}
	why := unix.ENOENT
	for entry := range strings.SplitSeq(path, ":") {
		if !strings.HasPrefix(entry, "/") {
			entry = dir + "/" + entry
		}
		var stat unix.Stat_t
		if program := entry + "/" + name; unix.Stat(program, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			if stat.Mode&0o111 != 0 {
				return program, nil
			}
			why = unix.EACCES
		}
	}
	return "", why
}

// clip keeps a message within what the record has room for. It keeps both ends: a cause comes last.
func clip(message string) string {
	const half = protocol.MaxMessageBytes/2 - 2
	if len(message) <= protocol.MaxMessageBytes {
		return message
	}
	return message[:half] + "..." + message[len(message)-half:]
}
