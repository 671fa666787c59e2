// Package summary owns the arithmetic of summaries: merging those of children into one of the same
// size, and taking from one what has been offered since. Whatever it rounds, it rounds up, so that
// room is never hidden. It does no I/O, and never modifies a slice or map that it is given.
package summary

import (
	"cmp"
	"slices"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	maxShapes = 6
	maxBands  = 4
)

// Merge returns the room of two sets of nodes.
func Merge(a, b *tier.Room) tier.Room {
	merged := tier.Room{
		Free:        a.Free.Plus(b.Free),
		Backlog:     a.Backlog.Plus(b.Backlog),
		Held:        mergeBands(a.Held, b.Held),
		Preemptible: mergeBands(a.Preemptible, b.Preemptible),
		Ganged:      a.Ganged.Plus(b.Ganged),
		Backfill:    mergeBackfill(a.Backfill, b.Backfill),
		Used:        a.Used.Plus(b.Used),
		Attempts:    a.Attempts + b.Attempts,
		Unstarted:   a.Unstarted + b.Unstarted,
		MilliLoad:   a.MilliLoad + b.MilliLoad,
		Turnover:    a.Turnover + b.Turnover,
	}
	// Every task needs some CPU, so room with none is no shape.
	for _, room := range [...]*tier.Room{a, b} {
		if len(room.Shapes) == 0 && room.Free.MilliCPU > 0 {
			merged.Shapes = addShape(merged.Shapes, room.Free)
		}
		for _, shape := range room.Shapes {
			merged.Shapes = addShape(merged.Shapes, shape)
		}
	}
	return merged
}

// addShape adds to shapes, which it may modify, so that none covers another.
func addShape(shapes []task.Resources, shape task.Resources) []task.Resources {
	if AnyCovers(shapes, shape) {
		return shapes
	}
	shapes = append(slices.DeleteFunc(shapes, shape.Covers), shape)
	if len(shapes) <= maxShapes {
		return shapes
	}
	// Too many: the two that are most alike become one that covers both.
	first, second, least := 0, 1, distance(shapes[0], shapes[1])
	for i := range shapes {
		for k := i + 1; k < len(shapes); k++ {
			if d := distance(shapes[i], shapes[k]); d < least {
				first, second, least = i, k, d
			}
		}
	}
	joined := shapes[first].Max(shapes[second])
	return append(slices.DeleteFunc(shapes, joined.Covers), joined)
}

// distance sums the relative differences of each resource, in thousandths.
func distance(a, b task.Resources) int64 {
	apart := func(x, y int64) int64 { return int64(1000 * float64(max(x, y)-min(x, y)) / float64(max(x, y, 1))) }
	d := apart(a.MilliCPU, b.MilliCPU) + apart(a.Memory, b.Memory)
	for name := range a.Max(b).Named {
		d += apart(a.Named[name], b.Named[name])
	}
	return d
}

// AnyCovers reports whether one of the shapes covers needs.
func AnyCovers(shapes []task.Resources, needs task.Resources) bool {
	return slices.ContainsFunc(shapes, func(shape task.Resources) bool { return shape.Covers(needs) })
}

// BandFor returns the band that a task of this priority could use, which may be empty.
func BandFor(bands []tier.Band, priority int) tier.Band {
	for _, band := range slices.Backward(bands) {
		if band.Priority < priority {
			return band
		}
	}
	return tier.Band{}
}

func mergeBands(a, b []tier.Band) []tier.Band {
	if len(a) == 0 {
		return b
	}
	if len(b) == 0 {
		return a
	}
	merged := slices.Concat(a, b)
	slices.SortFunc(merged, func(x, y tier.Band) int { return cmp.Compare(x.Priority, y.Priority) })
	merged = slices.CompactFunc(merged, func(x, y tier.Band) bool { return x.Priority == y.Priority })
	for i := range merged {
		x, y := BandFor(a, merged[i].Priority+1), BandFor(b, merged[i].Priority+1)
		merged[i].Total, merged[i].Largest = x.Total.Plus(y.Total), x.Largest.Max(y.Largest)
	}
	return FewBands(merged)
}

