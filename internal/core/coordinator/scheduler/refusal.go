package scheduler

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// A summary is rough, so a tier may refuse what it seemed to have room for. The class is then
// offered to it again once it reports a change, or failing that after a pause that doubles.
const (
	firstPause = 100 * time.Millisecond
	lastPause  = 30 * time.Second
	// A constrained class has at most its window of offers unanswered. It grows with each start.
	firstWindow = 16
)

// way is a tier, asked for free room or for preemption.
type way struct {
	tier    string
	preempt bool
}

// summaryMark is what a summary was when an offer was made. News that came with the refusal counts as new.
type summaryMark struct {
	turnover uint64
	profile  *tier.Profile
}

func markOf(child *downlink.Child) summaryMark {
	return summaryMark{child.View.Room.Turnover, child.View.Profile}
}

// block is a tier's last refusal of a class.
type block struct {
	seen     summaryMark
	at       time.Time
	pause    time.Duration
	reason   task.Reason
	message  string
	refusals []task.Refusal
}

// contention is how a class has fared.
type contention struct {
	blocks map[way]*block
	window int
	// stalled is when it was first found without room since one of its tasks last started, and
	// stalledAt the sum of its tiers' turnovers then.
	stalled   time.Time
	stalledAt uint64
	passed    bool
	// recalled is whether a reservation of its was given up for free room, and misled whether a
	// refusal followed. Then it keeps its reservations, or it might never start.
	recalled, misled bool
}

func (cl *class) windowIsFull() bool { return cl.constrained && cl.Offered() >= cl.window }

func (s *Scheduler) blocked(cl *class, w way, child *downlink.Child) bool {
	b := cl.blocks[w]
	if b == nil {
		return false
	}
	now := markOf(child)
	if now.profile != b.seen.profile || (now.turnover != b.seen.turnover && b.reason != task.ReasonUnsatisfiable) {
		return !s.nextPass.Await(b.at.Add(min((b.pause-firstPause)/16, time.Second)))
	}
	return !s.nextPass.Await(b.at.Add(b.pause))
}

func (s *Scheduler) noteRefusal(a *Attempt, r *tier.Report) {
	cl := a.class
	if cl == nil {
		return
	}
	if a.recalled {
		cl.recalled = true
		return
	}
	cl.window, cl.misled = max(cl.window/2, 1), cl.recalled
	ways := []way{{a.Tier, false}}
	if a.Offer.Mode == tier.Preempt || r.Reason == task.ReasonUnsatisfiable {
		ways = append(ways, way{a.Tier, true})
	}
	if cl.failsFast() && !s.mayGrow(cl, a.Tier) {
		a.task.tried = append(a.task.tried, ways...)
	}
	if cl.blocks == nil {
		cl.blocks = map[way]*block{}
	}
	for _, w := range ways {
		pause := firstPause
		if b := cl.blocks[w]; b != nil {
			// Offers that were made together are refused together, and count once.
			if pause = b.pause; !a.since.Before(b.at) {
				pause = min(2*pause, lastPause)
			}
		}
		cl.blocks[w] = &block{seen: a.seen, at: s.j.Now, pause: pause, reason: r.Reason, message: r.Message, refusals: r.Refusals}
	}
}

func (s *Scheduler) noteStart(a *Attempt) {
	if cl := a.class; cl != nil {
		cl.window++
		for _, preempt := range [...]bool{false, true} {
			if b := cl.blocks[way{a.Tier, preempt}]; b != nil {
				b.pause = firstPause
			}
		}
		// A start that took a reservation shows that the rest will need theirs.
		if a.Offer.Mode != tier.Reserve {
			cl.stalled = time.Time{}
		}
	}
	s.leaveClass(a)
}

func (s *Scheduler) countOffer(cl *class, t *Task, n int) {
	if s.queue.CountOffered(cl.Class, n); !cl.Key.Spare {
		t.Owner.Count(Offered, n)
	}
}

// leaveClass notes that an offer has had its answer.
func (s *Scheduler) leaveClass(a *Attempt) {
	if a.Offer.Mode == tier.Reserve {
		s.reserved = slices.DeleteFunc(s.reserved, func(other *Attempt) bool { return other == a })
	}
	if a.class != nil {
		s.countOffer(a.class, a.task, -1)
		a.class, s.stale = nil, true
	}
}
