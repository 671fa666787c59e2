package tier

import "github.com/tasktier/tasktier/task"

// Protocol is the version of Message. It rises only for a change that an older release would
// misread; a new field that may be ignored needs none.
const Protocol = 1

// Peer is the other end of a link.
type Peer struct {
	// ID is stored in the peer's data directory, and shared by its replicas.
	ID      string `json:"id"`
	Name    string `json:"name"`
	Kind    Kind   `json:"kind"`
	Level   string `json:"level,omitempty"`
	Version string `json:"version,omitempty"`
	// URLs lists the peer's replicas, its leader first.
	URLs []string `json:"urls,omitempty"`
	// Machine is the peer's name in its parent's pool, if the pool started it.
	Machine string `json:"machine,omitempty"`
	// Capabilities is what the peer's release knows of. Its Profile says what its nodes can do.
	Capabilities []Capability `json:"capabilities,omitempty"`

	// Above is whether the peer is a parent or a coordinator of this end.
	Above bool `json:"-"`
	// Tier is the name that a coordinator's settings give to the peer.
	Tier string `json:"-"`
	// Caller is the user whose token opened the link.
	Caller Caller `json:"-"`
}

// Number orders the messages of one sender. A rebuilt core has a higher Term.
type Number struct {
	Term uint64 `json:"term"`
	Seq  uint64 `json:"seq"`
}

// Stamp is a Number, and how many commits its sender had made.
type Stamp struct {
	Number
	Revision uint64 `json:"revision"`
}

// Message is all that one end of a link has for the other in one turn. The receiver drops a
// message that is not newer than every other that it has had from that sender.
type Message struct {
	Stamp Stamp `json:"stamp"`
	// Seen is the newest stamp that the sender has had from the receiver, by which a store that
	// was put back from an old copy finds itself out.
	Seen Stamp `json:"seen,omitzero"`
	// Ack is the last message with Orders or Reports that the sender took and has committed.
	Ack Number `json:"ack,omitzero"`

	// Orders go down and Reports go up. Each end has at most one such message unacknowledged, and
	// sends its content again, renumbered, until it is.
	Orders  *Orders  `json:"orders,omitempty"`
	Reports *Reports `json:"reports,omitempty"`

	// Room is in every message that goes up. It reflects every order up to Ack.
	Room *Room `json:"room,omitempty"`
	// Lease goes down, and counts from when the child sent the message that Ack names.
	Lease task.Duration `json:"lease,omitempty"`
}

// Orders is what a parent wants of a child.
type Orders struct {
	// Works has the Work of each offer, once.
	Works   []*Work  `json:"works,omitempty"`
	Offers  []Offer  `json:"offers,omitempty"`
	Cancels []Cancel `json:"cancels,omitempty"`
	GangOrders
	Standing
}

// Standing is the orders that are levels: each message replaces the last.
type Standing struct {
	// Beat is how often a child must send Reports when it has nothing to say.
	Beat   task.Duration `json:"beat,omitempty"`
	Drain  Drain         `json:"drain,omitempty"`
	Demand []Demand      `json:"demand,omitempty"`
	// Above counts the tier masters above the child. In a cycle it climbs until it reaches MaxDepth.
	Above int `json:"above,omitempty"`
	// Retire, unless zero, asks a node to take no more work from any owner, if it is empty. The
	// node echoes it as Profile.Retired once that is committed.
	Retire uint64 `json:"retire,omitempty"`
}

// Drain is how far a tier is to be emptied.
type Drain int

// The degrees of Drain.
const (
	NoDrain Drain = iota
	// Cordon stops placement, and has services move.
	Cordon
	// Evict also preempts every other task.
	Evict
)

// Demand is tasks of one shape that wait for room.
type Demand struct {
	Needs    task.Resources    `json:"needs"`
	Require  map[string]string `json:"require,omitempty"`
	Count    int               `json:"count"`
	Priority int               `json:"priority,omitempty"`
	// MaxPerNode, unless zero, is how many of them one node can take.
	MaxPerNode int `json:"max_per_node,omitempty"`
	// Grow asks for new nodes.
	Grow bool `json:"grow,omitempty"`
	// Ready means that they would be offered at once if the room were shown.
	Ready bool `json:"ready,omitempty"`
}

