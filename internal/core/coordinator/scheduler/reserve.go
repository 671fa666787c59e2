package scheduler

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// firstHold is how long a node is kept waiting to empty before another is tried. It doubles each
// time, so that a task starts in the end however long the others run.
const firstHold = 5 * time.Minute

// passedOver reports whether the class has gone without a start for its route's reserve_after,
// while room came free that those ahead of it left, and it could not use. Where nothing ends, or
// all goes to those ahead, nobody is passed over. So is a line that has been owed room for as long.
func (s *Scheduler) passedOver(l *line) bool {
	var turnover uint64
	cl, left := l.Class.Data, false
	for _, name := range s.tiersOf(cl.route) {
		if child := s.child(name); child != nil {
			room := &child.View.Room
			turnover, left = turnover+room.Turnover, left || room.Free.MilliCPU > 0 || room.Backlog.MilliCPU > 0
		}
	}
	if cl.stalled.IsZero() {
		cl.stalled, cl.stalledAt, cl.passed = s.j.Now, turnover, false
	}
	cl.passed = cl.passed || (left && turnover != cl.stalledAt)
	after := time.Duration(cl.route.ReserveAfter)
	if s.isOwedRoom(l) {
		if l.Owed.IsZero() && left {
			l.Owed = s.j.Now
		}
	} else if s.lastServed != s.teamOf(l) {
		l.Owed = time.Time{}
	}
	if left && s.isOwedRoom(l) && s.nextPass.Await(l.Owed.Add(after)) {
		return true
	}
	return cl.passed && s.nextPass.Await(cl.stalled.Add(after)) && s.nextPass.Await(l.Head().Item.since().Add(after))
}

// isOwedRoom reports whether room last went to a team that would be ahead of the line's even if this
// started. Large tasks that only take over from each other would never gain on a flood of small ones.
func (s *Scheduler) isOwedRoom(l *line) bool {
	team := s.teamOf(l)
	return s.lastServed != nil && s.lastServed != team && team.Standing(l.Class.Data.request.Needs) <= s.lastServed.Standing(task.Resources{})
}

// leavesBacklog reports whether a line must leave the nodes' backlogs to a team that is owed them, and
// whose tasks are larger than what they have to spare. No core is idle meanwhile.
func (s *Scheduler) leavesBacklog(l *line) bool {
	first := s.firstMissed
	if first == nil || first.Head() == nil || first.Class.Data.route != l.Class.Data.route || first.Class.Key.Priority != l.Class.Key.Priority {
		return false
	}
	return s.teamOf(first).Standing(first.Class.Data.request.Needs) <= s.teamOf(l).Standing(task.Resources{})
}

// mayReserve keeps three quarters of a tier at work.
func (s *Scheduler) mayReserve(child *downlink.Child) bool {
	held := 0
	for _, a := range s.reserved {
		if a.Child == child.Peer.ID {
			held++
		}
	}
	return held < max(child.View.Profile.Active/4, 1)
}

func (s *Scheduler) holdFor(t *Task, cl *class) task.Duration {
	hold := firstHold << min(t.Touch().reservations, 10)
	t.reservations++
	if limit := time.Duration(cl.route.MaxWait); limit > 0 {
		hold = min(hold, max(limit-s.j.Now.Sub(t.readySince()), 0))
	}
	return task.Duration(hold)
}

// recallReservations asks back each attempt that waits on a node while another has room for it.
func (s *Scheduler) recallReservations() {
	for _, a := range s.reserved {
		if a.recalled || a.Cancel != nil || a.Run.Node != "" || (a.class != nil && a.class.misled) || a.since.Equal(s.j.Now) {
			continue
		}
		r := placement.NewRequest(s.workOf(a.task), &tier.Offer{Memory: a.Offer.Memory, Partition: a.task.Partition()})
		a.recalled = r.Node == "" && slices.ContainsFunc(s.tiersOf(s.routes[a.task.Route]), func(name string) bool {
			child := s.child(name)
			return child != nil && summary.HasFree(&child.View.Room, r.Needs) && child.Filter(&r).OK()
		})
		if a.recalled {
			s.childOf(a).Recall(a.Offer.ID)
		}
	}
}
