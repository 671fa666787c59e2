package branch

//go:generate go run github.com/tinylib/msgp@v1.6.5 -io=false -tests=false -unexported

// local is what a branch stores with an attempt.
type local struct {
	// Child is the id of the child that holds the attempt, or has been offered it.
	Child string `json:"child,omitempty" msg:"c,omitempty"`
	// Tried has the children that refused it. None is asked twice.
	Tried []string `json:"tried,omitempty" msg:"t,omitempty"`
	// Full is whether any of those only lacked room.
	Full bool `json:"full,omitempty" msg:"f,omitempty"`

	recalled bool `msg:"-"`
}
