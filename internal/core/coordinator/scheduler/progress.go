package scheduler

import (
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/locks"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

//go:generate go run github.com/tinylib/msgp@v1.6.5 -io=false -tests=false

//msgp:newtime
//msgp:timezone utc
//msgp:replace task.Attempt with:wire.Attempt
//msgp:replace task.Refusal with:wire.Refusal
//msgp:replace task.Run with:wire.Run
//msgp:replace tier.Cancel with:wire.Cancel
//msgp:replace tier.Offer with:wire.Offer
//msgp:replace tier.Hold with:wire.Hold

// Progress is what has happened to a task.
type Progress struct {
	Version uint64 `json:"version" msg:"v,omitempty"`
	// Live has the attempts that have not ended, oldest first. Past has the latest of those that a
	// leaf tried to start, and Number the highest number among them.
	Live     []*Attempt     `json:"live,omitempty" msg:"l,omitempty"`
	Past     []task.Attempt `json:"past,omitempty" msg:"p,omitempty"`
	Number   int            `json:"number,omitempty" msg:"n,omitempty"`
	Refusals []task.Refusal `json:"refusals,omitempty" msg:"r,omitempty"`
	// Cancel is the order to end the task. Outcome is its final state, at Tier.
	Cancel  *tier.Cancel `json:"cancel,omitempty" msg:"c,omitempty"`
	Outcome *task.Run    `json:"outcome,omitempty" msg:"o,omitempty"`
	Tier    string       `json:"tier,omitempty" msg:"t,omitempty"`
	// Held means that it waits to be released.
	Held bool `json:"held,omitempty" msg:"h,omitempty"`
	// Spent counts the retries used, and Mishaps the attempts that the fleet lost.
	Spent   int `json:"spent,omitempty" msg:"s,omitempty"`
	Mishaps int `json:"mishaps,omitempty" msg:"m,omitempty"`
	// ReadyAt is when its backoff ends, and its wait for room begins.
	ReadyAt time.Time `json:"ready_at,omitzero" msg:"ra,omitempty"`
	// Memory is what it asks for after running out.
	Memory int64 `json:"memory,omitempty" msg:"me,omitempty"`
	// LockToken is set while it holds its locks.
	LockToken uint64 `json:"lock_token,omitempty" msg:"lt,omitempty"`
	// RetireAt is when an instance that discovery no longer shows is ended.
	RetireAt time.Time `json:"retire_at,omitzero" msg:"re,omitempty"`
	// RanFor is how long the attempt that succeeded ran, by this coordinator's clock.
	RanFor time.Duration `json:"-" msg:"-"`

	// tried has where it was refused, on a route that then fails.
	tried []way
	// reservations counts the nodes that were emptied for it, and speculations its tries at a second attempt.
	reservations, speculations int
	locks                      *locks.Claimant[*Task]
	backoff                    *timer.Timer
	aside                      *aside
	// running is whether its owner counts it so.
	running bool
}

// Attempt is one offer of a task to a tier, until it ends.
type Attempt struct {
	Offer tier.Offer `json:"offer" msg:"o,omitempty"`
	Tier  string     `json:"tier" msg:"t,omitempty"`
	// Child is the id of the tier's master.
	Child    string       `json:"child" msg:"c,omitempty"`
	Run      task.Run     `json:"run" msg:"r,omitempty"`
	Draining bool         `json:"draining,omitempty" msg:"d,omitempty"`
	Cancel   *tier.Cancel `json:"cancel,omitempty" msg:"ca,omitempty"`
	// Hold is set while a rank is ready, and has not started.
	Hold *tier.Hold `json:"hold,omitempty" msg:"h,omitempty"`
	// Began is when this coordinator knew it to run, and Silent when it became unreachable, if it is.
	Began  time.Time `json:"began,omitzero" msg:"b,omitempty"`
	Silent time.Time `json:"silent,omitzero" msg:"s,omitempty"`

	task  *Task
	since time.Time
	// class is set, for an attempt that came from the queue, until it runs. seen is the tier's
	// summary when it was offered.
	class    *class
	seen     summaryMark
	recalled bool
	// abandoned means that it was given up on, and may still run.
	abandoned bool
}
