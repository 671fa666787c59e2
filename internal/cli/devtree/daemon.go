package devtree

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/client"
)

// startTimeout is far more than a start takes, even on a machine that is very busy.
const startTimeout = time.Minute

// Daemon is one coordinator or tier master of a tree.
type Daemon struct {
	Name, URL string
	// Program and Config start it, and Log takes what it prints.
	Program, Config, Log, DataDir string

	token string
	cmd   *exec.Cmd
	// gone is closed once cmd has been waited for.
	gone chan struct{}
}

// portSource hands out ports below the range that the kernel gives to connections, so that a daemon
// that is restarted finds its port still free.
type portSource struct{ next int }

func newPortSource(first int) portSource {
	if first == 0 {
		first = 10_000 + rand.N(9_000)
	}
	return portSource{next: first}
}

// take returns a port that was free a moment ago, or one on which a daemon will say what is wrong.
func (p *portSource) take() int {
	for ; ; p.next++ {
		listener, err := net.Listen("tcp", loopback(p.next))
		if err == nil {
			listener.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			p.next++
			return p.next - 1
		}
	}
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func findProgram(bin, name string) (string, error) {
	if bin != "" {
		return filepath.Abs(filepath.Join(bin, name))
	}
	if self, err := os.Executable(); err == nil {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return beside, nil
		}
	}
	program, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is neither beside this program nor on PATH; 'make build' puts all four programs in bin/", name)
	}
	return program, nil
}

// add starts a daemon on port, or with 0 on the next that is free. It moves on if another process
// takes the port first.
func (t *Tree) add(ctx context.Context, name string, r role, port int, settings ...string) (*Daemon, error) {
	programName := "tiermaster"
	if r == coordinatorRole {
		programName = "coordinator"
	}
	program, err := findProgram(t.options.Bin, programName)
	if err != nil {
		return nil, err
	}
	base := filepath.Join(t.Dir, name)
	d := &Daemon{Name: name, Program: program, Config: base + ".properties", Log: base + ".log", DataDir: base, token: t.Token}
	t.daemons = append(t.daemons, d)
	for tries := 1; ; tries++ {
		if port == 0 || tries > 1 {
			port = t.ports.take()
		}
		d.URL = "http://" + loopback(port)
		if err := errors.Join(os.RemoveAll(d.DataDir), os.RemoveAll(d.Log), t.writeSettings(d, r, loopback(port), settings)); err != nil {
			return nil, err
		}
		if err := d.Start(ctx); err == nil || tries == 20 || !strings.Contains(err.Error(), syscall.EADDRINUSE.Error()) {
			return d, err
		}
	}
}

// Start starts a daemon that is not running, and returns once it answers.
func (d *Daemon) Start(ctx context.Context) error {
	log, err := os.OpenFile(d.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, gone := exec.Command(d.Program, "--config", d.Config), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, detached()
	// The user's own settings, meant for other daemons, would override the file.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "TASKTIER_") || strings.HasPrefix(pair, "NOTIFY_SOCKET=")
	})
	if err := cmd.Start(); err != nil {
		return err
	}
	d.cmd, d.gone = cmd, gone
	go func() {
		_ = cmd.Wait() // Exited reports how it ended
		close(gone)
	}()
	return d.awaitAnswer(ctx)
}

func (d *Daemon) awaitAnswer(ctx context.Context) error {
	c, err := client.New(client.Config{URLs: []string{d.URL}, Token: d.token, Patience: 1})
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(startTimeout); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		try, cancel := context.WithTimeout(ctx, time.Second)
		identity, err := c.Identity(try)
		cancel()
		switch {
		case err == nil && identity.Leader:
			return nil
		case d.Exited() != nil:
			return d.Exited()
		case time.Now().After(deadline):
			return fmt.Errorf("%s is not ready after %s%s", d.Name, startTimeout, d.lastWords())
		}
	}
	return context.Cause(ctx)
}

// PID is that of the daemon's latest start.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Kill ends the daemon with SIGKILL, and waits for that. Its tasks run on.
func (d *Daemon) Kill() {
	if d.cmd != nil {
		_ = d.cmd.Process.Kill() // it may have ended already
		<-d.gone
	}
}

// Exited returns nil while the daemon runs, and then an error. That has the end of its log, unless
// a signal ended it, of which the log knows nothing.
func (d *Daemon) Exited() error {
	select {
	case <-d.gone:
		if !d.cmd.ProcessState.Exited() {
			return fmt.Errorf("%s has ended (%s)", d.Name, d.cmd.ProcessState)
		}
		return fmt.Errorf("%s has ended (%s)%s", d.Name, d.cmd.ProcessState, d.lastWords())
	default:
		return nil
	}
}

// lastWords is ready to end a message.
func (d *Daemon) lastWords() string {
	data, _ := os.ReadFile(d.Log)
	if len(data) == 0 {
		return ""
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return "; its log ends:\n  " + strings.Join(lines[max(len(lines)-5, 0):], "\n  ")
}
