package task

// EventKind is what an Event is about.
type EventKind string

// The kinds of event. Readers must tolerate kinds that they do not know.
const (
	TaskEvent    EventKind = "task"
	JobEvent     EventKind = "job"
	ServiceEvent EventKind = "service"
)

// Event says that a task, job or service has come to a state.
type Event struct {
	Kind EventKind `json:"kind"`
	// ID is a service's name. A service's State is a ServiceState, or "deleted".
	ID    string `json:"id"`
	State State  `json:"state"`
	// Reason is why it failed.
	Reason Reason `json:"reason"`
	// Version rises from each event of one ID to the next. A task's is that of its status.
	Version uint64 `json:"version"`
	// Cursor is where to resume, to read the events after this one.
	Cursor string `json:"-"`
}

// EventFilter selects events. Empty fields match everything.
type EventFilter struct {
	// Cursor is that of the last event that was read. With none, reading starts now.
	Cursor string
	// Job selects a job's own events and those of its tasks.
	Job   string
	Owner string
}
