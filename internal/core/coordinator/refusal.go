package coordinator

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
	// A picky class has at most its window of offers unanswered. It grows with each start.
	firstWindow = 16
)

// way is a tier, asked for free room or for preemption.
type way struct {
	tier    string
	preempt bool
}

// sight is what a summary was when an offer was made. News that came with the refusal counts as new.
type sight struct {
	turnover uint64
	profile  *tier.Profile
}

func sightOf(child *downlink.Child) sight { return sight{child.View.Room.Turnover, child.View.Profile} }

// block is a tier's last refusal of a class.
type block struct {
	seen     sight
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
	// growing is the tier that is asked to grow for it.
	growing string
	// stalled is when it was first found without room since one of its tasks last started, and
	// stalledAt the sum of its tiers' turnovers then.
	stalled   time.Time
	stalledAt uint64
	passed    bool
	// recalled is whether a reservation of its was given up for free room, and misled whether a
	// refusal followed. Then it keeps its reservations, or it might never start.
	recalled, misled bool
}

func (c *Core) blocked(cl *class, w way, child *downlink.Child) bool {
	b := cl.blocks[w]
	if b == nil {
		return false
	}
	now := sightOf(child)
	if now.profile != b.seen.profile || (now.turnover != b.seen.turnover && b.reason != task.ReasonUnsatisfiable) {
		return !c.passBy(b.at.Add(min((b.pause-firstPause)/16, time.Second)))
	}
	return !c.passBy(b.at.Add(b.pause))
}

func (c *Core) noteRefusal(a *attempt, r *tier.Report) {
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
	if cl.failsFast() && !c.mayGrow(cl, a.Tier) {
		a.entry.tried = append(a.entry.tried, ways...)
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
		cl.blocks[w] = &block{seen: a.seen, at: c.j.Now, pause: pause, reason: r.Reason, message: r.Message, refusals: r.Refusals}
	}
}

func (c *Core) noteStart(a *attempt) {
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
	c.leaveClass(a)
}

func (cl *class) countOffer(e *entry, n int) {
	if cl.offered += n; e.stage != nil && !cl.key.spare {
		e.stage.job.offered += n
	}
}

// leaveClass notes that an offer has had its answer.
func (c *Core) leaveClass(a *attempt) {
	if a.Offer.Mode == tier.Reserve {
		c.reserved = slices.DeleteFunc(c.reserved, func(other *attempt) bool { return other == a })
	}
	if a.class != nil {
		a.class.countOffer(a.entry, -1)
		a.class, c.stale = nil, true
	}
}
