package placement

import (
	"math"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Each of these outweighs all that follow it, and the key and strategy below them.
const (
	weightOnPin    = 1e6
	weightFreeRoom = 1e5
	weightVictims  = 1e4
	weightPath     = 1e3
)

// Rank scores a candidate that passed Filter. Higher is better.
func Rank(r *Request, c *Candidate) float64 {
	score := preference(r, c)
	switch {
	case r.Key != "":
		return score + rendezvous(r.Key, c)
	case r.Strategy == task.Pack && r.Mode != tier.Reserve:
		return score - leftOver(r, c)
	}
	return score - busyness(r, c)
}

func preference(r *Request, c *Candidate) float64 {
	score := 0.0
	if r.Node != "" && slices.Contains(strings.Split(r.Node, "/"), c.Peer.Name) {
		score += weightOnPin
	}
	if summary.HasFree(&c.Room, r.Needs) {
		score += weightFreeRoom
	} else if r.Mode == tier.Preempt {
		score -= weightVictims * victimRank(r, &c.Room)
	}
	if r.leadsTo(c, r.Prefer) {
		score += weightPath
	}
	if r.leadsTo(c, r.Avoid) || r.leadsTo(c, r.Shun) {
		score -= 2 * weightPath
	}
	return score
}

// victimRank grows, between 0 and 8, with the priority of the attempts that would be evicted. It is 9
// if a gang would be, whose every rank would then end.
func victimRank(r *Request, room *tier.Room) float64 {
	if !room.Ganged.IsZero() && !room.Free.Plus(summary.BandFor(room.Preemptible, r.Priority).Total.Minus(room.Ganged)).Covers(r.Needs) {
		return 9
	}
	for _, band := range room.Preemptible {
		if band.Priority < r.Priority && band.Largest.Covers(r.Needs) {
			return 8 / (1 + math.Log1p(float64(r.Priority-band.Priority)))
		}
	}
	return 0
}

// rendezvous is the logarithm of the weighted rendezvous score, so that each candidate gets keys in
// proportion to its capacity, and a new one takes keys only for itself.
func rendezvous(key string, c *Candidate) float64 {
	uniform := (float64(summary.Hash(key, c.Peer.Name)>>11) + 0.5) / (1 << 53)
	return math.Log(float64(max(c.Profile.Total.MilliCPU, 1)) / -math.Log(uniform))
}

func share(part, whole int64) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// busyness is the share of the scarcest resource that would be taken, plus half of the measured
// load. Among full candidates, the one with the most backlog to spare is the least busy.
func busyness(r *Request, c *Candidate) float64 {
	total, free := &c.Profile.Total, &c.Room.Free
	taken := share(total.MilliCPU-free.MilliCPU+r.Needs.MilliCPU, total.MilliCPU)
	if r.Needs.Memory > 0 {
		taken = max(taken, share(total.Memory-free.Memory+r.Needs.Memory, total.Memory))
	}
	for name, n := range r.Needs.Named {
		taken = max(taken, share(total.Named[name]-free.Named[name]+n, total.Named[name]))
	}
	if r.Mode == tier.Backlog && !free.Covers(r.Needs) {
		return taken - math.Log1p(share(c.Room.Backlog.MilliCPU, total.MilliCPU))
	}
	return taken + min(share(c.Room.MilliLoad, total.MilliCPU), 1)/2
}

// leftOver is the share of the candidate that would stay free. Named resources count as much as
// CPU and memory together, so that tasks with no use for them go to nodes that have none first.
func leftOver(r *Request, c *Candidate) float64 {
	total, free := &c.Profile.Total, &c.Room.Free
	named := 0.0
	for name, n := range total.Named {
		named = max(named, share(free.Named[name]-r.Needs.Named[name], n))
	}
	return named + (share(free.MilliCPU-r.Needs.MilliCPU, total.MilliCPU)+share(free.Memory-r.Needs.Memory, total.Memory))/2
}
