package seats

import (
	"cmp"
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Step is what a gang can do with the seats that it is shown.
type Step int

// The steps.
const (
	// Nothing means that there are too few seats, even for one that waits.
	Nothing Step = iota
	// Take means that every rank can have room now.
	Take
	// Grow means that it can once pools have grown, and Gather once tasks have ended.
	Grow
	Gather
)

// Plan is a gang's next step.
type Plan struct {
	Step Step
	// Seats are those to take, one for each node and by path, or else those to keep.
	Seats []tier.Seat
	// Free is how many ranks have room now. Wait, unless zero, is how long until all have.
	Free int
	Wait task.Duration
}

// Choose plans from seats that are in order. Nothing is preempted and no pool grows, unless the whole
// gang then fits.
func Choose(s *tier.Survey, all []tier.Seat) Plan {
	best, free := First(all, s.Ranks), ofKind(all, tier.SeatFree)
	plan := Plan{Free: min(Count(free), s.Ranks)}
	switch {
	case Count(best) < s.Ranks:
	case plan.Free == s.Ranks && s.Placement.Strategy == task.Spread:
		plan.Step, plan.Seats = Take, byNode(spread(free, s.Ranks))
	case plan.Free == s.Ranks:
		plan.Step, plan.Seats = Take, byNode(pack(free, s.Ranks))
	case best[len(best)-1].Kind == tier.SeatUntimed:
		// Nobody knows which will be free first, so it waits on more than it needs.
		plan.Step, plan.Seats = Gather, First(withoutGrowth(all), 2*s.Ranks)
	case best[len(best)-1].Kind == tier.SeatTimed:
		plan.Step = Gather
		plan.Seats, plan.Wait = justInTime(all, s.Ranks, best[len(best)-1].Wait)
	case len(ofKind(best, tier.SeatGrow)) > 0:
		plan.Step, plan.Seats = Grow, best
	default:
		plan.Step, plan.Seats = Take, byNode(best)
	}
	return plan
}

func ofKind(seats []tier.Seat, kind tier.SeatKind) []tier.Seat {
	return slices.DeleteFunc(slices.Clone(seats), func(seat tier.Seat) bool { return seat.Kind != kind })
}

func withoutGrowth(seats []tier.Seat) []tier.Seat {
	return slices.DeleteFunc(slices.Clone(seats), func(seat tier.Seat) bool { return seat.Kind == tier.SeatGrow })
}

// pack takes the largest seats, and for the last ranks the smallest that will do.
func pack(free []tier.Seat, ranks int) []tier.Seat {
	taken := First(free, ranks)
	last := &taken[len(taken)-1]
	least := free[len(taken)-1].Ranks
	for _, seat := range free[len(taken):] {
		if seat.Ranks >= last.Ranks && seat.Ranks < least {
			last.Path, least = seat.Path, seat.Ranks
		}
	}
	return taken
}

// spread deals the ranks out as evenly as the seats allow.
func spread(free []tier.Seat, ranks int) []tier.Seat {
	taken := slices.Clone(free[:min(len(free), ranks)])
	for i := len(taken) - 1; i >= 0; i-- {
		taken[i].Ranks = min(taken[i].Ranks, ranks/(i+1))
		ranks -= taken[i].Ranks
	}
	return taken
}

// byNode joins the seats of each node into one, of the worst of their kinds.
func byNode(seats []tier.Seat) (nodes []tier.Seat) {
	slices.SortStableFunc(seats, func(a, b tier.Seat) int { return cmp.Compare(a.Path, b.Path) })
	for _, seat := range seats {
		if last := len(nodes) - 1; last >= 0 && nodes[last].Path == seat.Path {
			nodes[last].Ranks, nodes[last].Kind = nodes[last].Ranks+seat.Ranks, max(nodes[last].Kind, seat.Kind)
		} else {
			nodes = append(nodes, seat)
		}
	}
	return nodes
}

// justInTime picks, for a gang that can start after wait, the seats that come free last. So what is
// free sooner, and is not needed, stays open to all. It adds the untimed seats, which may let it start early.
func justInTime(all []tier.Seat, ranks int, wait task.Duration) (kept []tier.Seat, latest task.Duration) {
	// Tasks that were started together end only nearly together.
	limit := wait + wait/1000
	inTime := slices.DeleteFunc(withoutGrowth(all), func(seat tier.Seat) bool { return seat.Kind == tier.SeatUntimed || seat.Wait > limit })
	slices.Reverse(inTime)
	kept = First(inTime, ranks)
	return append(kept, First(ofKind(all, tier.SeatUntimed), ranks)...), max(kept[0].Wait, wait)
}
