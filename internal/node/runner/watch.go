package runner

import (
	"context"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/roster"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/tier/leaf"
)

const roundEvery = 500 * time.Millisecond

// watch does what is done by the clock: pings, retirement, and measuring the node.
func (r *Runner) watch() {
	for wait := time.Duration(0); r.pause(wait); {
		r.measure()
		r.mu.Lock()
		wait = min(roundEvery, r.config.DeadhandInterval, r.config.IdleAfter)
		r.retireIdle()
		r.clearDoubt()
		for p := range r.pool.all {
			// An earlier master's peon may have a shorter timeout than today's settings allow for.
			interval := r.config.DeadhandInterval
			if timeout := p.entry.DeadhandTimeout; timeout > 0 && timeout != r.config.DeadhandTimeout {
				interval = min(interval, timeout/10)
			}
			wait = min(wait, interval)
			r.tend(p, interval)
		}
		r.mu.Unlock()
		wait = max(wait/2, time.Millisecond)
	}
}

func (r *Runner) tend(p *peon, interval time.Duration) {
	a := p.attempt
	if a == nil || a.phase == leaf.Ended || a.stray || !p.greeted || r.closed {
		return
	}
	now := time.Now()
	if (!a.overdueAt.IsZero() && now.After(a.overdueAt)) || (!a.Lease.IsZero() && now.Sub(a.Lease) > leasePatience) {
		// The peon should have ended it by now. Once the peon is dead, the master does.
		if peon, found := proc.Find(p.entry.Process.PID); found && peon.Stopped {
			p.entry.Process.Signal(syscall.SIGKILL)
		}
	}
	if now.Sub(p.pingedAt) >= interval-min(interval, roundEvery)/2 {
		p.pingedAt = now
		r.workers.Go(func() { r.ping(p.entry) })
	}
}

func (r *Runner) ping(peon roster.Entry) {
	if err := peon.Ping(r.ctx); err != nil && r.ctx.Err() == nil && peon.Alive() {
		r.log.Warn("cannot ping a peon", "pid", peon.Process.PID, "error", err)
	}
}

// Usage implements runner.Runner. It adds up each attempt's processes, so it needs no cgroups.
func (r *Runner) Usage(ctx context.Context) map[string]runner.Usage {
	peons := map[string]proc.ID{}
	r.mu.Lock()
	for id, a := range r.attempts {
		if a.peon != nil && a.phase != leaf.Ended {
			peons[id] = a.peon.entry.Process
		}
	}
	r.mu.Unlock()
	usage := map[string]runner.Usage{}
	for id, peon := range peons {
		if ctx.Err() != nil || !peon.Alive() {
			continue
		}
		for _, process := range proc.Descendants(peon.PID) {
			usage[id] = runner.Usage{CPUTimeMS: usage[id].CPUTimeMS + process.CPUTimeMS, RSSBytes: usage[id].RSSBytes + process.RSSBytes}
		}
	}
	return usage
}
