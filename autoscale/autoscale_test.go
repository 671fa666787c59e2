package autoscale

import (
	"flag"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func TestMain(m *testing.M) {
	// These are defaults, which the command line overrides.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func cores(n int) task.Resources { return task.Resources{MilliCPU: 1000 * int64(n)} }

func grow(n, count int) tier.Demand { return tier.Demand{Needs: cores(n), Count: count, Grow: true} }

func TestDecide(t *testing.T) {
	ssd := map[string]string{"disk": "ssd"}
	idle := func(name string, state State, d time.Duration) Node {
		return Node{Name: name, State: state, Free: cores(4), Idle: d}
	}
	below := func(name string, free, nodes int) Node {
		return Node{Name: name, Free: cores(free), Growth: []tier.Growth{{Node: cores(4), Nodes: nodes}}}
	}
	apart, onSSD := grow(1, 3), grow(1, 1)
	apart.MaxPerNode, onSSD.Require = 1, ssd
	for name, c := range map[string]struct {
		pool   Pool
		demand []tier.Demand
		want   Plan
	}{
		"from zero":             {Pool{Max: 9}, []tier.Demand{grow(1, 5)}, Plan{Start: 2, Waiting: 5}},
		"a slow boot":           {Pool{Max: 9, Nodes: []Node{{State: Booting}}}, []tier.Demand{grow(4, 1)}, Plan{Waiting: 1}},
		"demands add up":        {Pool{Max: 9}, []tier.Demand{grow(1, 2), grow(3, 2), grow(3, 1)}, Plan{Start: 3, Waiting: 5}},
		"too large":             {Pool{Max: 9}, []tier.Demand{grow(5, 1)}, Plan{}},
		"not asked to grow":     {Pool{Max: 9}, []tier.Demand{{Needs: cores(1), Count: 9}}, Plan{}},
		"a missing label":       {Pool{Max: 9}, []tier.Demand{onSSD}, Plan{}},
		"room without a label":  {Pool{Max: 9, Labels: ssd, Nodes: []Node{{Free: cores(8)}}}, []tier.Demand{onSSD}, Plan{Start: 1, Waiting: 1}},
		"room in small pieces":  {Pool{Max: 9, Nodes: []Node{{Free: cores(8), Shapes: []task.Resources{cores(1)}}}}, []tier.Demand{grow(2, 1)}, Plan{Start: 1, Waiting: 1}},
		"one for each node":     {Pool{Max: 9, Nodes: []Node{{State: Active, Free: cores(3), Busy: true}}}, []tier.Demand{apart}, Plan{Start: 3, Waiting: 3}},
		"leaving counts to max": {Pool{Max: 2, Nodes: []Node{{State: Leaving, Free: cores(4)}}}, []tier.Demand{grow(4, 5)}, Plan{Start: 1, Waiting: 5}},
		"a huge queue":          {Pool{Max: 100_000}, []tier.Demand{grow(1, math.MaxInt)}, Plan{Start: 100_000, Waiting: maxCount}},
		"min":                   {Pool{Min: 2, Max: 9, Nodes: []Node{idle("a", Retiring, 0)}}, nil, Plan{Start: 1, Keep: []string{"a"}}},
		"kept, not bought":      {Pool{Max: 9, Nodes: []Node{idle("a", Retiring, 0)}}, []tier.Demand{grow(1, 1)}, Plan{Keep: []string{"a"}}},
		"at the idle deadline":  {Pool{Max: 9, Nodes: []Node{idle("a", Active, time.Hour)}}, []tier.Demand{grow(1, 1)}, Plan{}},
		"longest idle first": {
			Pool{Min: 2, Max: 9, Nodes: []Node{idle("a", Active, time.Hour), idle("b", Active, 2*time.Hour), idle("c", Active, 0), idle("d", Fixed, 3*time.Hour)}},
			nil, Plan{Retire: []string{"b"}},
		},
		"to whoever has bought already": {
			Pool{Max: 9, Nodes: []Node{below("a", 0, 9), {Name: "b", Growth: []tier.Growth{{Node: cores(4), Nodes: 9, Booting: 1}}}}}, []tier.Demand{grow(1, 4)},
			Plan{Waiting: 4, Pass: map[string][]tier.Demand{"b": {grow(1, 4)}}},
		},
		"shares": {
			Pool{Nodes: []Node{below("a", 0, 1), below("b", 2, 9), below("c", 0, 9), {Name: "n", Free: cores(1)}}}, []tier.Demand{grow(1, 10)},
			Plan{Waiting: 7, Pass: map[string][]tier.Demand{"a": {grow(1, 4)}, "b": {grow(1, 5)}}},
		},
	} {
		c.pool.Node, c.pool.IdleAfter = cores(4), time.Minute
		if got := Decide(c.pool, c.demand); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func drawResources(t *rapid.T, least, most int) task.Resources {
	r := cores(rapid.IntRange(least, most).Draw(t, "cores"))
	r.Memory = rapid.Int64Range(0, int64(most)).Draw(t, "memory") << 30
	if rapid.IntRange(0, 3).Draw(t, "has gpu") == 0 {
		r.Named = map[string]int64{"gpu": rapid.Int64Range(1, 2).Draw(t, "gpu")}
	}
	return r
}

func drawDemand(t *rapid.T) (demand []tier.Demand) {
	for range rapid.IntRange(0, 5).Draw(t, "demands") {
		demand = append(demand, tier.Demand{
			Needs: drawResources(t, 1, 6), Count: rapid.IntRange(1, 30).Draw(t, "count"), Grow: true,
			MaxPerNode: rapid.SampledFrom([]int{0, 0, 0, 1, 2}).Draw(t, "per node"),
		})
	}
	return demand
}

func drawPool(t *rapid.T, states ...State) Pool {
	pool := Pool{Max: rapid.IntRange(0, 60).Draw(t, "max"), IdleAfter: 5, Node: drawResources(t, 2, 16)}
	pool.Min = rapid.IntRange(0, min(pool.Max, 4)).Draw(t, "min")
	for i := range rapid.IntRange(0, 8).Draw(t, "nodes") {
		n := Node{Name: fmt.Sprint("n", i), State: rapid.SampledFrom(states).Draw(t, "state"), Free: pool.Node}
		if n.Busy = n.State != Retiring && rapid.Bool().Draw(t, "busy"); n.Busy {
			n.Free = n.Free.Minus(drawResources(t, 1, 16))
		} else {
			n.Idle = time.Duration(rapid.IntRange(0, 10).Draw(t, "idle"))
		}
		pool.Nodes = append(pool.Nodes, n)
	}
	return pool
}

// after returns the pool once a plan has been carried out, with its new nodes in a state.
func after(pool Pool, plan Plan, state State) Pool {
	pool.Nodes = slices.Clone(pool.Nodes)
	for i, n := range pool.Nodes {
		if slices.Contains(plan.Retire, n.Name) {
			pool.Nodes[i].State = Retiring
		} else if slices.Contains(plan.Keep, n.Name) {
			pool.Nodes[i].State, pool.Nodes[i].Idle = Active, 0
		}
	}
	for i := range plan.Start {
		pool.Nodes = append(pool.Nodes, Node{Name: fmt.Sprint("new", i), State: state, Free: pool.Node})
	}
	return pool
}

func TestPlansKeepTheLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool := drawPool(t, Fixed, Booting, Active, Retiring, Leaving)
		plan := Decide(pool, drawDemand(t))
		next := after(pool, plan, Booting)
		all := next.count(Booting, Active, Retiring, Leaving)
		if plan.Start > 0 && all > pool.Max {
			t.Fatalf("%+v makes %d nodes", plan, all)
		}
		if next.count(Booting, Active) < pool.Min && (all < pool.Max || next.count(Retiring) > 0) {
			t.Fatalf("%+v leaves the pool short of its Min", plan)
		}
		for _, n := range pool.Nodes {
			if slices.Contains(plan.Retire, n.Name) && (n.State != Active || n.Busy || n.Idle < pool.IdleAfter) {
				t.Fatalf("%+v is retired", n)
			}
		}
	})
}

func TestNothingIsBoughtTwiceOrTakenBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool, demand := drawPool(t, Fixed, Booting, Active, Retiring, Leaving), drawDemand(t)
		plan := Decide(pool, demand)
		for _, state := range []State{Booting, Active} {
			again := Decide(after(pool, plan, state), demand)
			if again.Start > 0 || len(again.Keep) > 0 || slices.ContainsFunc(again.Retire, func(name string) bool { return slices.Contains(plan.Keep, name) }) {
				t.Fatalf("after %+v comes %+v", plan, again)
			}
		}
	})
}

