package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/daemon"
)

// member is one daemon of a tree: a process, or a part of this one.
type member struct {
	// level is coordinator, cluster, zone or node.
	level, url, dataDir string
	settings            []string
	// listener keeps the port from others until the daemon starts.
	listener net.Listener
	program  []string
	pid      int
	// stop returns once the daemon has gone.
	stop func()
}

// spawn starts the member as a process. If that ends unasked, fail is told why.
func (m *member) spawn(fail func(error)) error {
	logFile := m.dataDir + ".log"
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(m.program[0], m.program[1:]...)
	for _, setting := range m.settings {
		cmd.Args = append(cmd.Args, "--set", setting)
	}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "TASKTIER_") })
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	m.listener.Close()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w; 'make build' makes the daemons", err)
	}
	asked, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		err := cmd.Wait()
		select {
		case <-asked:
		default:
			said, _ := os.ReadFile(logFile)
			fail(fmt.Errorf("a %s has ended (%w): %s", m.level, err, said[max(len(said)-2000, 0):]))
		}
	}()
	m.pid, m.stop = cmd.Process.Pid, func() {
		close(asked)
		_ = cmd.Process.Kill() // It may have ended already.
		<-gone
		m.stop = nil
	}
	return nil
}

// embed runs the member in this process until ctx ends.
func (m *member) embed(ctx context.Context, fail func(error)) error {
	which := config.TierMaster
	if m.level == coordinatorLevel {
		which = config.Coordinator
	}
	settings, err := config.Load(which, config.Sources{Sets: m.settings})
	if err != nil {
		return err
	}
	ready, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		fail(daemon.Run(ctx, settings, daemon.Options{
			Log: slog.New(slog.DiscardHandler), Listener: m.listener, NewRunner: newForkless, Ready: func(*daemon.Daemon) { close(ready) },
		}))
	}()
	m.stop = func() { <-gone }
	select {
	case <-ready:
		return nil
	case <-gone:
		return context.Cause(ctx)
	}
}
