package engine

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// stepsPerCheck is how many rows pass between looks at the clock.
	stepsPerCheck = 64
	stint         = 2 * time.Millisecond
)

// computing counts the queries that are not waiting for rows.
var computing atomic.Int32

// pace holds all queries together to half of the processors, so that the rest are free to schedule.
// It acts as rows are read and given, since the driver offers no other moment.
type pace struct {
	since   time.Time
	running bool
	steps   int
}

func (p *pace) resume() {
	p.since, p.running = time.Now(), true
	computing.Add(1)
}

func (p *pace) pause() {
	if p.running {
		p.running = false
		computing.Add(-1)
	}
}

// step counts a row, and at times sleeps off what the query has had beyond its share.
func (p *pace) step() {
	if p.steps++; p.steps%stepsPerCheck != 0 {
		return
	}
	worked := time.Since(p.since)
	if worked < stint {
		return
	}
	if over := 2*float64(computing.Load())/float64(runtime.GOMAXPROCS(0)) - 1; over > 0 {
		time.Sleep(time.Duration(over * float64(min(worked, 5*stint))))
	}
	p.since = time.Now()
}
