package leaf

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func sum(attempts []*attempt) (total task.Resources) {
	for _, a := range attempts {
		total = total.Plus(a.Needs())
	}
	return total
}

func TestVictimsAreLowerEnoughAndNoMoreThanNeeded(t *testing.T) {
	for seed := range uint64(2000) {
		r, c := rand.New(rand.NewPCG(seed, 0)), &Core{}
		shape := func(scale int64) task.Resources {
			return task.Resources{MilliCPU: 1000 * (1 + r.Int64N(scale)), Memory: r.Int64N(scale) * int64(seed%2)}
		}
		for range r.IntN(9) {
			work := &tier.Work{Spec: &task.Spec{Resources: task.Request(shape(4))}, Priority: r.IntN(4), Preemptible: r.IntN(5) > 0}
			c.launched = append(c.launched, &attempt{Work: work})
		}
		short, candidates := shape(9), c.evictable(3)
		victims, enough := pickVictims(slices.Clone(candidates), short)
		if enough != sum(candidates).Covers(short) || enough != sum(victims).Covers(short) || (!enough && len(victims) > 0) {
			t.Fatalf("seed %d: %d victims for %v, enough: %v", seed, len(victims), short, enough)
		}
		highest := 0
		for _, v := range victims {
			if highest = max(highest, v.Work.Priority); v.Work.Priority >= 3 || !v.Work.Preemptible || sum(victims).Minus(v.Needs()).Covers(short) {
				t.Fatalf("seed %d: %+v is a needless or forbidden victim", seed, v.Work)
			}
		}
		upTo := func(priority int) []*attempt {
			return slices.DeleteFunc(slices.Clone(candidates), func(a *attempt) bool { return a.Work.Priority > priority })
		}
		if enough && sum(upTo(highest-1)).Covers(short) {
			t.Fatalf("seed %d: priority %d is evicted, where lower ones would do", seed, highest)
		}
		// With one resource the fewest are the largest.
		largest := upTo(highest)
		slices.SortFunc(largest, func(a, b *attempt) int { return int(b.Needs().MilliCPU - a.Needs().MilliCPU) })
		if enough && seed%2 == 0 && sum(largest[:len(victims)-1]).Covers(short) {
			t.Fatalf("seed %d: fewer than %d would do", seed, len(victims))
		}
	}
}
