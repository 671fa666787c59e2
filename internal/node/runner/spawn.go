package runner

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/deadhand"
	peonprogram "github.com/tasktier/tasktier/internal/node/peon"
	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/roster"
)

// leastMark is far above any limit on file locks that somebody would set in earnest.
const leastMark = 1 << 61

// spawn returns a new peon that has greeted, or leaves nothing behind.
func (r *Runner) spawn() (*peon, error) {
	mark := leastMark + rand.Int64N(leastMark)
	p := &peon{name: strconv.FormatInt(mark, 16)}
	err := r.startPeon(p)
	if err == nil {
		err = r.introduce(p, mark)
	}
	if err == nil {
		return p, nil
	}
	p.hangUp()
	if p.child != nil {
		_ = p.child.Kill()
		if state, _ := p.child.Wait(); state.Exited() {
			err = fmt.Errorf("%s ended with %s%s", r.config.Peon, state, r.lastWords(p))
		}
	}
	_ = os.RemoveAll(r.layout.Peon(p.name))
	return nil, err
}

// startPeon makes the peon's sockets itself, so that they answer from the moment that it exists.
func (r *Runner) startPeon(p *peon) error {
	if err := r.makeDirs(); err != nil {
		return err
	}
	if err := os.Mkdir(r.layout.Peon(p.name), 0o700); err != nil {
		return err
	}
	record := make([]byte, protocol.RecordBytes)
	protocol.AppendRecord(record[:0], &protocol.Record{})
	if err := os.WriteFile(r.layout.Record(p.name), record, 0o600); err != nil {
		return err
	}
	var files [protocol.DeadhandFD + 1]*os.File
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	var err error
	for fd := range 2 {
		if files[fd], err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
			return err
		}
	}
	if files[2], err = os.OpenFile(r.stderrOf(p), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	if files[protocol.ControlFD], err = r.listenControl(p); err != nil {
		return err
	}
	if files[protocol.DeadhandFD], p.entry.DeadhandURL, err = r.listenDeadhand(); err != nil {
		return err
	}
	p.child, err = r.exec(p, files[:])
	return err
}

// exec starts the peon with lax timers, which it inherits from this thread. Whenever a Go program
// wakes, its monitor thread naps for 20 µs some fifty times, and that would double a peon's cost. The
// peon's own deadlines are on a timerfd, which has no slack.
func (r *Runner) exec(p *peon, files []*os.File) (*os.Process, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(10*time.Millisecond), 0, 0, 0)
	defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) }()
	return os.StartProcess(r.config.Peon, []string{"peon", string(r.layout), p.name},
		&os.ProcAttr{Dir: "/", Env: peonprogram.Env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
}

func (r *Runner) introduce(p *peon, mark int64) error {
	if err := proc.Mark(p.child.Pid, mark); err != nil {
		r.pool.unmarked.Do(func() {
			r.log.Warn("cannot mark peons: without cgroups, a task's children may outlive a peon that is killed; lift the hard limit on file locks", "error", err)
		})
	}
	process, found := proc.Find(p.child.Pid)
	if !found {
		return fmt.Errorf("process %d is not in /proc, which a node needs", p.child.Pid)
	}
	p.entry.Boot, p.entry.Process = r.boot, process.ID
	p.entry.DeadhandTimeout, p.entry.Cgroups = r.config.DeadhandTimeout, r.setup.Cgroups
	if err := roster.Write(r.layout, p.name, p.entry); err != nil {
		return err
	}
	conn, err := r.dial(p)
	if err != nil {
		return err
	}
	p.connect(conn)
	_ = conn.SetReadDeadline(time.Now().Add(r.config.greetPatience))
	defer context.AfterFunc(r.ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	if _, err := p.receive(); err != nil {
		return fmt.Errorf("%s did not greet: %w", r.config.Peon, err)
	}
	p.greeted = true
	p.send(&r.setup)
	return conn.SetReadDeadline(time.Time{})
}

func (r *Runner) stderrOf(p *peon) string { return r.layout.Peon(p.name) + "/stderr" }

// lastWords is the first line of what a peon wrote as it failed, ready to end a message.
func (r *Runner) lastWords(p *peon) string {
	text, _ := os.ReadFile(r.stderrOf(p))
	if line, _, _ := bytes.Cut(text, []byte("\n")); len(line) > 0 {
		return fmt.Sprintf(" (%.300s)", line)
	}
	return ""
}

// atSocket calls f with an address of a peon's control socket. The address goes through a descriptor
// of the directory, because it may have at most 107 bytes and data.dir may be long.
func (r *Runner) atSocket(p *peon, f func(*net.UnixAddr) error) error {
	dir, err := os.Open(r.layout.Peon(p.name))
	if err != nil {
		return err
	}
	defer dir.Close()
	return f(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/control", dir.Fd())})
}

func (r *Runner) dial(p *peon) (conn *net.UnixConn, err error) {
	err = r.atSocket(p, func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}

func (r *Runner) listenControl(p *peon) (file *os.File, err error) {
	err = r.atSocket(p, func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		file, err = listener.File()
		return err
	})
	return file, err
}

func (r *Runner) listenDeadhand() (file *os.File, url string, err error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(r.config.DeadhandHost, "0"))
	if err != nil {
		return nil, "", fmt.Errorf("deadhand.host: %w", err)
	}
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = r.config.Host
	}
	file, err = listener.(*net.TCPListener).File()
	return file, "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port)) + deadhand.Path, err
}

func (r *Runner) checkDeadhandHost() error {
	file, _, err := r.listenDeadhand()
	if err != nil {
		return err
	}
	return file.Close()
}
