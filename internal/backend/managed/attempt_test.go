package managed

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tasktier/tasktier/tier/leaf"
)

// frozen is a manager whose units take no SIGTERM.
type frozen struct {
	Manager
	forced []bool
}

func (f *frozen) Signal(_ context.Context, _ Unit, force bool) error {
	if f.forced = append(f.forced, force); force {
		return nil
	}
	return errors.New("it is suspended")
}

func TestTheGraceCountsFromTheFirstTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &frozen{}
		r, a := &Runner{manager: m, ctx: t.Context(), calls: make(chan struct{}, 1)}, &attempt{Launch: leaf.Launch{KillGrace: 2 * time.Second}}
		for range 4 {
			_ = r.signal(a, view{stop: &leaf.Stop{}})
			time.Sleep(time.Second)
		}
		if !slices.Equal(m.forced, []bool{false, false, true}) {
			t.Errorf("the signals were forced: %v", m.forced)
		}
	})
}

func TestAFailingPullCountsFromItsFirstError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &attempt{Launch: leaf.Launch{Attempt: "a"}, queuedAt: time.Now().Add(-time.Hour), stateAt: time.Now(), view: view{unit: Unit{State: Stuck}}}
		r := &Runner{config: Config{Policy: Policy{QueueTimeout: time.Minute}}, attempts: map[string]*attempt{"a": a}}
		if r.limitStart(a, a.view).stop != nil {
			t.Error("one error stopped it")
		}
		if time.Sleep(time.Minute); r.limitStart(a, a.view).stop == nil {
			t.Error("a minute of errors did not stop it")
		}
	})
}
