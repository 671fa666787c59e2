// Package seats owns the arithmetic of surveys: how many ranks fit where, which seats are the best, and
// what a gang should do with those that it is shown. It does no I/O.
package seats

import (
	"cmp"
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// Fit returns how many times needs, which has some CPU, fits in room. It stops at the largest gang.
func Fit(room, needs task.Resources) int {
	n := min(room.MilliCPU/needs.MilliCPU, task.MaxGangRanks)
	if needs.Memory > 0 {
		n = min(n, room.Memory/needs.Memory)
	}
	for name, each := range needs.Named {
		if each > 0 {
			n = min(n, room.Named[name]/each)
		}
	}
	return int(n)
}

// Times returns what n ranks take.
func Times(needs task.Resources, n int) task.Resources {
	// No node has this much, and sums of such amounts stay within range.
	const most = 1 << 56
	times := func(each int64) int64 { return min(each, most/int64(max(n, 1))) * int64(n) }
	whole := task.Resources{MilliCPU: times(needs.MilliCPU), Memory: times(needs.Memory)}
	if len(needs.Named) > 0 {
		whole.Named = make(map[string]int64, len(needs.Named))
		for name, each := range needs.Named {
			whole.Named[name] = times(each)
		}
	}
	return whole
}

// MaxPer returns how many of a gang's ranks may be below one tier of this level, or 0 for any number.
func MaxPer(p *task.Placement, level string) int {
	if p.Group == "" || cmp.Or(p.Apart, task.ApartNode) != level {
		return 0
	}
	return max(p.MaxPer, 1)
}

// OnNode returns how many of a survey's ranks a node with this room can take.
func OnNode(s *tier.Survey, room task.Resources) int {
	return min(Fit(room, s.Needs), cmp.Or(MaxPer(&s.Placement, task.ApartNode), s.Ranks), s.Ranks)
}

// Request describes one of a survey's ranks, for placement.
func Request(s *tier.Survey) placement.Request {
	spec := task.Spec{Resources: task.Request(s.Needs), Placement: &s.Placement, Timeout: s.Timeout, Labels: s.Labels}
	work := tier.Work{Spec: &spec, Priority: s.Gang.Priority, Requires: s.Requires, Path: s.Path, Inherited: s.Inherited}
	return placement.NewRequest(&work, &tier.Offer{})
}

// Wants reports whether the survey asks for this kind of seat.
func Wants(s *tier.Survey, kind tier.SeatKind) bool { return slices.Contains(s.Kinds, kind) }

// compare orders seats by how soon they are free. The survey lists the kinds from the best.
func compare(s *tier.Survey, a, b tier.Seat) int {
	return cmp.Or(cmp.Compare(slices.Index(s.Kinds, a.Kind), slices.Index(s.Kinds, b.Kind)), cmp.Compare(a.Wait, b.Wait))
}

// Trim puts an answer's seats in order, and keeps the best. Twice as many as there are ranks leave a
// gang that waits a choice among those that are free in time.
func Trim(s *tier.Survey, answer *tier.Answer) {
	slices.SortFunc(answer.Seats, func(a, b tier.Seat) int {
		return cmp.Or(compare(s, a, b), cmp.Compare(b.Ranks, a.Ranks), cmp.Compare(a.Path, b.Path))
	})
	answer.Seats = slices.Clip(answer.Seats[:min(len(answer.Seats), 2*s.Ranks)])
}

// Limit leaves room for at most so many ranks in an answer that is in order. Zero is no limit.
func Limit(answer *tier.Answer, ranks int) {
	if ranks > 0 {
		answer.Capacity, answer.Seats = min(answer.Capacity, ranks), First(answer.Seats, ranks)
	}
}

// First returns a copy of the first seats, with room for at most so many ranks.
func First(seats []tier.Seat, ranks int) (first []tier.Seat) {
	for _, seat := range seats {
		if seat.Ranks = min(seat.Ranks, ranks); seat.Ranks > 0 {
			first, ranks = append(first, seat), ranks-seat.Ranks
		}
	}
	return first
}

// Count returns how many ranks the seats take.
func Count(seats []tier.Seat) (ranks int) {
	for _, seat := range seats {
		ranks += seat.Ranks
	}
	return ranks
}

// Better reports whether a gang that must stay within one of two places is better off in the first,
// given their seats in order: it fits, or starts sooner, or takes fewer nodes.
func Better(s *tier.Survey, a, b []tier.Seat) bool {
	a, b = First(a, s.Ranks), First(b, s.Ranks)
	if order := cmp.Compare(Count(a), Count(b)); order != 0 || len(a) == 0 {
		return order > 0
	}
	return cmp.Or(compare(s, a[len(a)-1], b[len(b)-1]), cmp.Compare(len(a), len(b))) < 0
}