// Work is what the attempts of one task, stage or service have in common. It never changes.
type Work struct {
	// Key is unique among the sender's works.
	Key  string     `json:"key"`
	Spec *task.Spec `json:"spec"`
	// Owner is the coordinator or direct caller, and User who submitted the task there.
	Owner string `json:"owner"`
	User  string `json:"user,omitempty"`
	// Path names the tiers that the work has come through.
	Path        string `json:"path,omitempty"`
	Route       string `json:"route,omitempty"`
	Priority    int    `json:"priority,omitempty"`
	Preemptible bool   `json:"preemptible,omitempty"`
	Job         string `json:"job,omitempty"`
	Stage       string `json:"stage,omitempty"`
	Service     string `json:"service,omitempty"`
	// Count is TASK_COUNT, if it is known.
	Count  int          `json:"count,omitempty"`
	Health *task.Health `json:"health,omitempty"`
	// Upstream is the content of TASK_UPSTREAM.
	Upstream *string `json:"upstream,omitempty"`
	// Inherited has the labels of the tiers in Path.
	Inherited map[string]string `json:"inherited,omitempty"`
	// KeptApart is whether a level above has enforced the group's limit.
	KeptApart bool `json:"kept_apart,omitempty"`
	// Requires is what every tier on its way must be capable of.
	Requires []Capability `json:"requires,omitempty"`
	// Round is set if its attempts are the ranks of a gang.
	Round *Round `json:"round,omitempty"`
	// Filing is empty unless the work comes from a coordinator that has a file store.
	Filing Filing `json:"filing,omitzero"`
}

// Mode is how an offer may come by its room.
type Mode int

// The modes.
const (
	// Now needs free room.
	Now Mode = iota
	// Backlog may wait a moment on a node whose tasks are short.
	Backlog
	// Reserve waits while a node empties.
	Reserve
	// Preempt may evict lower priorities.
	Preempt
)

// Offer asks a child to run an attempt. Offering an attempt that the child knows changes nothing.
type Offer struct {
	// ID is the attempt's: opaque, globally unique and used once.
	ID   string `json:"id"`
	Work string `json:"work"`
	// Task, Number and Index are TASK_ID, TASK_ATTEMPT and TASK_INDEX.
	Task      string          `json:"task"`
	Number    int             `json:"number"`
	Index     int             `json:"index,omitempty"`
	Partition *task.Partition `json:"partition,omitempty"`
	// Memory, if it is more, replaces that of the spec.
	Memory    int64  `json:"memory,omitempty"`
	LockToken uint64 `json:"lock_token,omitempty"`
	Mode      Mode   `json:"mode,omitempty"`
	// Hold is how long a Reserve offer may keep a node waiting.
	Hold task.Duration `json:"hold,omitempty"`
	// Spare attempts are the first to be preempted.
	Spare bool `json:"spare,omitempty"`
	// Prefer and Avoid are paths of nodes, and soft. Shun is one on which it must not run.
	Prefer string `json:"prefer,omitempty"`
	Avoid  string `json:"avoid,omitempty"`
	Shun   string `json:"shun,omitempty"`
	// Seat is the path of the one node that may take it, which a survey has found to have room.
	Seat string `json:"seat,omitempty"`
}

// Needs returns what the attempt takes, given its work.
func (o *Offer) Needs(w *Work) task.Resources {
	needs := w.Spec.Needs()
	needs.Memory = max(needs.Memory, o.Memory)
	return needs
}

// Cancel ends an attempt with a reason. With IfWaiting it hands back one that has not been
// launched, as a refusal, and leaves any other alone.
type Cancel struct {
	ID        string      `json:"id"`
	Reason    task.Reason `json:"reason,omitempty"`
	Message   string      `json:"message,omitempty"`
	IfWaiting bool        `json:"if_waiting,omitempty"`
}

// Reports is what a child has to tell a parent.
type Reports struct {
	Attempts []Report  `json:"attempts,omitempty"`
	Answers  []*Answer `json:"answers,omitempty"`
	// Profile is sent until it is acknowledged, and again when it changes.
	Profile *Profile `json:"profile,omitempty"`
	// WantLease means that there are fenced attempts at or below the child.
	WantLease bool `json:"want_lease,omitempty"`
}

// Report is the state of one attempt.
type Report struct {
	ID string `json:"id"`
	task.Run
	// Refused is a final state in which the attempt never started, so it may be offered elsewhere.
	Refused  bool           `json:"refused,omitempty"`
	Refusals []task.Refusal `json:"refusals,omitempty"`
	// Draining asks the owner of a service to move this instance.
	Draining bool `json:"draining,omitempty"`
	// Hold is set while a rank is ready, and waits for its roster.
	Hold *Hold `json:"hold,omitempty"`
}
