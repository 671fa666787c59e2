package tier

import "github.com/tasktier/tasktier/task"

// Orphans is the work that tier masters hold for coordinators and branches that are not linked to them.
type Orphans struct {
	Owners []AbsentOwner `json:"owners"`
	// Warnings names the tiers that did not answer, whose orphans are left out.
	Warnings []string `json:"warnings,omitempty"`
}

// AbsentOwner is what one tier master holds for one coordinator or branch that is not linked to it.
type AbsentOwner struct {
	// ID is that of the owner's data directory. A restored daemon has a new one.
	ID   string `json:"id"`
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Path is the tier master's.
	Path string `json:"path"`
	// Replaced means that another has taken the owner's place there. Otherwise it may only be down.
	Replaced bool `json:"replaced"`
	// Live counts its attempts that have not ended, and Results those whose end it has not been told.
	Live    int `json:"live"`
	Results int `json:"results"`
	// Attempts has the oldest 1,000 of the live ones.
	Attempts []Orphan `json:"attempts"`
}

// Orphan is a live attempt of an AbsentOwner.
type Orphan struct {
	ID string `json:"id"`
	// Task is the id under which its coordinator knew it.
	Task  string     `json:"task"`
	State task.State `json:"state"`
	Node  string     `json:"node,omitempty"`
}
