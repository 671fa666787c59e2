package leaf

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func TestHoldingsAreTheSumsOfWhatIsLaunched(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var h holdings
		var launched []*attempt
		for range 60 {
			switch i := r.IntN(len(launched) + 2); {
			case i >= len(launched):
				needs := task.Request{MilliCPU: 1 + r.Int64N(4000), Memory: r.Int64N(1 << 30)}
				if r.IntN(3) == 0 {
					needs.Named = map[string]int64{"gpu": 1 + r.Int64N(2)}
				}
				a := &attempt{Work: &tier.Work{Spec: &task.Spec{Resources: needs}, Priority: r.IntN(4), Preemptible: r.IntN(4) > 0}}
				launched = append(launched, a)
				h.add(a)
			case r.IntN(3) == 0:
				h.dismiss(launched[i])
			default:
				h.remove(launched[i])
				launched = slices.Delete(launched, i, i+1)
			}
			only := func(keep func(*attempt) bool) task.Resources {
				return sum(slices.DeleteFunc(slices.Clone(launched), func(a *attempt) bool { return !keep(a) }))
			}
			var bands []tier.Band
			for priority := range 4 {
				total := only(func(a *attempt) bool { return a.Work.Priority == priority && a.Work.Preemptible && !a.Local.dismissed })
				if !total.IsZero() {
					bands = append(bands, tier.Band{Priority: priority, Total: total})
				}
			}
			used, leaving := sum(launched), only(func(a *attempt) bool { return a.Local.dismissed })
			sameBand := func(a, b tier.Band) bool { return a.Priority == b.Priority && a.Total.Equal(b.Total) }
			if !h.used.Equal(used) || len(h.used.Named) != len(used.Named) || !h.leaving.Equal(leaving) || !slices.EqualFunc(h.yielding, bands, sameBand) {
				t.Fatalf("seed %d: holdings are %+v, not %v, %v and %v", seed, h, used, leaving, bands)
			}
		}
	}
}
