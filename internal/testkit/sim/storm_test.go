package sim_test

import (
	"flag"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/tier"
)

var (
	seeds     = flag.Uint64("seeds", 200, "how many storms to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first storm; with -seeds=1 its story is printed")
)

func TestStorms(t *testing.T) {
	var next, failed atomic.Uint64
	var ran, charged atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1); n <= *seeds && failed.Load() < 10; n = next.Add(1) {
				seed := *firstSeed + n - 1
				storm := sim.NewStorm(seed)
				if *seeds == 1 {
					storm.Transcript = stamped{storm.World}
				}
				if broken := storm.Blow(); len(broken) > 0 {
					failed.Add(1)
					t.Errorf("seed %d: %s", seed, broken[0])
				}
				ran.Add(int64(1000 * storm.Tally.Ran))
				charged.Add(int64(1000 * storm.Tally.Charged))
			}
		})
	}
	workers.Wait()
	t.Logf("usage, estimates included, is %.2f%% of what the machines ran", 100*float64(charged.Load())/float64(ran.Load()))
}

type stamped struct{ w *sim.World }

func (s stamped) Write(line []byte) (int, error) {
	return os.Stdout.WriteString(s.w.Now.Round(time.Millisecond).String() + " " + string(line))
}

func TestOneSeedGivesOneTrace(t *testing.T) {
	traces := map[uint64]bool{}
	for seed := range uint64(6) {
		first, second := sim.NewStorm(seed), sim.NewStorm(seed)
		first.Blow()
		second.Blow()
		if first.Trace() != second.Trace() {
			t.Errorf("seed %d gave two traces", seed)
		}
		traces[first.Trace()] = true
	}
	if len(traces) != 6 {
		t.Errorf("6 seeds gave %d traces", len(traces))
	}
}

// caught runs storms that are tampered with, until one has the violation.
func caught(t *testing.T, violation string, tamper func() sim.Tamper) {
	t.Helper()
	for seed := range uint64(200) {
		storm := sim.NewStorm(seed)
		storm.Tamper = tamper()
		for _, broken := range storm.Blow() {
			if strings.Contains(broken, violation) {
				t.Logf("seed %d: %s", seed, broken)
				return
			}
		}
	}
	t.Fatalf("no storm found %q", violation)
}

func TestBrokenNumberingIsCaught(t *testing.T) {
	caught(t, "starts twice", func() sim.Tamper {
		// A node that ignores the numbers takes the offers of a late copy. Here a copy of every
		// offer that it has had is moved into each message that it does take.
		late := map[*sim.Daemon]*tier.Orders{}
		return func(from, to *sim.Daemon, m tier.Message) *tier.Message {
			if to.Parent == from && to.Machine != nil && m.Orders != nil {
				orders := *m.Orders
				if old := late[to]; old != nil {
					orders.Works, orders.Offers = slices.Concat(orders.Works, old.Works), slices.Concat(orders.Offers, old.Offers)
				}
				m.Orders, late[to] = &orders, &orders
			}
			return &m
		}
	})
}

func TestBrokenLeaseWaitIsCaught(t *testing.T) {
	caught(t, "two live copies", func() sim.Tamper {
		// The parent then waits for far less than it has granted.
		return func(_, _ *sim.Daemon, m tier.Message) *tier.Message {
			m.Lease *= 20
			return &m
		}
	})
}

func TestAFalseRefusalIsCaught(t *testing.T) {
	caught(t, "has refused an attempt", func() sim.Tamper {
		// A branch then takes an attempt that has run for one that never did.
		return func(from, _ *sim.Daemon, m tier.Message) *tier.Message {
			if from.Machine != nil && m.Reports != nil {
				reports := *m.Reports
				reports.Attempts = slices.Clone(reports.Attempts)
				for i, r := range reports.Attempts {
					reports.Attempts[i].Refused = r.State.Final()
				}
				m.Reports = &reports
			}
			return &m
		}
	})
}
