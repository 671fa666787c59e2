// Package tier owns what passes between a parent and a child in the tree (orders, reports and
// summaries) and the contract that every core keeps with the loop that drives it. It does no I/O.
package tier

import (
	"time"

	"github.com/tasktier/tasktier/task"
)

// Core is a single-threaded state machine that reads no clock, socket, file or random source.
//
// A turn is: Begin, any number of calls to the core's other methods, then Step. The caller must
// commit the turn's records, all or none, before it carries out an effect or shows anyone what a
// call returned. If the commit fails it may yet have been applied: throw the core away, and build
// a new one from the stored records.
type Core interface {
	// Begin tells the time, which must not run backwards.
	Begin(now time.Time)
	// Connected says that messages now flow to and from a peer. An error refuses the peer.
	Connected(Peer) error
	// Disconnected says that messages to a peer would be dropped. It is only a hint.
	Disconnected(id string)
	// Receive takes a message, which may be late or a copy.
	Receive(from string, m *Message)
	// Step makes every decision that is due, and ends the turn.
	Step() Turn
}

// Boot is what a core is built from.
type Boot struct {
	Now time.Time
	// Records is everything that was committed, in the order of the keys.
	Records []Record
	// Seed is a random word of letters and digits. It becomes the core's id if none is stored.
	Seed string
	// Format is the newest format of records that every replica can read. Zero means this release's.
	Format int
}

// Turn is what a core wants done.
type Turn struct {
	Records []Record
	Effects []Effect
	// Wake is when the core wants its next turn, if nothing happens before. Zero is never.
	Wake time.Time
}

// Record is one stored decision. A nil Value deletes the key.
type Record struct {
	Key   string
	Value []byte
}

// Effect is something for the loop to carry out once the turn is committed.
type Effect interface{ Effect() }

// Send is a message for a peer. It may be dropped: the core sends again what is not acknowledged.
type Send struct {
	To      string
	Message *Message
	// Early means that the message is true even if the turn's commit fails, so it need not wait for that.
	Early bool
}

// Stalled says that a peer has not acknowledged a message, and may have a new leader.
type Stalled struct{ Peer string }

// Hangup closes the connection to a peer that the core has forgotten, so that it joins afresh.
type Hangup struct{ Peer string }

// Notify is a status to POST. The caller tells the core how that went, under the same Key.
type Notify struct {
	Key    string
	Target task.Notify
	Status task.Status
	// Job, if set, is sent in place of Status.
	Job *task.JobStatus
}

// Changed names tasks and jobs whose state has changed, for callers that wait on them.
type Changed struct{ Tasks, Jobs []string }

// Events is what happened in a turn, for metrics.
type Events []Event

// Event is one thing that happened to a task, or at a tier master to an attempt.
type Event struct {
	Kind   EventKind
	Route  string
	Reason task.Reason
	// Waited is, for Started, the time since it was submitted or last ready to run.
	Waited time.Duration
}

// EventKind tells events apart.
type EventKind int

// The kinds of event. Ended has no Reason for a success.
const (
	Started EventKind = iota
	Ended
	Refused
	Preempted
)

// Warning is something for the operator's log.
type Warning struct{ Message string }

// Halt says that this daemon's store is older than a peer knows it to be. The daemon must stop.
type Halt struct{ Reason string }

// Effect marks Send as an effect.
func (Send) Effect() {}

// Effect marks Stalled as an effect.
func (Stalled) Effect() {}

// Effect marks Hangup as an effect.
func (Hangup) Effect() {}

// Effect marks Notify as an effect.
func (Notify) Effect() {}

// Effect marks Changed as an effect.
func (Changed) Effect() {}

// Effect marks Events as an effect.
func (Events) Effect() {}

// Effect marks Warning as an effect.
func (Warning) Effect() {}

// Effect marks Halt as an effect.
func (Halt) Effect() {}

// Caller is the user behind a request or a link.
type Caller struct {
	Name string `json:"name"`
	// Team is the user's team. Empty means the one that the core's settings give it.
	Team string `json:"team,omitempty"`
	// Admin may end anyone's tasks.
	Admin bool `json:"admin,omitempty"`
	// MaxPriority, if set, is the highest priority that the user may give a task.
	MaxPriority *int `json:"max_priority,omitempty"`
}

// History bounds the finished tasks that a core keeps.
type History struct {
	Keep time.Duration
	Max  int
}

// Location is where an attempt's output is.
type Location struct {
	// Attempt is the attempt's id. It is empty if there is none yet.
	Attempt string
	// Tier is, on a coordinator, the tier to ask.
	Tier string
	// Path starts at the tier master that was asked, and is empty until the attempt reaches a leaf.
	Path string
	// Final means that Attempt and Path will not change.
	Final bool
	// User is who, beside admins, may enter the task and read its files. It may be empty.
	User string
}

// Settings is what every tier master's core is told about itself.
type Settings struct {
	Name    string
	Kind    Kind
	Level   string
	URL     string
	Version string
	Labels  map[string]string
	// HasParent is false at the top of a tree, where leases begin.
	HasParent bool
	History   History
	// Capabilities is what a leaf can honour, or a branch pass on. It is among those of its greeting.
	Capabilities []Capability
}
