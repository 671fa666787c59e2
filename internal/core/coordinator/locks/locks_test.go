package locks

import (
	"slices"
	"testing"

	"github.com/tasktier/tasktier/task"
)

// desk is a table whose revoked holders keep their locks until the test releases them.
type desk struct {
	Table[string]
	all     map[string]*Claimant[string]
	revoked []string
}

func (d *desk) ask(id string, priority int, group string, lock task.Lock) {
	if d.all == nil {
		d.all = map[string]*Claimant[string]{}
	}
	d.all[id] = &Claimant[string]{Task: id, ID: id, Group: group, Priority: priority, Serial: uint64(len(d.all)), Locks: []task.Lock{lock}}
	d.Wait(d.all[id])
}

func (d *desk) expect(t *testing.T, want ...string) {
	t.Helper()
	var taken []string
	d.Grant(func(id string) {
		d.StopWaiting(d.all[id])
		d.Hold(d.all[id], 1)
		taken = append(taken, id)
	}, func(holder, _ string) bool {
		d.revoked = append(d.revoked, holder)
		return false
	})
	if !slices.Equal(taken, want) {
		t.Errorf("%q took their locks, want %q", taken, want)
	}
}

func TestAWriterIsNotStarvedByReaders(t *testing.T) {
	var d desk
	d.ask("reader", 0, "", task.Lock{Name: "a", Shared: true})
	d.ask("writer", 0, "", task.Lock{Name: "a"})
	d.ask("late", 0, "", task.Lock{Name: "a", Shared: true})
	d.ask("elsewhere", 0, "", task.Lock{Name: "b"})
	d.expect(t, "reader", "elsewhere")
	if why := d.Explain(d.all["late"]); why != `waits for the lock "a" behind writer` {
		t.Error(why)
	}
	d.Release(d.all["reader"])
	d.expect(t, "writer")
}

func TestIntervalsAreHalfOpenAndAGroupShares(t *testing.T) {
	var d desk
	d.ask("first", 0, "g", task.Lock{Name: "a", Interval: "2026-01-01/2026-01-02"})
	d.ask("second", 0, "", task.Lock{Name: "a", Interval: "2026-01-02/2026-01-03"})
	d.ask("stranger", 0, "", task.Lock{Name: "a", Interval: "2026-01-01/2026-01-02"})
	d.ask("kin", 0, "g", task.Lock{Name: "a", Interval: "2026-01-01/2026-01-02"})
	d.expect(t, "first", "second", "kin")
}

func TestOnlyAHigherPriorityRevokes(t *testing.T) {
	var d desk
	d.ask("holder", 1, "", task.Lock{Name: "a"})
	d.expect(t, "holder")
	d.ask("equal", 1, "", task.Lock{Name: "a"})
	d.expect(t)
	d.ask("higher", 2, "", task.Lock{Name: "a"})
	d.expect(t)
	d.Release(d.all["holder"])
	if d.expect(t, "higher"); !slices.Equal(d.revoked, []string{"holder"}) {
		t.Errorf("revoked %q", d.revoked)
	}
}