// The runs of nodes that pack works on must come to the same as first fit, one task at a time.
func TestStartsWhatFirstFitNeeds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool, demand := Pool{Max: 1000, Node: drawResources(t, 2, 16)}, drawDemand(t)
		var free []task.Resources
		for _, d := range largestFirst(demand, pool.Node) {
			placed := map[int]int{}
			for n, left := 0, d.Count; left > 0 && pool.Node.Covers(d.Needs); {
				if n == len(free) {
					free = append(free, pool.Node)
				}
				if free[n].Covers(d.Needs) && (d.MaxPerNode == 0 || placed[n] < d.MaxPerNode) {
					free[n], placed[n], left = free[n].Minus(d.Needs), placed[n]+1, left-1
				} else {
					n++
				}
			}
		}
		if plan := Decide(pool, demand); plan.Start != len(free) {
			t.Fatalf("%d nodes are started, want %d", plan.Start, len(free))
		}
	})
}

func TestEachTaskIsPassedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pool Pool
		for i := range rapid.IntRange(1, 4).Draw(t, "children") {
			growth := tier.Growth{Node: drawResources(t, 2, 16), Nodes: rapid.IntRange(1, 10).Draw(t, "nodes")}
			pool.Nodes = append(pool.Nodes, Node{Name: fmt.Sprint("z", i), Growth: []tier.Growth{growth}})
		}
		demand := drawDemand(t)
		for i := range demand {
			demand[i].Priority = i
		}
		left, plan := slices.Clone(demand), Decide(pool, demand)
		for _, n := range pool.Nodes {
			for _, d := range plan.Pass[n.Name] {
				if left[d.Priority].Count -= d.Count; left[d.Priority].Count < 0 || !n.Growth[0].Node.Covers(d.Needs) {
					t.Fatalf("%s is given %+v", n.Name, d)
				}
			}
		}
		// What nobody is given could not have been met by a child that is given nothing.
		for _, n := range pool.Nodes {
			for _, d := range left {
				if d.Count > 0 && len(plan.Pass[n.Name]) == 0 && n.Growth[0].Node.Covers(d.Needs) {
					t.Fatalf("%s is given none of %+v", n.Name, d)
				}
			}
		}
	})
}
