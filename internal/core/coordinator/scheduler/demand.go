package scheduler

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

const (
	// maxDemands bounds the shapes that one tier is told of.
	maxDemands = 32
	// A queue of more than shortQueue lines is sampled once a millisecond for each, or else once a second,
	// and as far as sampleDepth of them.
	shortQueue, sampleDepth = 64, 4096
)

// sampling is the classes that tiers may be told of.
type sampling struct {
	sample    []*class
	samples   uint64
	sampledAt time.Time
	resample  *timer.Timer
}

// sampleQueue picks each user's first, then each user's second,
// and so on, so that one user's many shapes hide nobody else's.
func (s *Scheduler) sampleQueue(changed bool) {
	due := s.sampledAt.Add(min(time.Duration(s.queue.Len())*time.Millisecond, time.Second))
	if s.queue.Len() > shortQueue && s.j.Now.Before(due) {
		if changed {
			s.resample.SetBy(due)
		}
		return
	}
	var rounds [maxDemands][]*class
	taken, depth := map[string]int{}, 0
	s.samples++
	for l := range s.queue.Lines(false) {
		if depth++; depth > sampleDepth {
			break
		}
		if cl, n := l.Class.Data, taken[l.User()]; n < maxDemands && cl.sampledIn != s.samples && !s.overQuota(l) {
			rounds[n], taken[l.User()], cl.sampledIn = append(rounds[n], cl), n+1, s.samples
		}
	}
	s.sample, s.sampledAt = slices.Concat(rounds[:]...), s.j.Now
	s.sample = s.sample[:min(len(s.sample), shortQueue)]
}

// stateDemand tells each tier what waits for it, as a level. The tier uses that to share its room
// among coordinators, and to grow. Only growth needs a count, so a flood is no news.
func (s *Scheduler) stateDemand() {
	for _, name := range s.tierNames() {
		child := s.child(name)
		if child == nil || child.Peer.Tier != name {
			continue
		}
		var demand []tier.Demand
		promised := map[string]task.Resources{}
		for _, cl := range s.sample {
			i := slices.IndexFunc(cl.Lines(), s.mayStart)
			if i < 0 || cl.ownServer || len(demand) == maxDemands || !slices.Contains(s.tiersOf(cl.route), name) {
				continue
			}
			l := cl.Lines()[i]
			d := tier.Demand{Needs: cl.request.Needs, Require: cl.request.Require, Count: 1, Priority: cl.Key.Priority, Grow: s.growing(l) == name}
			d.Ready = !cl.constrained && !cl.Key.Spare && !s.blocked(cl, way{name, false}, child) && placement.Suits(&cl.request, &child.View).OK()
			if d.Grow {
				d.Count = s.countWithinQuotas(cl, promised)
				if p := l.Head().Item.template().Spec.Placement; p != nil && p.Group != "" && (p.Apart == "" || p.Apart == task.ApartNode) {
					d.MaxPerNode = max(p.MaxPer, 1)
				}
			}
			if (d.Ready || d.Grow) && d.Count > 0 {
				demand = append(demand, d)
			}
		}
		child.Stand(tier.Standing{Demand: demand})
	}
}

func (s *Scheduler) mayStart(l *line) bool { return l.Head() != nil && !s.overQuota(l) }

// countWithinQuotas counts the tasks of a class that their teams could start, beside what each was
// promised for other classes, which it adds to.
func (s *Scheduler) countWithinQuotas(cl *class, promised map[string]task.Resources) int {
	count := cl.Count()
	for _, l := range cl.Lines() {
		if l.Head() == nil || !s.teamOf(l).HasQuota() {
			continue
		}
		team := s.teamOf(l)
		allowed, all := team.Promise(promised[team.Name], asksOfQuota(l), l.Count())
		count, promised[team.Name] = count-(l.Count()-allowed), all
	}
	return count
}

// growing returns the tier that is asked to grow for a line, or "".
func (s *Scheduler) growing(l *line) string {
	cl := l.Class.Data
	if !slices.Contains(cl.route.WhenFull, routes.Grow) || cl.Key.Spare || cl.windowIsFull() {
		return ""
	}
	for _, name := range s.tiersOf(cl.route) {
		if child := s.child(name); (child == nil || !child.Reported()) && s.j.Now.Before(s.born.Add(settleTime)) {
			return ""
		}
	}
	return s.growable(l)
}
