package inside

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

// terminal is a real one, with tierctl in it.
type terminal struct {
	*rig
	cmd           *exec.Cmd
	master, slave *os.File
	before        unix.Termios

	mu    sync.Mutex
	shown []byte
}

func (r *rig) inTerminal(args ...string) *terminal {
	m := &terminal{rig: r, cmd: r.tierctl(args...)}
	var err error
	m.master, m.slave, err = pty.Open()
	r.check(err)
	r.t.Cleanup(func() { m.slave.Close(); m.master.Close() })
	m.resize(30, 100)
	m.before = m.modes()
	m.cmd.Stdin, m.cmd.Stdout, m.cmd.Stderr, m.cmd.Env = m.slave, m.slave, m.slave, append(m.cmd.Env, "TERM=vt100")
	m.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	r.check(m.cmd.Start())
	go func() { _, _ = io.Copy(m, m.master) }()
	harness.Eventually(r.t, "the terminal is raw", func() bool { return m.modes().Lflag&unix.ISIG == 0 })
	return m
}

func (m *terminal) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shown = append(m.shown, p...)
	return len(p), nil
}

func (m *terminal) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(m.slave.Fd()), unix.TCGETS)
	m.check(err)
	return *modes
}

func (m *terminal) resize(rows, cols uint16) {
	m.check(pty.Setsize(m.master, &pty.Winsize{Rows: rows, Cols: cols}))
}

// enter types keys, and waits for a text to be shown.
func (m *terminal) enter(keys, text string) {
	m.t.Helper()
	_, err := m.master.WriteString(keys)
	m.check(err)
	harness.Eventually(m.t, "the terminal shows "+text, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return strings.Contains(string(m.shown), text)
	})
}

func (m *terminal) exits(code int) {
	m.t.Helper()
	_ = m.cmd.Wait()
	if got := m.cmd.ProcessState.ExitCode(); got != code || m.modes() != m.before {
		m.t.Errorf("tierctl exited with %d, not %d, and left the modes %+v", got, code, m.modes())
	}
}

func TestAShellHasARealTerminal(t *testing.T) {
	r := newRig(t)
	for _, args := range [][]string{{"exec", "-it", r.sleeper("").ID, "--", "sh"}, {"run", "-it", "--", "sh"}} {
		m := r.inTerminal(args...)
		m.enter("echo $TERM $(stty size)\r", "vt100 30 100")
		m.resize(41, 132)
		m.enter("until [ \"$(stty size)\" != '30 100' ]; do sleep 0.02; done; stty size\r", "41 132")
		m.enter("sh -c 'echo $((6*7))nd; exec sleep 600'\r", "42nd")
		m.enter("\x03", "^C")
		m.enter("echo code$?\r", "code130")
		m.enter("exit 5\r", "")
		m.exits(5)
	}
}

func TestTheTerminalIsRestoredHoweverItEnds(t *testing.T) {
	r := newRig(t)
	id := r.sleeper("").ID
	for _, c := range []struct {
		args []string
		end  func(*terminal)
		code int
	}{
		{[]string{"exec", id}, func(m *terminal) { r.check(m.cmd.Process.Signal(syscall.SIGTERM)) }, 143},
		{[]string{"run", "--id", "shell"}, func(m *terminal) { r.check(m.cmd.Process.Signal(syscall.SIGHUP)) }, 129},
		{[]string{"exec", id}, func(*terminal) { r.node.Restart() }, 1},
	} {
		m := r.inTerminal(append(c.args, "-it", "--", "sh", "-c", "echo ready; exec cat")...)
		m.enter("", "ready")
		c.end(m)
		m.exits(c.code)
	}
	r.Await("shell", task.Fail)
	r.Await(id, task.Running)
}