// FewBands bounds a list of bands, which it modifies, by joining those closest in priority.
func FewBands(bands []tier.Band) []tier.Band {
	for len(bands) > maxBands {
		closest := 0
		for i := range len(bands) - 1 {
			if bands[i+1].Priority-bands[i].Priority < bands[closest+1].Priority-bands[closest].Priority {
				closest = i
			}
		}
		bands[closest+1].Priority = bands[closest].Priority
		bands = slices.Delete(bands, closest, closest+1)
	}
	return bands
}

// HasFree reports whether needs fits the free room.
func HasFree(room *tier.Room, needs task.Resources) bool {
	return room.Free.Covers(needs) && (len(room.Shapes) == 0 || AnyCovers(room.Shapes, needs))
}

// HasBand reports whether needs fits once the bands below priority have given way.
func HasBand(room *tier.Room, bands []tier.Band, needs task.Resources, priority int) bool {
	band := BandFor(bands, priority)
	return band.Largest.Covers(needs) && room.Free.Plus(band.Total).Covers(needs)
}

// Take deducts an offer that the room does not yet reflect.
func Take(room *tier.Room, needs task.Resources, priority int, mode tier.Mode) {
	room.Attempts++
	room.Unstarted++
	switch {
	case HasFree(room, needs):
		room.Free, room.Used = room.Free.Minus(needs), room.Used.Plus(needs)
	case mode == tier.Backlog && !HasBand(room, room.Held, needs, priority) && (room.Backfill == nil || room.Backlog.Covers(needs)):
		room.Backlog = room.Backlog.Minus(needs)
	default:
		short := needs.Minus(room.Free)
		room.Free = room.Free.Minus(needs)
		room.Held, room.Preemptible = takeBands(room.Held, short), takeBands(room.Preemptible, short)
		room.Backfill = takeBackfill(room.Backfill, short)
	}
}

func takeBands(bands []tier.Band, amount task.Resources) []tier.Band {
	bands = slices.Clone(bands)
	for i := range bands {
		bands[i].Total = bands[i].Total.Minus(amount)
	}
	return bands
}

// Closed returns the room of a tier that takes no work.
func Closed(room *tier.Room) tier.Room {
	return tier.Room{Used: room.Used, Attempts: room.Attempts, Unstarted: room.Unstarted, MilliLoad: room.MilliLoad, Turnover: room.Turnover}
}

// Same reports whether two rooms say the same.
func Same(a, b *tier.Room) bool {
	sameBand := func(x, y tier.Band) bool {
		return x.Priority == y.Priority && x.Total.Equal(y.Total) && x.Largest.Equal(y.Largest)
	}
	return a.Turnover == b.Turnover && a.Attempts == b.Attempts && a.Unstarted == b.Unstarted && a.MilliLoad == b.MilliLoad &&
		(a.Yield == nil) == (b.Yield == nil) && (a.Yield == nil || *a.Yield == *b.Yield) &&
		a.Free.Equal(b.Free) && a.Backlog.Equal(b.Backlog) && a.Used.Equal(b.Used) &&
		a.Ganged.Equal(b.Ganged) && sameBackfill(a.Backfill, b.Backfill) &&
		slices.EqualFunc(a.Shapes, b.Shapes, task.Resources.Equal) &&
		slices.EqualFunc(a.Held, b.Held, sameBand) && slices.EqualFunc(a.Preemptible, b.Preemptible, sameBand)
}

// Rooms keeps the merge of many rooms, at a cost for each change that grows with their logarithm.
type Rooms struct {
	// tree is a binary heap in which each entry is the merge of its two children.
	tree  []tier.Room
	stale []bool
}

// Reset makes space for n empty rooms.
func (r *Rooms) Reset(n int) {
	n = max(n, 1)
	r.tree, r.stale = make([]tier.Room, 2*n), make([]bool, n)
}

// Set replaces the room at index i.
func (r *Rooms) Set(i int, room tier.Room) {
	i += len(r.stale)
	r.tree[i] = room
	for i /= 2; i > 0 && !r.stale[i]; i /= 2 {
		r.stale[i] = true
	}
}

// Total returns the merge of all.
func (r *Rooms) Total() tier.Room { return *r.refresh(1) }

func (r *Rooms) refresh(i int) *tier.Room {
	if i < len(r.stale) && r.stale[i] {
		r.tree[i], r.stale[i] = Merge(r.refresh(2*i), r.refresh(2*i+1)), false
	}
	return &r.tree[i]
}
