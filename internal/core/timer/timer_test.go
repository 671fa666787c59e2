package timer

import (
	"slices"
	"testing"
	"time"
)

func TestTimersFireInOrderUnlessStopped(t *testing.T) {
	c, fired := &Clock{Now: time.Unix(0, 0)}, []string{}
	at := func(second int64, name string) *Timer {
		return c.At(time.Unix(second, 0), func() { fired = append(fired, name) })
	}
	stopped, moved := at(1, "stopped"), at(1, "moved")
	at(3, "first")
	at(3, "second")
	at(9, "later")
	stopped.Stop()
	moved.Set(time.Unix(4, 0))
	if next := c.Next(); next.Unix() != 3 {
		t.Errorf("the next is at %d", next.Unix())
	}
	c.Now = time.Unix(5, 0)
	if c.Fire(); !slices.Equal(fired, []string{"first", "second", "moved"}) || moved.Pending() || c.Next().Unix() != 9 {
		t.Errorf("fired %q, and the next is at %d", fired, c.Next().Unix())
	}
}

func TestAwaitKeepsTheEarliestTime(t *testing.T) {
	c := &Clock{Now: time.Unix(10, 0)}
	timer := c.NewTimer(func() {})
	if !timer.Await(c.Now) || timer.Pending() {
		t.Error("a time that has come is waited for")
	}
	if timer.Await(time.Unix(30, 0)) || timer.Await(time.Unix(20, 0)) || timer.Await(time.Unix(40, 0)) || c.Next().Unix() != 20 {
		t.Errorf("the next is at %d", c.Next().Unix())
	}
}

func TestATimerThatSetsItselfWaitsForTheNextTurn(t *testing.T) {
	c, fires := &Clock{Now: time.Unix(1, 0)}, 0
	var timer *Timer
	timer = c.At(c.Now, func() { fires++; timer.Set(c.Now) })
	if c.Fire(); fires != 1 || !timer.Pending() {
		t.Errorf("fired %d times", fires)
	}
}
