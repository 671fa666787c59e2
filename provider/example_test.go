package provider_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tasktier/tasktier/provider"
)

// rack lends out a fixed set of hosts. A real one would also power them on and off, and keep its
// loans somewhere that outlasts the branch.
type rack struct {
	mu   sync.Mutex
	idle []string
	lent []provider.Machine
}

func (r *rack) Start(_ context.Context, name string) (provider.Machine, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.lent, func(m provider.Machine) bool { return m.Name == name }); i >= 0 {
		return r.lent[i], nil
	}
	if len(r.idle) == 0 {
		return provider.Machine{}, errors.New("the rack has no idle host")
	}
	m := provider.Machine{Name: name, ID: r.idle[0]}
	r.idle, r.lent = r.idle[1:], append(r.lent, m)
	return m, nil
}

func (r *rack) Stop(_ context.Context, gone provider.Machine) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.lent, func(m provider.Machine) bool { return m.Name == gone.Name }); i >= 0 {
		r.idle = append(r.idle, r.lent[i].ID)
		r.lent = slices.Delete(r.lent, i, i+1)
	}
	return nil
}

func (r *rack) List(context.Context) ([]provider.Machine, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lent), nil
}

// A pool repeats its calls after a crash, so a repeat must change nothing.
func ExampleProvider() {
	ctx := context.Background()
	var p provider.Provider = &rack{idle: []string{"host-1", "host-2"}}

	fmt.Println(p.Start(ctx, "az-a-1"))
	fmt.Println(p.Start(ctx, "az-a-1"))
	fmt.Println(p.Stop(ctx, provider.Machine{Name: "az-a-1"}), p.Stop(ctx, provider.Machine{Name: "az-a-1"}))
	fmt.Println(p.List(ctx))
	// Output:
	// {az-a-1 host-1} <nil>
	// {az-a-1 host-1} <nil>
	// <nil> <nil>
	// [] <nil>
}
