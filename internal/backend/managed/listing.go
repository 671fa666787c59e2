package managed

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	// idleEvery is how often the nodes are listed, and the units while there is no attempt.
	idleEvery = 30 * time.Second
	// leastGap lets a burst of changes share one listing.
	leastGap = 20 * time.Millisecond
	// maxShapes bounds Condition.Largest.
	maxShapes = 8
	// noLimit stands for the memory of a manager that does not say.
	noLimit = 1 << 50
)

func (r *Runner) keepListing() {
	for listed := (time.Time{}); r.pause(leastGap, nil); {
		asked := false
		select {
		case <-r.relist:
			asked = true
		case <-time.After(r.config.Poll - leastGap):
		case <-r.ctx.Done():
			return
		}
		r.mu.Lock()
		busy := len(r.attempts) > 0 || r.listErr != nil
		r.mu.Unlock()
		if asked || busy || time.Since(listed) >= idleEvery {
			listed = time.Now()
			ctx, cancel := context.WithTimeout(r.ctx, callTimeout)
			units, err := r.manager.List(ctx)
			cancel()
			r.takeListing(listed, ByName(units), err)
		}
	}
}

// ByName indexes a listing. Of two units with one name it takes a live one, or else the newer.
func ByName(units []Unit) map[string]Unit {
	named := make(map[string]Unit, len(units))
	for _, u := range units {
		if u.State.Live() || !named[u.Name].State.Live() {
			named[u.Name] = u
		}
	}
	return named
}

func (r *Runner) takeListing(began time.Time, units map[string]Unit, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	r.listErr = err
	r.publish()
	for id, a := range r.attempts {
		v := &a.view
		u, listed := units[id]
		was, wasCurrent := v.unit.State, v.current
		switch v.current = err == nil && !a.listFrom.IsZero() && !began.Before(a.listFrom); {
		case !v.current:
			v.absentSince, v.absentFor = time.Time{}, 0
		case listed:
			v.unit, v.absentSince, v.absentFor = u, time.Time{}, 0
		default:
			v.unit.State, v.unit.Message = Absent, ""
			v.absentSince = cmp.Or(v.absentSince, began)
			v.absentFor = began.Sub(v.absentSince)
		}
		if v.unit.State != was || v.current != wasCurrent {
			a.wake.raise()
		}
	}
	if err == nil {
		r.findStrays(units)
	}
}

func (r *Runner) keepMeasuring() {
	for last := time.Now(); r.pause(max(r.config.Poll, time.Second), nil); {
		r.mu.Lock()
		faulty := r.condition.Fault != ""
		r.mu.Unlock()
		if faulty || time.Since(last) >= idleEvery {
			last = time.Now()
			r.measure(callTimeout)
		}
	}
}

func (r *Runner) measure(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	nodes, err := r.manager.Nodes(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	if r.nodesErr = err; err == nil {
		r.nodes = nodes
	}
	r.publish()
}

// publish gives the sink the runner's condition, if that has changed.
func (r *Runner) publish() {
	c := leaf.Condition{Capacity: capacity(r.nodes, r.config.Limit), Largest: largest(r.nodes)}
	if err := cmp.Or(r.nodesErr, r.listErr); err != nil {
		c.Fault = r.config.Kind + " does not answer: " + Clip(err.Error())
	} else if r.nodes != nil && len(r.nodes) == 0 {
		c.Fault = r.config.Kind + " has no node that takes work"
	}
	was := cmp.Or(r.condition, &leaf.Condition{})
	if c.Fault != "" && was.Fault != "" {
		// An error's text may change at each try, which is no news.
		c.Fault = was.Fault
	}
	switch {
	case r.condition != nil && reflect.DeepEqual(c, *was):
		return
	case c.Fault != "" && was.Fault == "":
		r.config.Log.Warn("taking no work; running tasks are left alone", "why", c.Fault)
	case c.Fault == "" && was.Fault != "":
		r.config.Log.Info(r.config.Kind + " takes work again")
	}
	r.condition = &c
	r.sink.Condition(c)
}

// capacity is the sum of the nodes, but for each amount that the operator has set.
func capacity(nodes []task.Resources, limit task.Resources) task.Resources {
	total := task.Resources{Named: map[string]int64{}}
	for _, node := range nodes {
		total = total.Plus(node)
	}
	if nodes == nil {
		total.Memory = noLimit
	}
	total.MilliCPU, total.Memory = cmp.Or(limit.MilliCPU, total.MilliCPU), cmp.Or(limit.Memory, total.Memory)
	for name, units := range limit.Named {
		total.Named[name] = units
	}
	return total
}

// largest returns a few shapes, of which one covers any node.
func largest(nodes []task.Resources) (shapes []task.Resources) {
	for _, node := range nodes {
		if slices.ContainsFunc(shapes, func(shape task.Resources) bool { return shape.Covers(node) }) {
			continue
		}
		if shapes = slices.DeleteFunc(shapes, node.Covers); len(shapes) < maxShapes {
			shapes = append(shapes, node)
		} else {
			shapes[maxShapes-1] = shapes[maxShapes-1].Max(node)
		}
	}
	return shapes
}
