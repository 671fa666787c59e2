// Package provider is the contract between a branch's pool and whatever starts machines for it.
package provider

import "context"

// Provider starts and stops the machines of one pool. Each machine runs a node master that joins
// the branch with its tier.machine set to the machine's Name or ID.
//
// Any call may be repeated after a crash or a change of leader, and calls may overlap.
type Provider interface {
	// Start asks for one machine, and returns without waiting for it to boot. The pool picks the
	// name, which has only a-z, 0-9 and -, and is never used again. Starting a name that exists
	// starts nothing and returns that machine.
	Start(ctx context.Context, name string) (Machine, error)
	// Stop ends a machine. One that is already gone is no error.
	Stop(ctx context.Context, m Machine) error
	// List returns every machine of this pool that exists or is booting, and no other.
	List(ctx context.Context) ([]Machine, error)
}

// Machine is one machine of a pool.
type Machine struct {
	// Name is the one that was given to Start.
	Name string
	// ID is the provider's own name for it, if it has one.
	ID string
}
