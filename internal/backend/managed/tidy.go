package managed

import (
	"context"
	"maps"
	"time"
)

// chores is the work on what belongs to no attempt any longer. The runner's mutex guards it.
type chores struct {
	// swept means that a core has named all the attempts that it cares for.
	swept bool
	// listed means that the units have been listed since, so that strays is known.
	listed bool
	// keep, unless nil, has the attempts whose files the last Sweep spares.
	keep map[string]bool
	// strays are listed units that belong to no attempt, and released those that have been seen to.
	strays   []Unit
	released map[string]bool
	// doomed has the attempts whose files are to be removed.
	doomed map[string]bool
	// missing has when each unit was given up for absent. Should it turn up after all, it is ended.
	missing map[string]time.Time
	// busy, unless empty, is the attempt that is being tidied up after. idle is closed once that is done.
	busy string
	idle chan struct{}
}

// missingFor is how long a unit that was given up is watched for.
const missingFor = 24 * time.Hour

// tidy runs f if due, which is asked under the mutex, and if no attempt has this id. One that is
// launched meanwhile waits for f.
func (r *Runner) tidy(id string, due func() bool, f func()) {
	r.mu.Lock()
	if r.attempts[id] != nil || r.ctx.Err() != nil || !due() {
		r.mu.Unlock()
		return
	}
	r.chores.busy, r.chores.idle = id, make(chan struct{})
	defer close(r.chores.idle)
	r.mu.Unlock()
	f()
}

// findStrays finds what a crash left unreleased, and units whose creation came very late.
func (r *Runner) findStrays(units map[string]Unit) {
	c := &r.chores
	if !c.swept {
		return
	}
	maps.DeleteFunc(c.released, func(name string, _ bool) bool { return units[name].State == Absent })
	maps.DeleteFunc(c.missing, func(_ string, at time.Time) bool { return time.Since(at) > missingFor })
	c.listed, c.strays = true, nil
	for name, u := range units {
		if r.attempts[name] == nil && !c.released[name] {
			c.strays = append(c.strays, u)
		}
	}
	if len(c.strays) > 0 || len(c.doomed) > 0 || c.keep != nil {
		r.chore.raise()
	}
}

func (r *Runner) keepTidying() {
	for r.pause(time.Hour, r.chore) {
		r.mu.Lock()
		strays, listed := r.chores.strays, r.chores.listed
		r.chores.strays = nil
		r.mu.Unlock()
		// Files go last, because they are the proof that a live stray may be ended.
		if listed && r.releaseStrays(strays) {
			r.sweepFiles()
			r.removeDoomed()
		}
	}
}

func (r *Runner) releaseStrays(strays []Unit) (all bool) {
	all = true
	for _, u := range strays {
		// A live unit of which there is no trace here means a data directory from an old copy.
		known := !u.State.Live() || r.files.has(u.Name)
		due := func() bool { return !r.chores.released[u.Name] && (known || !r.chores.missing[u.Name].IsZero()) }
		r.tidy(u.Name, due, func() {
			err := r.call(r.calls, callTimeout, func(ctx context.Context) error { return r.manager.Release(ctx, u) })
			r.mu.Lock()
			defer r.mu.Unlock()
			r.chores.released[u.Name], all = err == nil && r.attempts[u.Name] == nil, all && err == nil
		})
	}
	return all
}

func (r *Runner) sweepFiles() {
	r.mu.Lock()
	due := r.chores.keep != nil
	r.mu.Unlock()
	if !due {
		return
	}
	ids, err := r.files.all()
	if err != nil {
		r.config.Log.Warn("old attempts' files were not removed", "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		if !r.chores.keep[id] {
			r.chores.doomed[id] = true
		}
	}
	r.chores.keep = nil
}

func (r *Runner) removeDoomed() {
	r.mu.Lock()
	doomed := maps.Clone(r.chores.doomed)
	r.mu.Unlock()
	for id := range doomed {
		due := func() bool {
			defer delete(r.chores.doomed, id)
			return r.chores.doomed[id]
		}
		r.tidy(id, due, func() {
			if err := r.discard(id); err != nil {
				r.config.Log.Warn("an attempt's files were not removed", "attempt", id, "error", err)
			}
		})
	}
}

// discard removes the files of an attempt whose unit has been released.
func (r *Runner) discard(id string) error {
	if remover, is := r.manager.(Remover); is {
		if err := remover.Remove(id); err != nil {
			return err
		}
	}
	return r.files.remove(id)
}
