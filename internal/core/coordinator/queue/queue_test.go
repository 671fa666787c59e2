package queue

import (
	"slices"
	"testing"
)

type age int

func (a age) Before(other age) bool { return a < other }

type class = Class[age, struct{}]

func fill(q *Queue[age, struct{}], key Key, ages ...age) *class {
	cl, _ := q.Class(key)
	for _, a := range ages {
		q.Add(cl, a, 1)
	}
	return cl
}

func TestAPassGoesByPriorityThenAgeAndPassesWhatCannotRun(t *testing.T) {
	var q Queue[age, struct{}]
	fill(&q, Key{Priority: 9, Spare: true}, 0)
	fill(&q, Key{MilliCPU: 1}, 5, 2)
	fill(&q, Key{MilliCPU: 2}, 3, 4)
	fill(&q, Key{Priority: 1}, 8)
	huge := fill(&q, Key{MilliCPU: 99}, 1, 6)
	var served []age
	more := q.Serve(100, func(cl *class) bool {
		if cl == huge {
			return false
		}
		served = append(served, cl.Head().Item)
		q.Remove(cl.Head())
		return true
	})
	if want := []age{8, 2, 3, 4, 5, 0}; more || !slices.Equal(served, want) || huge.Count() != 2 {
		t.Errorf("served %v, want %v", served, want)
	}
}

func TestAPassStopsAtItsLimitAndSurvivesAClassEmptiedFromAside(t *testing.T) {
	var q Queue[age, struct{}]
	first, other := fill(&q, Key{MilliCPU: 1}, 1, 3, 4), fill(&q, Key{MilliCPU: 2}, 2)
	more := q.Serve(2, func(cl *class) bool {
		if q.Remove(cl.Head()); other.Head() != nil {
			q.Remove(other.Head())
		}
		return true
	})
	if !more || first.Count() != 1 || first.Head().Item != 4 {
		t.Errorf("more is %v, and %d are left", more, first.Count())
	}
}

func TestAPlaceKnowsHowManyAreAhead(t *testing.T) {
	var q Queue[age, struct{}]
	cl, _ := q.Class(Key{})
	many, last := q.Add(cl, 1, 10), q.Add(cl, 2, 1)
	many.Advance()
	many.SetWeight(9)
	if many.Ahead(3) != 3 || last.Ahead(0) != 9 || cl.Count() != 10 {
		t.Errorf("%d and %d are ahead, of %d", many.Ahead(3), last.Ahead(0), cl.Count())
	}
}
