package calls

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tasktier/tasktier/provider"
	"github.com/tasktier/tasktier/tier/branch"
)

// stuck is a provider whose starts never return by themselves.
type stuck struct{ starts, stops atomic.Int32 }

func (s *stuck) Start(ctx context.Context, _ string) (provider.Machine, error) {
	s.starts.Add(1)
	<-ctx.Done()
	return provider.Machine{}, ctx.Err()
}

func (s *stuck) Stop(context.Context, provider.Machine) error {
	s.stops.Add(1)
	return nil
}

func (*stuck) List(context.Context) ([]provider.Machine, error) { return nil, nil }

func TestHungStartsAreBoundedAndHoldUpNoStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p stuck
		var answers atomic.Int32
		c := New(Config{Provider: &p, Timeout: time.Minute, Post: func(func(*branch.Core)) { answers.Add(1) }})
		want := func(when string, starts, answered int32) {
			t.Helper()
			if synctest.Wait(); p.starts.Load() != starts || answers.Load() != answered || p.stops.Load() != 1 {
				t.Fatalf("%s: %d starts, %d stops and %d answers", when, p.starts.Load(), p.stops.Load(), answers.Load())
			}
		}
		for range 3 * atOnce {
			c.Carry(branch.ProviderCall{Method: branch.StartMachine})
		}
		c.Carry(branch.ProviderCall{Method: branch.StopMachine})
		want("at first", atOnce, 1)
		time.Sleep(time.Minute + time.Second)
		want("after one timeout", 2*atOnce, atOnce+1)
		c.Close()
		want("once abandoned", 2*atOnce, atOnce+1)
	})
}

func TestATimeoutSaysHowLongItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := New(Config{Provider: &stuck{}, Timeout: time.Minute}).invoke(t.Context(), branch.ProviderCall{Method: branch.StartMachine})
		if err == nil || !strings.Contains(err.Error(), "no answer within 1m") {
			t.Errorf("got %v", err)
		}
	})
}
