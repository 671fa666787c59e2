package tier

import (
	"cmp"
	"time"

	"github.com/tasktier/tasktier/task"
)

// Gang is a gang's place in the order that all coordinators share.
type Gang struct {
	// ID is globally unique.
	ID        string    `json:"id"`
	Priority  int       `json:"priority,omitempty"`
	Submitted time.Time `json:"submitted"`
}

// Compare is negative if g goes before other: by priority, then submission, then id.
func (g *Gang) Compare(other *Gang) int {
	return cmp.Or(cmp.Compare(other.Priority, g.Priority), g.Submitted.Compare(other.Submitted), cmp.Compare(g.ID, other.ID))
}

// Round is one try at holding every rank of a gang. The attempts of a work that has one take their
// room and are prepared, but start only once the round has a Roster.
type Round struct {
	// ID is globally unique, and used once.
	ID   string `json:"id"`
	Gang Gang   `json:"gang"`
	MPI  bool   `json:"mpi,omitempty"`
}

// Hold says that a rank is ready to start, and where it can be reached.
type Hold struct {
	Host string `json:"host"`
	// Port is free for rank 0 to listen on, and Secret is made by its node. Other ranks have neither.
	Port   int    `json:"port,omitempty"`
	Secret string `json:"secret,omitempty"`
	// PMIPort is where the rank's PMI server will listen for others, if it has to.
	PMIPort int `json:"pmi_port,omitempty"`
}

// Roster is the order to start a round. It crosses each link once, whatever the number of ranks.
type Roster struct {
	Round string `json:"round"`
	// Nodes is in the order of the ranks.
	Nodes []RosterNode `json:"nodes"`
	// Port and Secret are those of rank 0's Hold. PMIPorts has those of the first ranks.
	Port     int    `json:"port"`
	Secret   string `json:"secret,omitempty"`
	PMIPorts []int  `json:"pmi_ports,omitempty"`
}

// RosterNode is a node that has the next so many ranks.
type RosterNode struct {
	Host  string `json:"host"`
	Ranks int    `json:"ranks"`
}

// Survey asks a tier where a gang could run, which a summary is too rough to say. It changes nothing,
// is not stored, and may go unanswered.
type Survey struct {
	// ID is globally unique.
	ID   string `json:"id"`
	Gang Gang   `json:"gang"`
	// Ranks each have these Needs, Placement, Requires, Timeout and Labels.
	Ranks     int               `json:"ranks"`
	Needs     task.Resources    `json:"needs"`
	Placement task.Placement    `json:"placement,omitzero"`
	Requires  []Capability      `json:"requires,omitempty"`
	Timeout   task.Duration     `json:"timeout,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Within is a level that is yet to be passed, below one tier of which all seats must be.
	Within string `json:"within,omitempty"`
	// Path and Inherited are as in Work.
	Path      string            `json:"path,omitempty"`
	Inherited map[string]string `json:"inherited,omitempty"`
	// Kinds lists the kinds of seat that are wanted, from the best. With none, only Capacity is.
	Kinds []SeatKind `json:"kinds,omitempty"`
	// Roam lets go of the preference for seats that the gang already waits on.
	Roam bool `json:"roam,omitempty"`
	// Patience is how long the asker waits for the answer.
	Patience task.Duration `json:"patience"`
}

// Answer is a tier's reply to a Survey. Its size follows the gang's, not the tier's.
type Answer struct {
	ID string `json:"id"`
	// Capacity is how many ranks would fit if every node were empty and every pool had grown. Lacks
	// says what a node that could take none is missing.
	Capacity int    `json:"capacity"`
	Lacks    string `json:"lacks,omitempty"`
	// Seats has the best, in order.
	Seats []Seat `json:"seats,omitempty"`
}

// SeatKind is how a seat comes to be free.
type SeatKind int

// The kinds of seat.
const (
	SeatFree SeatKind = iota
	// SeatPreempt needs tasks to be evicted, and SeatPreemptGang the ranks of another gang.
	SeatPreempt
	SeatPreemptGang
	// SeatGrow is on a node that a pool has yet to start.
	SeatGrow
	// SeatTimed is free once timeouts have run out, and SeatUntimed once tasks that have none end.
	SeatTimed
	SeatUntimed
)

// Seat is room for so many ranks on one node, or in the pool of one branch.
type Seat struct {
	// Path starts at the tier that the coordinator asked.
	Path  string   `json:"path"`
	Ranks int      `json:"ranks"`
	Kind  SeatKind `json:"kind,omitempty"`
	// Wait is how long until a timed seat is free. For an untimed one it is a guess.
	Wait task.Duration `json:"wait,omitempty"`
}

// Gathering keeps seats for a gang that waits, against all that it goes before. It is not stored, and
// lapses if its sender falls silent.
type Gathering struct {
	Gang Gang `json:"gang"`
	// Needs is what one rank takes. Require and MaxPerNode are for a pool, as in Demand.
	Needs      task.Resources    `json:"needs"`
	Require    map[string]string `json:"require,omitempty"`
	MaxPerNode int               `json:"max_per_node,omitempty"`
	// Seats have paths that start at the tier that is told.
	Seats []Seat `json:"seats"`
	// Wait, if it is known, is how long until the gang can start. What ends by then may use the seats.
	Wait task.Duration `json:"wait,omitempty"`
}

// GangOrders is the part of Orders that is about gangs.
type GangOrders struct {
	// Rosters are sent until they are acknowledged, and stored, as cancels are.
	Rosters []*Roster `json:"rosters,omitempty"`
	Surveys []*Survey `json:"surveys,omitempty"`
	// Gatherings, unless nil, replaces those that the sender gave before.
	Gatherings *[]Gathering `json:"gatherings,omitempty"`
}

// Backfill is free room that is kept for a gang, and lent to attempts whose timeout is at most For.
type Backfill struct {
	Total task.Resources `json:"total"`
	// Largest covers what any one node would then have, its free room included.
	Largest task.Resources `json:"largest"`
	For     task.Duration  `json:"for"`
}
