package scheduler

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/queue"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

const (
	// movesPerTurn keeps a turn, and its commit, short.
	movesPerTurn = 1024
	// wakeEvery paces the passes that only wake lines, of which a user may have thousands.
	wakeEvery = 2 * time.Millisecond
	// A user with more lines than fewLines is not offered again, on a mere chance, what was found unsatisfiable.
	fewLines = 32
)

// pass is the queue.Server of one pass.
type pass struct {
	*Scheduler
	// rooms has those of the tiers that are in reach.
	rooms []*tier.Room
	moves int
}

// schedule gives the queued tasks, in order, their pick of the room that the tiers show.
func (s *Scheduler) schedule() {
	changed := len(s.children.Moved()) > 0 || s.stale
	if changed {
		s.queue.RoomChanged()
	} else if !s.queue.Waking() || s.nextWaking.Pending() {
		return
	}
	p := &pass{Scheduler: s, rooms: s.surveyTiers()}
	more := s.queue.Serve(p)
	clear(s.roomless)
	s.firstMissed = nil
	s.recallReservations()
	s.sampleQueue(changed)
	s.stateDemand()
	s.children.Moved()
	if s.stale = false; more {
		s.nextPass.Set(s.j.Now)
	} else if s.queue.Waking() {
		s.nextWaking.Set(s.j.Now.Add(wakeEvery))
	}
}

// fleetMark is what decides whether a tier suits a class.
type fleetMark struct {
	profile   *tier.Profile
	reachable bool
}

// surveyTiers notes any change to the fleet, and returns the room of each tier.
func (s *Scheduler) surveyTiers() (rooms []*tier.Room) {
	var fleet task.Resources
	marks := make([]fleetMark, 0, len(s.fleet))
	for _, name := range s.tierNames() {
		if child := s.child(name); child != nil {
			rooms, marks = append(rooms, &child.View.Room), append(marks, fleetMark{child.View.Profile, child.Reachable()})
			fleet = fleet.Plus(child.View.Profile.Total)
		}
	}
	if !slices.Equal(marks, s.fleet) {
		s.fleet = marks
		s.queue.FleetChanged()
		s.teams.SetFleet(fleet)
	}
	return rooms
}

// needOf says when the queue may pass a class by.
func needOf(cl *class) queue.Need {
	return queue.Need{
		Resources: cl.request.Needs, Priority: cl.Key.Priority,
		Preempts: slices.Contains(cl.route.WhenFull, routes.Preempt), Always: cl.failsFast() || cl.ownServer,
	}
}

// Fits implements queue.Server. It supposes that a task is short enough for any backfill.
func (p *pass) Fits(n *queue.Need) bool {
	return slices.ContainsFunc(p.rooms, func(room *tier.Room) bool {
		r := placement.Request{Needs: n.Resources, Priority: n.Priority, Mode: tier.Preempt, Timeout: 1}
		if n.Preempts && placement.HasRoom(&r, room) {
			return true
		}
		r.Mode = tier.Backlog
		return placement.HasRoom(&r, room)
	})
}

// Spent implements queue.Server.
func (p *pass) Spent() bool { return p.moves >= movesPerTurn || p.j.Full() }

// Serve implements queue.Server.
func (p *pass) Serve(l *line) queue.Outcome {
	p.moves++
	switch f := l.Head().Item.feed; {
	case p.overQuota(l) || (f != nil && f.Paused != nil && f.Paused()):
		return queue.Barred
	case f != nil && f.Server != nil:
		if f.Server.Serve() {
			return queue.Served
		}
		return queue.Barred
	case p.serve(l):
		return queue.Served
	case p.Suits(l):
		p.notePassedOver(l)
		if cl := l.Class.Data; p.firstMissed == nil && !cl.constrained && len(cl.request.Needs.Named) == 0 && !cl.Key.Spare {
			p.firstMissed = l
		}
		return queue.NoRoom
	}
	return queue.Unsuited
}

// Suits implements queue.Server.
func (p *pass) Suits(l *line) bool { return p.suitsAnyTier(l) }

// suitsAnyTier reports whether a line may run somewhere, for all that is known, before the fleet changes.
func (s *Scheduler) suitsAnyTier(l *line) bool {
	cl := l.Class.Data
	return cl.Need.Always || slices.ContainsFunc(s.tiersOf(cl.route), func(name string) bool {
		child := s.child(name)
		if child == nil || !child.Reported() || s.mayGrow(cl, name) {
			return true
		}
		return placement.Suits(&cl.request, &child.View).OK() && (!cl.refusedForGood(name, child) || l.Siblings() <= fewLines)
	})
}
