// Package borrowed is the pool provider that starts node masters inside a cluster manager, each as
// one unit. It works with every manager that a leaf can run attempts in.
package borrowed

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tasktier/tasktier/internal/provider/nodespec"
	"github.com/tasktier/tasktier/internal/runner/managed"
	"github.com/tasktier/tasktier/provider"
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
	// mu makes each call's listing and what it then does one step.
	mu sync.Mutex
	// cleared has the ended units that were seen to, for as long as the manager lists them.
	cleared map[string]bool
}

// New returns a provider over a manager whose owner is c.Spec.Pool.
func New(c Config, manager managed.Manager) *Provider { return &Provider{config: c, manager: manager} }

// Start implements provider.Provider.
func (p *Provider) Start(ctx context.Context, name string) (provider.Machine, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	u, err := p.find(ctx, name)
	if err == nil && u.State == managed.Absent {
		err = p.manager.Create(ctx, p.work(name))
	}
	return provider.Machine{Name: name, ID: u.ID}, err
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

func (p *Provider) find(ctx context.Context, name string) (managed.Unit, error) {
	units, err := p.manager.List(ctx)
	u := managed.ByName(units)[name]
	u.Name = name
	return u, err
}

// Stop implements provider.Provider.
func (p *Provider) Stop(ctx context.Context, m provider.Machine) error {
	if m.Name == "" {
		return errors.New("a machine to stop needs its name")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	u, err := p.find(ctx, m.Name)
	if err == nil {
		err = p.release(ctx, u)
	}
	return err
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
	p.mu.Lock()
	defer p.mu.Unlock()
	units, err := p.manager.List(ctx)
	if err != nil {
		return nil, err
	}
	var machines []provider.Machine
	cleared := map[string]bool{}
	for name, u := range managed.ByName(units) {
		switch {
		case u.State.Live():
			machines = append(machines, provider.Machine{Name: name, ID: u.ID})
		case p.cleared[name]:
			cleared[name] = true
		default:
			p.explain(ctx, u)
			cleared[name] = p.release(ctx, u) == nil
		}
	}
	p.cleared = cleared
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
	p.config.Log.Warn("a node of the pool ended by itself", "machine", u.Name, "how", u.Ending.Message, "said", managed.Clip(string(said[max(len(said)-500, 0):])))
}
