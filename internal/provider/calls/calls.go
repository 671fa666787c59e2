// Package calls carries out a branch's calls to its provider, away from the loop and within bounds
// on their time and number, so that a provider that hangs holds up nothing but its own pool.
package calls

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/tier/branch"
)

// atOnce bounds the calls of each method, so that hung starts keep no machine from being stopped.
const atOnce = 32

// Config says whom to call, and whom to tell.
type Config struct {
	Provider provider.Provider
	// Timeout is how long one call may take, once its turn has come.
	Timeout time.Duration
	// Post runs a function in a turn of the branch; see loop.Loop.Post.
	Post func(func(*branch.Core))
}

// Caller makes the calls of one replica.
type Caller struct {
	config Config
	slots  map[branch.ProviderMethod]chan struct{}
	calls  sync.WaitGroup

	mu sync.Mutex
	// tenure ends when the core that asked for the calls is thrown away.
	tenure context.Context
	end    context.CancelFunc
}

// New returns a caller that is ready for Carry.
func New(config Config) *Caller {
	c := &Caller{config: config, slots: map[branch.ProviderMethod]chan struct{}{}}
	for _, method := range []branch.ProviderMethod{branch.ListMachines, branch.StartMachine, branch.StopMachine} {
		c.slots[method] = make(chan struct{}, atOnce)
	}
	c.tenure, c.end = context.WithCancel(context.Background())
	return c
}

// Carry begins a call, and does not wait for it.
func (c *Caller) Carry(call branch.ProviderCall) {
	c.mu.Lock()
	defer c.mu.Unlock()
	tenure := c.tenure
	c.calls.Go(func() {
		select {
		case c.slots[call.Method] <- struct{}{}:
			defer func() { <-c.slots[call.Method] }()
		case <-tenure.Done():
		}
		if tenure.Err() != nil {
			return
		}
		machines, err := c.invoke(tenure, call)
		if tenure.Err() == nil {
			c.config.Post(func(core *branch.Core) { core.ProviderReturned(call, machines, err) })
		}
	})
}

func (c *Caller) invoke(ctx context.Context, call branch.ProviderCall) (machines []provider.Machine, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	switch p := c.config.Provider; call.Method {
	case branch.StartMachine:
		machines = make([]provider.Machine, 1)
		machines[0], err = p.Start(ctx, call.Machine.Name)
	case branch.StopMachine:
		err = p.Stop(ctx, call.Machine)
	default:
		machines, err = p.List(ctx)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %v: %w", c.config.Timeout, err)
	}
	return machines, err
}

// Abandon cancels every call so far. The next leader makes again those that are still owed.
func (c *Caller) Abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end()
	c.tenure, c.end = context.WithCancel(context.Background())
}

// Close abandons the calls and waits for them to return. The loop must have stopped.
func (c *Caller) Close() {
	c.Abandon()
	c.calls.Wait()
}
