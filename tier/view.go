package tier

import (
	"time"

	"github.com/tasktier/tasktier/task"
)

// Kind is what a daemon is. Every kind but Coordinator and Branch is a leaf.
type Kind string

// The kinds that every build has.
const (
	Coordinator Kind = "coordinator"
	Branch      Kind = "branch"
	Node        Kind = "node"
)

// MaxDepth is how many levels a tree may have.
const MaxDepth = 16

// State is whether a tier takes work.
type State string

// The states of a tier.
const (
	Active      State = "active"
	Draining    State = "draining"
	Benched     State = "benched"
	Unreachable State = "unreachable"
)

// Capacity is what a tier has, and how much of it no attempt holds.
type Capacity struct {
	Total task.Resources `json:"total"`
	Free  task.Resources `json:"free"`
}

// Tree is the reply of GET /v1/tree. A coordinator's children are its tiers.
type Tree struct {
	Name    string `json:"name"`
	Kind    Kind   `json:"kind"`
	Level   string `json:"level,omitempty"`
	URL     string `json:"url,omitempty"`
	Version string `json:"version,omitempty"`
	State   State  `json:"state"`
	// Message says why the state is not active.
	Message string `json:"message,omitempty"`
	// Drain is "cordon" or "evict" if this tier itself was told to drain. One that drains only because
	// of a tier above it, or of its pool, has none, and resuming it changes nothing.
	Drain string `json:"drain,omitempty"`
	// Tier is the name that a coordinator's settings give to this child.
	Tier     string            `json:"tier,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Capacity Capacity          `json:"capacity"`
	// Nodes and Running count the leaves and the live attempts at or below this tier.
	Nodes   int `json:"nodes"`
	Running int `json:"running"`
	// Load is the measured load, in cores.
	Load     float64 `json:"load,omitempty"`
	Pool     *Pool   `json:"pool,omitempty"`
	Children []Tree  `json:"children"`
}

// Pool is the reply of GET /v1/pool. A branch with no provider lists its children's pools.
type Pool struct {
	// Path runs from the tier that was asked down to the branch that owns the pool.
	Path     string `json:"path"`
	Provider string `json:"provider,omitempty"`
	Min      int    `json:"min"`
	Max      int    `json:"max"`
	// Node is what a new node brings.
	Node     task.Resources `json:"node,omitzero"`
	Machines []Machine      `json:"machines"`
	// Demand is how many tasks wait for the pool to grow.
	Demand int `json:"demand"`
	// Error is the provider's last failure, until a call succeeds.
	Error    string `json:"error,omitempty"`
	Children []Pool `json:"children,omitempty"`
}

// MachineState is how far a pool's machine has come.
type MachineState string

// The states of a machine, in order.
const (
	MachineBooting  MachineState = "booting"
	MachineActive   MachineState = "active"
	MachineDraining MachineState = "draining"
	MachineStopping MachineState = "stopping"
)

// Machine is one machine that a pool started.
type Machine struct {
	Name string `json:"name"`
	// ID is the provider's name for it.
	ID    string       `json:"id,omitempty"`
	State MachineState `json:"state"`
	Since time.Time    `json:"since,omitzero"`
}

// Resize is the body of POST /v1/pool/grow and /v1/pool/shrink. A repeated ID is answered as before.
type Resize struct {
	ID    string `json:"id,omitempty"`
	Nodes int    `json:"nodes"`
}

// Grant answers a Resize. Reason says why fewer nodes were granted than were asked for.
type Grant struct {
	Granted int    `json:"granted"`
	Reason  string `json:"reason,omitempty"`
}

// Identity is the reply of GET /v1/status, about the replica that was asked.
type Identity struct {
	Name    string `json:"name"`
	Kind    Kind   `json:"kind"`
	Version string `json:"version"`
	Leader  bool   `json:"leader"`
	// User and Role are those of the token that asked.
	User string `json:"user,omitempty"`
	Role string `json:"role,omitempty"`
}

// Replica is one member of a coordinator's or branch's Raft group.
type Replica struct {
	ID     string `json:"id"`
	URL    string `json:"url"`
	Leader bool   `json:"leader"`
	Voter  bool   `json:"voter"`
}

// Table is the reply of POST /v1/sql. A cell is null, a number or a string.
type Table struct {
	Columns  []string `json:"columns"`
	Rows     [][]any  `json:"rows"`
	Warnings []string `json:"warnings"`
}
