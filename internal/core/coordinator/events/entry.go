package events

import "github.com/tasktier/tasktier/task"

//go:generate go run github.com/tinylib/msgp@v1.6.5 -io=false -tests=false -unexported

//msgp:replace task.EventKind with:string
//msgp:replace task.State with:string
//msgp:replace task.Reason with:string

// Entry is one event. Its short names keep small what every commit writes.
type Entry struct {
	Number  uint64         `msg:"n"`
	Kind    task.EventKind `msg:"k"`
	ID      string         `msg:"i"`
	Job     string         `msg:"j,omitempty"`
	Owner   string         `msg:"o,omitempty"`
	State   task.State     `msg:"s"`
	Reason  task.Reason    `msg:"r,omitempty"`
	Version uint64         `msg:"v,omitempty"`
	// Series, if set, is the serial of the series that ID names. The entry stands for each of its unmade tasks.
	Series uint64 `msg:"se,omitempty"`
}

// batch is the record of one turn's final states.
type batch []Entry
