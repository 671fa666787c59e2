package engine

import (
	"runtime"
	"sync/atomic"
	"time"

	"modernc.org/libc"
)

const (
	// stepsPerCheck is how many of SQLite's instructions pass between looks at the clock.
	stepsPerCheck = 500
	stint         = 2 * time.Millisecond
)

// computing counts the queries that are not waiting for rows.
var computing atomic.Int32

// pace holds all queries together to half of the processors, so that the rest are free to schedule.
type pace struct {
	since   time.Time
	running bool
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

// rest sleeps off what the query has had beyond its share.
func (p *pace) rest() {
	worked := time.Since(p.since)
	if worked < stint {
		return
	}
	if over := 2*float64(computing.Load())/float64(runtime.GOMAXPROCS(0)) - 1; over > 0 {
		time.Sleep(time.Duration(over * float64(min(worked, 5*stint))))
	}
	p.since = time.Now()
}

// progress stops the query by returning other than zero.
func progress(_ *libc.TLS, seat uintptr) int32 {
	s := sessions[seat]
	if err := s.ctx.Err(); err != nil {
		s.failure = err
		return 1
	}
	s.pace.rest()
	return 0
}
