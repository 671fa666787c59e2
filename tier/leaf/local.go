package leaf

import "time"

//go:generate go run github.com/tinylib/msgp@v1.6.5 -io=false -tests=false -unexported

// local is what a leaf stores with an attempt.
type local struct {
	// Launched is stored before the runner is told, and from then on the attempt holds its room.
	Launched bool                `json:"launched,omitempty" msg:"l,omitempty"`
	Devices  map[string][]string `json:"devices,omitempty" msg:"d,omitempty"`

	// since is when it was launched, or began to wait. Waiting is whether it was let into the backlog.
	since   time.Time `msg:"-"`
	waiting bool      `msg:"-"`
	// entitled attempts have had room made for them, or had it once, and go first.
	entitled bool `msg:"-"`
	// unsure is whether the runner may answer NeverStarted.
	unsure bool `msg:"-"`
	// dismissed is whether the runner has been told to end it.
	dismissed bool `msg:"-"`
}
