package runner

import (
	"slices"
	"sync"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// maxSpawning bounds the peons that are starting at once. Beyond it, waiting for a busy peon to come
// free is likely to be quicker than another start.
const maxSpawning = 4

// pool matches attempts with peons.
type pool struct {
	// all holds every peon that is not known to be gone.
	all map[*peon]bool
	// idle is a stack: the warmest peon is used next, and those at the bottom retire.
	idle    []*peon
	waiting []*attempt
	// served has, for as long as any attempt waits, when each owner was last given a peon, by turns.
	served   map[string]int
	turns    int
	spawning int
	// unmarked keeps a warning from being repeated for every peon.
	unmarked sync.Once
}

func (p *pool) holds(a *attempt) bool { return a.peon == nil && slices.Contains(p.waiting, a) }

func (r *Runner) enqueue(a *attempt) {
	r.pool.waiting = append(r.pool.waiting, a)
	r.dispatch()
}

// dequeue reports whether a was still waiting for a peon.
func (r *Runner) dequeue(a *attempt) bool {
	i := slices.Index(r.pool.waiting, a)
	if i >= 0 {
		r.pool.waiting = slices.Delete(r.pool.waiting, i, i+1)
	}
	return i >= 0
}

// next takes the oldest attempt of the owner whose turn it is. Peons start slowly, and one owner's
// thousand attempts must not make another's wait for them all.
func (p *pool) next() *attempt {
	best := 0
	for i, a := range p.waiting {
		if first := p.waiting[best]; a.Owner != first.Owner && p.served[a.Owner] < p.served[first.Owner] {
			best = i
		}
	}
	a := p.waiting[best]
	p.turns++
	p.served[a.Owner] = p.turns
	if p.waiting = slices.Delete(p.waiting, best, best+1); len(p.waiting) == 0 {
		clear(p.served)
	}
	return a
}

func (r *Runner) dispatch() {
	pool := &r.pool
	for len(pool.waiting) > 0 && len(pool.idle) > 0 && !r.closed {
		a, p := pool.next(), pool.idle[len(pool.idle)-1]
		pool.idle = pool.idle[:len(pool.idle)-1]
		a.peon, p.attempt, p.pingedAt = p, a, time.Now()
		p.send(r.launchMessage(a))
	}
	for pool.spawning < min(len(pool.waiting), maxSpawning) && !r.closed {
		pool.spawning++
		r.workers.Go(r.grow)
	}
}

// grow starts a peon, and then serves it for its life.
func (r *Runner) grow() {
	p, err := r.spawn()
	r.mu.Lock()
	r.pool.spawning--
	if err == nil {
		r.pool.all[p] = true
		r.free(p)
	} else if len(r.pool.waiting) > 0 && !r.closed {
		r.log.Error("cannot start a peon", "error", err)
		a := r.pool.waiting[0]
		r.dequeue(a)
		r.decline(a, leaf.Faulted, task.ReasonNodeFault, "cannot start a peon: "+err.Error())
		r.dispatch()
	}
	r.mu.Unlock()
	if err == nil {
		r.serve(p)
	}
}

// free takes back a peon that has no attempt.
func (r *Runner) free(p *peon) {
	switch {
	case p.buried:
		r.discardPeon(p)
	case p.spent || r.closed:
		r.retire(p)
	default:
		p.idleSince = time.Now()
		r.pool.idle = append(r.pool.idle, p)
		r.dispatch()
	}
}

// retire has a peon exit, which one with no attempt does when its master has no more to say.
func (r *Runner) retire(p *peon) {
	p.spent = true
	r.pool.idle = slices.DeleteFunc(r.pool.idle, func(other *peon) bool { return other == p })
	if p.conn != nil && !p.retired {
		p.retired = true
		_ = p.conn.CloseWrite()
		_ = p.conn.SetReadDeadline(time.Now().Add(exitPatience))
	}
}

func (r *Runner) retireIdle() {
	for len(r.pool.idle) > 0 && time.Since(r.pool.idle[0].idleSince) >= r.config.IdleAfter {
		r.retire(r.pool.idle[0])
	}
}
