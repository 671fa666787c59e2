package summary

import (
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// HasBackfill reports whether needs fits in room that gangs lend to an attempt with this timeout.
func HasBackfill(room *tier.Room, needs task.Resources, timeout task.Duration) bool {
	b := room.Backfill
	return b != nil && timeout > 0 && timeout <= b.For && b.Largest.Covers(needs) && room.Free.Plus(b.Total).Covers(needs)
}

func mergeBackfill(a, b *tier.Backfill) *tier.Backfill {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return &tier.Backfill{Total: a.Total.Plus(b.Total), Largest: a.Largest.Max(b.Largest), For: max(a.For, b.For)}
}

func takeBackfill(b *tier.Backfill, amount task.Resources) *tier.Backfill {
	if b == nil {
		return nil
	}
	return &tier.Backfill{Total: b.Total.Minus(amount), Largest: b.Largest, For: b.For}
}

func sameBackfill(a, b *tier.Backfill) bool {
	return a == b || (a != nil && b != nil && a.For == b.For && a.Total.Equal(b.Total) && a.Largest.Equal(b.Largest))
}
