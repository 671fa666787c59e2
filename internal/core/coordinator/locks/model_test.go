package locks

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tasktier/tasktier/task"
)

func days(from, to int) string {
	day := func(n int) string { return time.Date(2030, 1, 1+n, 0, 0, 0, 0, time.UTC).Format(time.DateOnly) }
	return day(from) + "/" + day(to)
}

// office is a table whose revoked holders leave at once.
type office struct {
	Table[int]
	all []*Claimant[int]
}

func (o *office) ask(priority int, group string, locks ...task.Lock) *Claimant[int] {
	n := len(o.all)
	c := &Claimant[int]{Task: n, ID: fmt.Sprint(n), Group: group, Priority: priority, Serial: uint64(n + 1), Locks: locks}
	o.all = append(o.all, c)
	o.Wait(c)
	return c
}

// settle grants until nothing is left to do.
func (o *office) settle(taking func(*Claimant[int])) {
	for o.Changed() {
		o.Grant(func(n int) {
			taking(o.all[n])
			o.StopWaiting(o.all[n])
			o.Hold(o.all[n], 1)
		}, func(holder, _ int) bool {
			o.Release(o.all[holder])
			o.Wait(o.all[holder])
			return true
		})
	}
}

func clash(a task.Lock, c, other *Claimant[int]) bool {
	start, end, _ := a.Span()
	return c != other && (c.Group == "" || c.Group != other.Group) && slices.ContainsFunc(other.Locks, func(b task.Lock) bool {
		from, to, _ := b.Span()
		return a.Name == b.Name && (!a.Shared || !b.Shared) && from.Before(end) && start.Before(to)
	})
}

// mustWait is the rule, worked out the slow way.
func (o *office) mustWait(c *Claimant[int]) bool {
	return slices.ContainsFunc(c.Locks, func(lock task.Lock) bool {
		joins := c.Group != "" && slices.ContainsFunc(o.all, func(h *Claimant[int]) bool {
			return h.token > 0 && h.Group == c.Group && slices.ContainsFunc(h.Locks, func(l task.Lock) bool { return l.Name == lock.Name })
		})
		return slices.ContainsFunc(o.all, func(other *Claimant[int]) bool {
			earlier := other.Priority > c.Priority || (other.Priority == c.Priority && other.Serial < c.Serial && !joins)
			return clash(lock, c, other) && (other.token > 0 && other.Priority >= c.Priority || other.waiting && earlier)
		})
	})
}

func TestGrantsFollowTheRule(t *testing.T) {
	for seed := range uint64(40) {
		r, o := rand.New(rand.NewPCG(seed, 0)), &office{}
		for range 60 {
			if c := r.IntN(2*len(o.all) + 1); c < len(o.all) && o.all[c].token > 0 {
				o.Release(o.all[c])
			} else if c < len(o.all) && r.IntN(3) == 0 {
				o.StopWaiting(o.all[c])
			}
			locks := make([]task.Lock, 1+r.IntN(3))
			for i := range locks {
				from := r.IntN(8)
				locks[i] = task.Lock{Name: fmt.Sprint(r.IntN(3)), Interval: days(from, from+1+r.IntN(3)), Shared: r.IntN(3) == 0}
			}
			o.ask(r.IntN(3), []string{"", "", "g", "h"}[r.IntN(4)], locks...)
			o.settle(func(c *Claimant[int]) {
				if o.mustWait(c) || len(o.Rivals(c)) > 0 {
					t.Fatalf("seed %d: %s takes its locks out of turn", seed, c.ID)
				}
			})
			for w := range o.waiters {
				if !o.mustWait(w) {
					t.Fatalf("seed %d: %s waits for nothing", seed, w.ID)
				}
			}
		}
		for _, c := range o.all {
			if o.StopWaiting(c); c.token > 0 {
				o.Release(c)
			}
		}
		if len(o.names)+len(o.holders)+len(o.waiters)+len(o.awake) > 0 {
			t.Fatalf("seed %d: the table is not empty", seed)
		}
	}
}

func TestALongLineCostsOthersNothingAndItselfLittle(t *testing.T) {
	const n = 10_000
	o, served := &office{}, []*Claimant[int]{}
	note := func(c *Claimant[int]) { served = append(served, c) }
	for range n {
		o.ask(0, "", task.Lock{Name: "busy"})
	}
	o.settle(note)
	other := o.ask(0, "", task.Lock{Name: "other"})
	if o.settle(func(*Claimant[int]) {}); other.token == 0 {
		t.Fatal("an unrelated lock was not granted")
	}
	if o.Release(other); len(o.awake) > 0 {
		t.Errorf("an unrelated lock woke %d waiters", len(o.awake))
	}
	woken := 0
	for i := range n {
		if served[i] != o.all[i] {
			t.Fatalf("%s was served in place %d", served[i].ID, i)
		}
		o.Release(served[i])
		o.settle(func(c *Claimant[int]) { note(c); woken += len(c.sleepers) })
	}
	if woken > 20*n {
		t.Errorf("serving %d waiters woke them %d times", n, woken)
	}
}

func TestAListingIsInOrderAndBounded(t *testing.T) {
	o := &office{}
	for range 3 {
		o.ask(0, "", task.Lock{Name: "a"})
	}
	o.settle(func(*Claimant[int]) {})
	list := o.List(func(n int) (int, iter.Seq[string]) {
		return []int{0, 2, 50_000}[n], func(yield func(string) bool) {
			for i := 0; yield(fmt.Sprintf("%d+%d", n, i)); i++ {
				continue
			}
		}
	})
	var first []string
	for _, w := range list.Waiters[:5] {
		first = append(first, w.Task)
	}
	if !slices.Equal(first, []string{"1", "1+0", "1+1", "2", "2+0"}) || len(list.Waiters) != maxListed || list.MoreWaiters != 50_004-maxListed {
		t.Errorf("listed %d, beginning %q, and left out %d", len(list.Waiters), first, list.MoreWaiters)
	}
}

// BenchmarkDisjointIntervals has tasks of 1,000 intervals each take them all.
func BenchmarkDisjointIntervals(b *testing.B) {
	for _, tasks := range []int{30, 300} {
		locks := make([][]task.Lock, tasks)
		for i := range tasks * 1000 {
			locks[i%tasks] = append(locks[i%tasks], task.Lock{Name: "table", Interval: days(i, i+1)})
		}
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			for b.Loop() {
				o := &office{}
				for _, own := range locks {
					o.ask(0, "", own...)
				}
				if o.settle(func(*Claimant[int]) {}); len(o.holders) != tasks {
					b.Fatalf("%d hold their locks", len(o.holders))
				}
			}
		})
	}
}
