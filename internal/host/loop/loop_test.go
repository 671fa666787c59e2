package loop_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/host/loop"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/tier"
)

var errDisk = errors.New("the disk is full")

func TestATurnCommitsThenCarriesThenAnswers(t *testing.T) {
	r := newRig(t).start()
	must(t, r.DoThen(t.Context(), put("a"), func(*core) { r.tell("after") }))
	r.tell("answered")
	r.hear("commit a", "send a", "after", "answered")
}

func TestAReadCostsNoCommit(t *testing.T) {
	r := newRig(t).start()
	equal(t, r.value("a"), "")
	r.hear()
}

func TestALoopLeadsOnlyOnceItsFirstTurnIsCommitted(t *testing.T) {
	r := newRig(t)
	r.config.Build = func(tier.Boot) (*core, error) {
		c := &core{values: map[string]string{}}
		c.put("first", "set")
		return c, nil
	}
	r.onNextCommit(func(apply func() error) error {
		r.tell(fmt.Sprint("leading ", r.Leading()))
		return apply()
	})
	r.run()
	r.hear("leading false", "commit first", "led", "send first")
	equal(t, r.Leading(), true)
}

func TestCallsThatWaitShareOneCommitInTheirOrder(t *testing.T) {
	r := newRig(t).start()
	release := r.hold()
	r.Post(put("c"))
	answer := r.queue(t.Context(), put("a"), nil)
	r.Post(put("b"))
	release()
	must(t, receive(t, answer))
	r.hear("commit held", "send held", "commit c a b", "send c", "send a", "send b")
}

func TestAFailedCommitShowsNothingAndTheCoreIsRebuilt(t *testing.T) {
	for name, applied := range map[string]bool{"lost": false, "applied all the same": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).start()
			release := r.hold()
			shown := func(*core) { t.Error("a caller saw what was not committed") }
			write, read := r.queue(t.Context(), put("a"), shown), r.queue(t.Context(), nil, shown)
			r.onNextCommit(func(apply func() error) error {
				if applied {
					return errors.Join(apply(), errDisk)
				}
				return errDisk
			})
			release()
			err := receive(t, write)
			is(t, err, loop.ErrUnknown)
			is(t, err, errDisk)
			is(t, receive(t, read), loop.ErrNotLeader)
			if applied {
				r.hear("commit held", "send held", "commit a", "deposed", "led")
			} else {
				r.hear("commit held", "send held", "deposed", "led")
			}
			equal(t, r.value("a") == "set", applied)
			equal(t, r.value("held"), "set")
		})
	}
}

func TestARefusalNamesTheCommitThatFailed(t *testing.T) {
	r := newRig(t)
	mended, mend := context.WithCancel(t.Context())
	defer mend()
	rebuilding, built := make(chan struct{}), 0
	r.config.Build = func(boot tier.Boot) (*core, error) {
		if built++; built == 2 {
			close(rebuilding)
			<-mended.Done()
		}
		return build(boot)
	}
	r.start().onNextCommit(func(func() error) error { return errDisk })
	r.Post(put("a"))
	receive(t, rebuilding)
	err := r.Do(t.Context(), put("b"))
	is(t, err, loop.ErrNotLeader)
	is(t, err, errDisk)
	equal(t, r.Leading(), false)

	mend()
	r.hear("deposed", "led")
	r.stop()
	must(t, r.result())
	equal(t, r.Do(t.Context(), put("b")), loop.ErrNotLeader)
}

func TestNoCallRunsBeforeOrAfterRun(t *testing.T) {
	r := newRig(t)
	is(t, loop.New(r.config).Do(t.Context(), put("early")), loop.ErrNotLeader)
	r.start().stop()
	must(t, r.result())
	is(t, r.Do(t.Context(), put("late")), loop.ErrNotLeader)
	equal(t, r.Leading(), false)
	r.hear("deposed")
}

func TestACallThatIsGivenUpBeforeItsTurnNeverRuns(t *testing.T) {
	r := newRig(t).start()
	release := r.hold()
	ctx, giveUp := context.WithCancel(t.Context())
	answer := r.queue(ctx, put("a"), func(*core) { r.tell("after") })
	giveUp()
	is(t, receive(t, answer), context.Canceled)
	release()
	equal(t, r.value("a"), "")
	r.hear("commit held", "send held")
}

func TestACallThatHasRunIsAnsweredThoughItsCallerGivesUp(t *testing.T) {
	r := newRig(t).start()
	ctx, giveUp := context.WithCancel(t.Context())
	must(t, r.Do(ctx, func(c *core) {
		giveUp()
		c.put("a", "set")
	}))
	r.hear("commit a", "send a")
}

