package sim_test

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

var costSeeds = flag.Uint64("cost-seeds", 1, "on how many seeds of each load to compare node-hours")

// arrival is one task of a load.
type arrival struct {
	at, length time.Duration
	cores      int
}

// bursts returns five bursts of 8 to 100 tasks. Each arrives within 30 seconds, 5 to 40 minutes
// after the last, and has a typical length of 2 to 15 minutes, from which its tasks differ by half.
func bursts(w *sim.World, cores ...int) (load []arrival) {
	var at time.Duration
	for range 5 {
		typical := w.Between(2*time.Minute, 15*time.Minute)
		for range 8 + w.Rand.IntN(93) {
			load = append(load, arrival{at + w.Between(0, 30*time.Second), w.Between(typical/2, typical*3/2), cores[w.Rand.IntN(len(cores))]})
		}
		at += w.Between(5*time.Minute, 40*time.Minute)
	}
	return load
}

// withTrickle adds a task of one to three minutes about every 30 seconds, from the first burst to the last.
func withTrickle(w *sim.World, load []arrival) []arrival {
	for at, end := time.Duration(0), load[len(load)-1].at; at < end; at += w.Between(0, time.Minute) {
		load = append(load, arrival{at, w.Between(time.Minute, 3*time.Minute), 1})
	}
	return load
}

// allKnowing returns the node time of a scaler that knows every arrival. It starts each node one
// boot before it is needed, so no task waits; puts each task on the first node with room, so the
// last ones stay empty; and stops a node that has been idle for idleTime.
func allKnowing(load []arrival) (sum time.Duration) {
	type node struct {
		tasks []arrival
		// paidUntil is when it would be stopped if no other task came.
		paidUntil time.Duration
	}
	var nodes []*node
	for _, a := range slices.SortedFunc(slices.Values(load), func(a, b arrival) int { return cmp.Compare(a.at, b.at) }) {
		at := slices.IndexFunc(nodes, func(n *node) bool {
			n.tasks = slices.DeleteFunc(n.tasks, func(t arrival) bool { return t.at+t.length <= a.at })
			used := a.cores
			for _, t := range n.tasks {
				used += t.cores
			}
			return used <= nodeCores && n.paidUntil >= a.at-bootTime
		})
		if at < 0 {
			at, nodes = len(nodes), append(nodes, &node{paidUntil: a.at - bootTime})
		}
		n := nodes[at]
		until := max(n.paidUntil, a.at+a.length+idleTime)
		sum += until - n.paidUntil
		n.tasks, n.paidUntil = append(n.tasks, a), until
	}
	return sum
}

// counter counts the processes that succeed.
type counter struct{ succeeded int }

func (*counter) Started(*sim.Process) {}

func (c *counter) Ended(p *sim.Process) {
	if p.Run.State == task.Success {
		c.succeeded++
	}
}

// nodeTimeOf runs a load on a pool, from no nodes back to none.
func nodeTimeOf(t *testing.T, w *sim.World, load []arrival) time.Duration {
	c, done := newCloud(w, "az", nil, nil), &counter{}
	coordinator := grower(w, "c", c.zone, routes.Wait)
	w.Watchers = append(w.Watchers, done)
	w.Run(time.Second)
	for _, a := range load {
		w.After(a.at, func() {
			coordinator.Submit(&task.Spec{Command: sim.Command(a.length), Resources: task.Request(sim.Cores(a.cores))})
		})
	}
	if !w.RunUntil(time.Minute, 24*time.Hour, func() bool { return done.succeeded == len(load) && len(c.live()) == 0 }) || len(w.Violations()) > 0 {
		t.Fatalf("%d of %d tasks succeeded, %d machines are left, and these promises were broken: %v", done.succeeded, len(load), len(c.live()), w.Violations())
	}
	return c.nodeTime()
}

func TestPoolCostsLittleMoreThanAnAllKnowingScaler(t *testing.T) {
	for name, draw := range map[string]func(*sim.World) []arrival{
		"one size":    func(w *sim.World) []arrival { return bursts(w, 1) },
		"mixed sizes": func(w *sim.World) []arrival { return bursts(w, 1, 1, 2, 3) },
		"trickle":     func(w *sim.World) []arrival { return withTrickle(w, bursts(w, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var used, needed time.Duration
			var ratios []float64
			for seed := range *costSeeds {
				w := sim.New(seed + 1)
				w.Large = true
				load := draw(w)
				ours, best := nodeTimeOf(t, w, load), allKnowing(load)
				used, needed, ratios = used+ours, needed+best, append(ratios, ours.Hours()/best.Hours())
			}
			figure := fmt.Sprintf("%.1f node-hours against %.1f, a ratio of %.3f; by seed from %.3f to %.3f",
				used.Hours(), needed.Hours(), used.Hours()/needed.Hours(), slices.Min(ratios), slices.Max(ratios))
			if t.Log(figure); slices.Max(ratios) > 1.15 {
				t.Error("that is more than 15% over")
			}
		})
	}
}
