package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/task"
)

// Checker holds the promises that are about processes. It knows only what the machines did and what
// users asked for, never what a core thinks.
type Checker struct {
	w *World
	// SpecOf returns what a task was submitted as, and the coordinator that it was submitted to.
	SpecOf func(id string) (*task.Spec, string)

	started   map[string]bool
	starts    map[string]int
	succeeded map[string]bool
	live      []*Process
	tokens    map[string]uint64
}

// Check has a world's processes checked from now on.
func Check(w *World, specOf func(id string) (*task.Spec, string)) *Checker {
	c := &Checker{
		w: w, SpecOf: specOf, started: map[string]bool{}, starts: map[string]int{}, succeeded: map[string]bool{}, tokens: map[string]uint64{},
	}
	w.Watchers = append(w.Watchers, c)
	return c
}

// Started implements Watcher.
func (c *Checker) Started(p *Process) {
	spec, _ := c.SpecOf(p.Task())
	if c.started[p.Attempt] {
		c.w.Violate("the attempt %s of %s starts twice", p.Attempt, p.Task())
	}
	c.started[p.Attempt] = true
	if c.starts[p.Task()]++; !spec.MayRerun() && c.starts[p.Task()] > spec.Retries+1 {
		c.w.Violate("%s starts %d times, with no rerun and %d retries", p.Task(), c.starts[p.Task()], spec.Retries)
	}
	c.checkCapacity(p)
	c.checkFence(p, spec)
	c.checkLocks(p, spec)
	c.checkPlacement(p, spec)
	c.live = append(c.live, p)
}

// Ended implements Watcher.
func (c *Checker) Ended(p *Process) {
	c.live = slices.DeleteFunc(c.live, func(other *Process) bool { return other == p })
	c.succeeded[p.Task()] = c.succeeded[p.Task()] || p.Run.State == task.Success
	if spec, _ := c.SpecOf(p.Task()); p.Run.Reason == task.ReasonPreempted && strings.HasPrefix(p.Run.Message, "preempted by") {
		rival, _ := c.SpecOf(strings.Fields(p.Run.Message)[2])
		if (spec.Preemptible != nil && !*spec.Preemptible) || priority(rival) <= priority(spec) {
			c.w.Violate("%s is %s, which it must not be", p.Task(), p.Run.Message)
		}
	}
}

func priority(spec *task.Spec) int { return *cmp.Or(spec.Priority, new(0)) }

func (c *Checker) checkCapacity(p *Process) {
	used := p.Resources
	for _, other := range c.live {
		if other.Node == p.Node {
			used = used.Plus(other.Resources)
		}
	}
	if !p.Node.Machine.Capacity.Covers(used) {
		c.w.Violate("%s runs %v, and has %v", p.Node.Peer.Name, used, p.Node.Machine.Capacity)
	}
}

func (c *Checker) checkFence(p *Process, spec *task.Spec) {
	for _, other := range c.live {
		if spec.IsFenced() && other.Task() == p.Task() {
			c.w.Violate("the fenced task %s has two live copies, on %s and %s", p.Task(), other.Node.Peer.Name, p.Node.Peer.Name)
		}
	}
}

func clash(a, b task.Lock) bool {
	aStart, aEnd, _ := a.Span()
	bStart, bEnd, _ := b.Span()
	return a.Name == b.Name && (!a.Shared || !b.Shared) && aStart.Before(bEnd) && bStart.Before(aEnd)
}

func (c *Checker) checkLocks(p *Process, spec *task.Spec) {
	_, owner := c.SpecOf(p.Task())
	token, _ := strconv.ParseUint(p.Env["TASK_LOCK_TOKEN"], 10, 64)
	for _, lock := range spec.Locks {
		for _, other := range c.live {
			theirs, theirOwner := c.SpecOf(other.Task())
			rivals := owner == theirOwner && (spec.LockGroup == "" || spec.LockGroup != theirs.LockGroup)
			if rivals && slices.ContainsFunc(theirs.Locks, func(l task.Lock) bool { return clash(lock, l) }) {
				c.w.Violate("%s and %s both run with the lock %s", other.Task(), p.Task(), lock.Name)
			}
		}
		if key := owner + "/" + lock.Name + "/" + lock.Interval; !lock.Shared && spec.LockGroup == "" {
			if token <= c.tokens[key] {
				c.w.Violate("the token of the lock %s goes from %d to %d", lock.Name, c.tokens[key], token)
			}
			c.tokens[key] = token
		}
	}
}

func (c *Checker) checkPlacement(p *Process, spec *task.Spec) {
	place := spec.Placement
	if place == nil {
		return
	}
	if place.Node != "" && place.Node != p.Node.Peer.Name {
		c.w.Violate("%s is pinned to %s, and runs on %s", p.Task(), place.Node, p.Node.Peer.Name)
	}
	if place.Group == "" || cmp.Or(place.Apart, task.ApartNode) != task.ApartNode {
		return
	}
	_, owner := c.SpecOf(p.Task())
	members := map[string]bool{p.Task(): true}
	for _, other := range c.live {
		theirs, theirOwner := c.SpecOf(other.Task())
		if other.Node == p.Node && owner == theirOwner && theirs.Placement != nil && theirs.Placement.Group == place.Group {
			members[other.Task()] = true
		}
	}
	if len(members) > max(place.MaxPer, 1) {
		c.w.Violate("%s runs %d of the group %s", p.Node.Peer.Name, len(members), place.Group)
	}
}

// Verify holds a status that a user has read to what the machines did.
func (c *Checker) Verify(s task.Status) {
	switch {
	case s.State == task.Success && (!c.succeeded[s.ID] || s.ExitCode == nil || *s.ExitCode != 0):
		c.w.Violate("%s is a SUCCESS, though no process of it exited with 0", s.ID)
	case s.State == task.Fail && (s.Reason == "" || (s.ExitCode != nil && *s.ExitCode == 0)):
		c.w.Violate("%s has failed with no reason, or with an exit code of 0", s.ID)
	case s.State == task.Pending && s.Reason == "":
		c.w.Violate("%s waits with no reason", s.ID)
	}
}
