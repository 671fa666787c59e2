// Package runner is the contract between a leaf and the thing that runs its attempts: peons, or a
// cluster manager. The effects and observations are described in package leaf.
package runner

import (
	"context"
	"io"

	"github.com/tasktier/tasktier/tier/leaf"
)

// Runner carries out a leaf core's effects. The loop calls those methods from one goroutine, so they
// must not block, and must take effect in order for any one attempt. The core may be rebuilt while
// the runner lives, so Adopt and Sweep can come again at any time.
type Runner interface {
	Launch(leaf.Launch)
	Adopt(leaf.Adopt)
	Stop(leaf.Stop)
	Renew(leaf.Renew)
	Release(leaf.Release)
	Remove(leaf.Remove)
	Sweep(leaf.Sweep)

	// Traits is constant.
	Traits() Traits
	// Logs copies an attempt's output to w. With follow it returns once the attempt has ended and
	// all is written. An attempt with no output, or none yet, is not an error.
	Logs(ctx context.Context, attempt string, stream Stream, follow bool, w io.Writer) error
	// Usage measures the live attempts, by id. It leaves out those that it cannot measure.
	Usage(ctx context.Context) map[string]Usage
	// Close lets go of the attempts and leaves them running.
	Close() error
}

// Holder is a Runner that can hold the ranks of a gang. Only its leaf has that capability.
type Holder interface{ Start(leaf.Start) }

// Sink takes a runner's news. It never blocks, and any goroutine may call it. A runner gives its
// first Condition before its constructor returns.
type Sink interface {
	Observe(leaf.Observation)
	Condition(leaf.Condition)
}

// Traits says what a runner can honour. The core refuses the rest by name.
type Traits struct {
	// Leases: it can have an attempt dead by a deadline, whatever becomes of this daemon.
	Leases bool
	// Ports: it hands out named ports and makes health checks.
	Ports bool
	// Instant: an attempt starts as soon as it is launched, so a backlog is worth keeping.
	Instant bool
	// NoImages: it must be given no attempt with an image.
	NoImages bool
}

// Stream is one of an attempt's two outputs.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Usage is what a live attempt has used so far.
type Usage struct {
	CPUTimeMS int64 `json:"cpu_time_ms"`
	RSSBytes  int64 `json:"rss_bytes"`
}
