// Package process is the pool provider whose machines are node masters on this host.
//
// It keeps no list of its own. A node is known by its user and its exact arguments, so a restarted
// branch, or any replica on this host, finds the same ones, and a reused pid is never taken for one.
package process

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/sweep"
	"github.com/tasktier/tasktier/internal/provider/nodespec"
	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/task"
)

const (
	// firstMoments is how long Start watches for a node that refuses its settings.
	firstMoments = 300 * time.Millisecond
	// stopGrace is how long a node master has between SIGTERM and SIGKILL.
	stopGrace = 5 * time.Second
	// A machine's directory holds these.
	dataName, logName = "data", "log"
)

// Config says how node masters are run.
type Config struct {
	Spec nodespec.Spec
	// Program is tiermaster. Dir is an absolute path, below which each machine gets a directory.
	Program, Dir string
	Log          *slog.Logger
}

// Provider implements provider.Provider. A machine's ID is its directory.
type Provider struct {
	config Config
	// starting makes looking for a node and starting it one step.
	starting sync.Mutex
}

// New returns a provider. It starts nothing.
func New(config Config) *Provider { return &Provider{config: config} }

// Start implements provider.Provider.
func (p *Provider) Start(ctx context.Context, name string) (provider.Machine, error) {
	if err := task.CheckName("a machine's name", name); err != nil {
		return provider.Machine{}, err
	}
	m, ended, err := p.startOnce(name)
	if err != nil || ended == nil {
		return m, err
	}
	select {
	case how := <-ended:
		return m, fmt.Errorf("the node master ended at once (%s): %s", how, lastWords(m.ID))
	case <-time.After(firstMoments):
	case <-ctx.Done():
	}
	return m, nil
}

// startOnce returns a nil channel if the node was running already.
func (p *Provider) startOnce(name string) (provider.Machine, <-chan *os.ProcessState, error) {
	p.starting.Lock()
	defer p.starting.Unlock()
	if running := p.named(name); len(running) > 0 {
		return running[0].Machine, nil, nil
	}
	m, spec := provider.Machine{Name: name, ID: p.dirOf(name)}, p.config.Spec
	// Others may pass through, since tasks may run as another user. The files here are private.
	if err := os.MkdirAll(m.ID, 0o711); err != nil {
		return m, nil, fmt.Errorf("pool.process.dir: %w", err)
	}
	log, err := os.OpenFile(filepath.Join(m.ID, logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return m, nil, fmt.Errorf("pool.process.dir: %w", err)
	}
	defer log.Close()

	cmd := exec.Command(p.config.Program, append(spec.Args(name), "--set", dataSetting+filepath.Join(m.ID, dataName))...)
	cmd.Stdout, cmd.Stderr = log, log
	// A session of its own keeps it from the signals that a terminal sends to the branch.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "TASKTIER_") || strings.HasPrefix(pair, "NOTIFY_SOCKET=")
	}), nodespec.TokenVariable+"="+spec.Token())
	if err := cmd.Start(); err != nil {
		return m, nil, fmt.Errorf("pool.process.program: %w", err)
	}
	ended := make(chan *os.ProcessState, 1)
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended.
		ended <- cmd.ProcessState
	}()
	awaitArguments(cmd.Process.Pid)
	return m, ended, nil
}

func (p *Provider) dirOf(name string) string {
	return filepath.Join(p.config.Dir, p.config.Spec.Pool, name)
}

// owns reports whether a directory is one that this pool makes for a machine, on any replica.
func (p *Provider) owns(m provider.Machine) bool {
	return filepath.IsAbs(m.ID) && m.ID == filepath.Clean(m.ID) && strings.HasSuffix(m.ID, "/"+p.config.Spec.Pool+"/"+m.Name)
}

// Stop implements provider.Provider. Any peons that are left end their tasks, and exit, when they
// see that their directory has gone.
func (p *Provider) Stop(ctx context.Context, m provider.Machine) error {
	if err := task.CheckName("a machine's name", m.Name); err != nil {
		return err
	}
	dirs := []string{p.dirOf(m.Name)}
	if p.owns(m) {
		dirs = append(dirs, m.ID)
	}
	running := p.named(m.Name)
	if said := lastWords(dirs[len(dirs)-1]); len(running) == 0 && said != "" {
		p.config.Log.Warn("a node of the pool ended by itself", "machine", m.Name, "said", said)
	}
	for _, n := range running {
		if err := n.end(ctx); err != nil {
			return err
		}
		dirs = append(dirs, n.ID)
	}
	var faults []error
	for _, dir := range dirs {
		faults = append(faults, sweep.Dir(dir))
	}
	return errors.Join(faults...)
}

// List implements provider.Provider.
func (p *Provider) List(context.Context) ([]provider.Machine, error) {
	var machines []provider.Machine
	for _, n := range p.nodes() {
		if !slices.Contains(machines, n.Machine) {
			machines = append(machines, n.Machine)
		}
	}
	return machines, nil
}

// lastWords returns the end of a machine's log, on one line.
func lastWords(dir string) string {
	log, err := os.Open(filepath.Join(dir, logName))
	if err != nil {
		return ""
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return ""
	}
	tail := make([]byte, min(info.Size(), 500))
	n, _ := log.ReadAt(tail, info.Size()-int64(len(tail))) // Whatever was read is worth showing.
	return strings.Join(strings.Fields(strings.ToValidUTF8(string(tail[:n]), "")), " ")
}
