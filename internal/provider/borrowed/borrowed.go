// Package borrowed is the pool provider that starts node masters inside a cluster manager, each as
// one unit. It works with every manager that a leaf can run attempts in.
package borrowed

import (
	"context"
	_ "embed"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/provider/nodespec"
	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

//go:embed node.sh
var nodeScript string

// Config says how node masters are run.
type Config struct {
	Spec nodespec.Spec
	// Program is tiermaster, as the manager's nodes find it.
	Program string
	// Scratch is where a node makes its data directory. If it is empty, that is in the unit's own.
	Scratch string
	Log     *slog.Logger
}

// Provider implements provider.Provider.
type Provider struct {
	config  Config
	manager managed.Manager

	mu sync.Mutex
	// busy has a channel for each machine that is being started or stopped, closed when that is over.
	busy map[string]chan struct{}
	// cleared has the ended units that were seen to, for as long as the manager lists them.
	cleared map[string]bool
	// stopped has those that were asked to end, until they have.
	stopped map[string]bool
}

// New returns a provider over a manager whose owner is c.Spec.Pool.
func New(c Config, manager managed.Manager) *Provider {
	return &Provider{config: c, manager: manager, busy: map[string]chan struct{}{}, stopped: map[string]bool{}}
}

// act gives f the unit of a machine, while no other call acts on that one.
func (p *Provider) act(ctx context.Context, name string, f func(managed.Unit) error) error {
	if err := task.CheckName("machine", name); err != nil {
		return err
	}
	done := make(chan struct{})
	for other := p.claim(name, done); other != nil; other = p.claim(name, done) {
		select {
		case <-other:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.busy, name)
		close(done)
	}()
	units, err := p.manager.List(ctx)
	if err != nil {
		return err
	}
	u := managed.ByName(units)[name]
	u.Name = name
	return f(u)
}

// claim returns the channel of whoever has the machine already.
func (p *Provider) claim(name string, done chan struct{}) (other chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if other = p.busy[name]; other == nil {
		p.busy[name] = done
	}
	return other
}

// Start implements provider.Provider.
func (p *Provider) Start(ctx context.Context, name string) (provider.Machine, error) {
	machine := provider.Machine{Name: name}
	err := p.act(ctx, name, func(u managed.Unit) error {
		if machine.ID = u.ID; u.State != managed.Absent {
			return nil
		}
		return p.manager.Create(ctx, p.work(name))
	})
	return machine, err
}

func (p *Provider) work(name string) managed.Work {
	spec := p.config.Spec
	needs := spec.Capacity
	if needs.MilliCPU == 0 {
		needs.MilliCPU = 1000
	}
	// A pod's host name means nothing outside it, so there the node listens on the pod's address.
	anyAddress := ""
	if slices.Contains(spec.Settings(name), nodespec.Setting{Key: "http.address", Value: ":0"}) {
		anyAddress = "yes"
	}
	command := []string{"/bin/sh", "-c", nodeScript, "node", p.config.Scratch, anyAddress, p.config.Program}
	return managed.Work{
		Launch:     leaf.Launch{Attempt: name, Command: append(command, spec.Args(name)...), Resources: needs, KillGrace: 10 * time.Second},
		Secrets:    map[string]string{nodespec.TokenVariable: spec.Token()},
		Properties: spec.Properties(name),
	}
}

// Stop implements provider.Provider.
func (p *Provider) Stop(ctx context.Context, m provider.Machine) error {
	p.mu.Lock()
	p.stopped[m.Name] = true
	p.mu.Unlock()
	return p.act(ctx, m.Name, func(u managed.Unit) error { return p.release(ctx, u) })
}

func (p *Provider) release(ctx context.Context, u managed.Unit) error {
	err := p.manager.Release(ctx, u)
	if remover, is := p.manager.(managed.Remover); is && err == nil {
		err = remover.Remove(u.Name)
	}
	return err
}

// List also clears away the units that have ended.
func (p *Provider) List(ctx context.Context) ([]provider.Machine, error) {
	units, err := p.manager.List(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	before, stopped := p.cleared, maps.Clone(p.stopped)
	p.mu.Unlock()
	var machines []provider.Machine
	cleared := map[string]bool{}
	named := managed.ByName(units)
	for name, u := range named {
		switch {
		case u.State.Live():
			machines = append(machines, provider.Machine{Name: name, ID: u.ID})
		case before[name]:
			cleared[name] = true
		default:
			if !stopped[name] {
				p.explain(ctx, u)
			}
			cleared[name] = p.release(ctx, u) == nil
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleared = cleared
	maps.DeleteFunc(p.stopped, func(name string, _ bool) bool { return stopped[name] && !named[name].State.Live() })
	return machines, nil
}

// explain logs why a node master ended unasked, since its output is about to go.
func (p *Provider) explain(ctx context.Context, u managed.Unit) {
	if u.State != managed.Ended || u.Ending.Imposed {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var said []byte
	for _, stream := range []string{"stdout", "stderr"} {
		if from, err := p.manager.Open(ctx, u, stream, false); err == nil {
			text, _ := io.ReadAll(io.LimitReader(from, 1<<20))
			said = append(said, text...)
			_ = from.Close()
		}
	}
	p.config.Log.Warn("a node of the pool ended by itself", "machine", u.Name, "said", managed.Clip(string(said[max(len(said)-500, 0):])))
}