func TestACoreIsWokenWhenItAsks(t *testing.T) {
	r := newRig(t).start()
	r.Post(func(c *core) { c.alarm = c.now.Add(time.Hour) })
	equal(t, r.value("alarm"), "")
	r.Post(func(c *core) { c.alarm = c.now.Add(20 * time.Millisecond) })
	r.hear("commit alarm", "send alarm")
}

func TestTheEndOfATenureBringsANewCoreAndWakesEveryWatcher(t *testing.T) {
	r := newRig(t).start()
	must(t, r.Do(t.Context(), func(c *core) {
		c.put("stored", "set")
		c.values["in memory"] = "set"
	}))
	changed, stop := r.WatchTask("any")
	defer stop()
	_, err := r.Store.Lead(t.Context())
	must(t, err)
	r.hear("commit stored", "send stored", "deposed", "led")
	receive(t, changed)
	equal(t, r.value("stored"), "set")
	equal(t, r.value("in memory"), "")
}

func TestAHaltEndsRunAndNoEffectOfItsTurnIsCarriedOut(t *testing.T) {
	r := newRig(t).start()
	r.Post(func(c *core) {
		c.emit(tier.Send{To: "before"}, tier.Halt{Reason: "an old copy"}, tier.Send{To: "after"})
	})
	is(t, r.result(), loop.ErrHalted)
	equal(t, strings.Contains(r.result().Error(), "an old copy"), true)
	r.hear("deposed")
}

func TestACoreThatCannotBeBuiltEndsRun(t *testing.T) {
	r, unreadable := newRig(t), errors.New("a record cannot be read")
	r.config.Build = func(tier.Boot) (*core, error) { return nil, unreadable }
	r.run()
	is(t, r.result(), unreadable)
	r.hear()
}

func TestAWarningIsLogged(t *testing.T) {
	r := newRig(t)
	var log strings.Builder
	r.config.Log = slog.New(slog.NewTextHandler(&log, nil))
	must(t, r.start().Do(t.Context(), func(c *core) { c.emit(tier.Warning{Message: "careful"}) }))
	equal(t, strings.Contains(log.String(), "level=WARN msg=careful"), true)
}

func TestAChangeWakesItsOwnWatchers(t *testing.T) {
	r := newRig(t).start()
	watch := func(signal <-chan struct{}, _ func()) <-chan struct{} { return signal }
	stopped, stop := r.WatchTask("a")
	cases := map[string]struct {
		signal <-chan struct{}
		want   int
	}{
		"the task":                   {watch(r.WatchTask("a")), 1},
		"the task again":             {watch(r.WatchTask("a")), 1},
		"the job":                    {watch(r.WatchJob("etl")), 1},
		"a task of the job":          {watch(r.WatchTask("etl.map.3")), 1},
		"a task of a similar job":    {watch(r.WatchTask("etl2.map.3")), 0},
		"a task with the job's id":   {watch(r.WatchTask("etl")), 0},
		"a job with the task's id":   {watch(r.WatchJob("a")), 0},
		"a watcher that has stopped": {stopped, 0},
	}
	stop()
	// Nobody reads the first signal, which must not hold up the second turn.
	for range 2 {
		must(t, r.Do(t.Context(), func(c *core) { c.emit(tier.Changed{Tasks: []string{"a"}, Jobs: []string{"etl"}}) }))
	}
	for name, c := range cases {
		if len(c.signal) != c.want {
			t.Errorf("%s has %d signals, want %d", name, len(c.signal), c.want)
		}
	}
}

func TestWhatCallersAreToldIsTrueAcrossTenures(t *testing.T) {
	r := newRig(t).start()
	var answers [8][40]error
	var callers sync.WaitGroup
	for caller := range answers {
		callers.Go(func() {
			for i := range answers[caller] {
				if i%10 == caller {
					r.onNextCommit(func(func() error) error { return errDisk })
				}
				answers[caller][i] = r.Do(t.Context(), put(fmt.Sprint(caller, "/", i)))
				for !r.Leading() && t.Context().Err() == nil {
					time.Sleep(time.Millisecond)
				}
			}
		})
	}
	callers.Wait()
	harness.Eventually(t, "it takes calls", func() bool { return r.Do(t.Context(), put("last")) == nil })
	failed := 0
	for caller := range answers {
		for i, err := range answers[caller] {
			if stored := r.value(fmt.Sprint(caller, "/", i)) != ""; stored != (err == nil) {
				t.Errorf("call %d of caller %d was answered %v, and is stored: %v", i, caller, err, stored)
			} else if !stored {
				failed++
			}
		}
	}
	equal(t, failed > 0, true)
}
