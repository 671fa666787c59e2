package tier

import "github.com/tasktier/tasktier/task"

// Summary is what a parent knows of a child's subtree. Its size does not grow with the subtree.
// It is rough on purpose: it may promise room that a leaf then refuses, but never hides any.
type Summary struct {
	Profile *Profile
	Room    Room
}

// Profile is the part of a summary that seldom changes. One that has been sent is never modified.
type Profile struct {
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
	// Nodes counts the leaves, and Active those that take work.
	Nodes  int            `json:"nodes"`
	Active int            `json:"active"`
	Total  task.Resources `json:"total"`
	// Shapes has a few shapes, of which one covers any whole node.
	Shapes []task.Resources `json:"shapes,omitempty"`
	// Labels counts the nodes that have each "name=value". If MoreLabels, some are left out.
	Labels     map[string]int `json:"labels,omitempty"`
	MoreLabels bool           `json:"more_labels,omitempty"`
	// Capabilities counts the nodes that have each, and are reached through tiers that all do.
	// TooOld names, for a capability, one tier at or below the child that does not know of it.
	Capabilities map[Capability]int    `json:"capabilities,omitempty"`
	TooOld       map[Capability]string `json:"too_old,omitempty"`
	// Levels names the levels at and below the child.
	Levels []string `json:"levels,omitempty"`
	// Names is a Bloom filter of the names and URLs of a branch's nodes.
	Names []byte `json:"names,omitempty"`
	// Growth has the kinds of node that pools at or below the child can add.
	Growth []Growth `json:"growth,omitempty"`
	// Retired echoes Standing.Retire, once the node is empty and takes no more work.
	Retired uint64 `json:"retired,omitempty"`
}

// Growth is one kind of node that a pool can add.
type Growth struct {
	Node   task.Resources    `json:"node"`
	Labels map[string]string `json:"labels,omitempty"`
	// Capabilities is what such a node is expected to have.
	Capabilities []Capability `json:"capabilities,omitempty"`
	// Nodes is how many are booting or may yet be started.
	Nodes int `json:"nodes"`
	// Booting is how many of Nodes have been started.
	Booting int `json:"booting,omitempty"`
}

// Room is the part of a summary that changes as attempts come and go.
type Room struct {
	// Free is the room on nodes that take work.
	Free task.Resources `json:"free"`
	// Shapes has a few shapes, of which one covers any node's free room. None means Free itself.
	Shapes []task.Resources `json:"shapes,omitempty"`
	// Backlog is how much more may wait on nodes whose tasks are short.
	Backlog task.Resources `json:"backlog,omitzero"`
	// Held is free room that waiting attempts hold against all but higher priorities.
	Held []Band `json:"held,omitempty"`
	// Preemptible is the room that preemption could make.
	Preemptible []Band `json:"preemptible,omitempty"`
	// Ganged is the part of that which ranks of gangs have, and a preemptor would rather leave.
	Ganged   task.Resources `json:"ganged,omitzero"`
	Backfill *Backfill      `json:"backfill,omitempty"`
	// Used is what live attempts hold. Attempts counts them, and Unstarted those that wait or prepare.
	Used      task.Resources `json:"used,omitzero"`
	Attempts  int            `json:"attempts,omitempty"`
	Unstarted int            `json:"unstarted,omitempty"`
	MilliLoad int64          `json:"milli_load,omitempty"`
	// Turnover changes whenever room is freed or added.
	Turnover uint64 `json:"turnover,omitempty"`
	// Yield, if set, asks a coordinator to offer nothing of this priority or lower for the moment,
	// because another has a better claim to the room.
	Yield *int `json:"yield,omitempty"`
}

// Band is the room, beyond what is free, that a priority above Priority could have. A list of
// bands rises in priority, and each includes those before it.
type Band struct {
	Priority int            `json:"priority"`
	Total    task.Resources `json:"total"`
	// Largest covers what any one node would then have, its free room included.
	Largest task.Resources `json:"largest"`
}
