//go:build backends

package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/provider"
)

func TestAgainstMoto(t *testing.T) {
	moto := startMoto(t)
	for name, test := range map[string]func(*testing.T, string){
		"life": testLife, "strangers": testStrangers, "new-leader": testNewLeader, "late-launch": testLateLaunch,
		"no-launch": testNoLaunch, "throttling": testThrottling, "limits": testLimits, "unhealthy": testUnhealthy, "daemon": testDaemon,
		"too-new": testTooNew, "warm-pool": testWarmPool,
	} {
		t.Run(name, func(t *testing.T) { test(t, moto) })
	}
}

func (c *cloud) startAll(p *Provider, names ...string) []provider.Machine {
	machines, faults := make([]provider.Machine, len(names)), make([]error, len(names))
	var starts sync.WaitGroup
	for i, name := range names {
		starts.Go(func() { machines[i], faults[i] = p.Start(c.t.Context(), name) })
	}
	starts.Wait()
	c.check(errors.Join(faults...))
	return machines
}

func (c *cloud) list(p *Provider) []provider.Machine {
	c.t.Helper()
	machines, err := p.List(c.t.Context())
	c.check(err)
	slices.SortFunc(machines, func(a, b provider.Machine) int { return strings.Compare(a.Name, b.Name) })
	return machines
}

// wantInstances checks that the group has just these, and wants no more.
func (c *cloud) wantInstances(machines ...provider.Machine) {
	c.t.Helper()
	group := c.state()
	var got, want []string
	for _, i := range group.Instances {
		got = append(got, *i.InstanceId)
	}
	for _, m := range machines {
		want = append(want, m.ID)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) || int(*group.DesiredCapacity) != len(want) {
		c.t.Fatalf("the group has %v and desires %d, want %v", got, *group.DesiredCapacity, want)
	}
}

func testLife(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 10)
	machines := c.startAll(c.leader(), "m-1", "m-2", "m-3")
	if again := c.startAll(c.leader(), "m-1", "m-2", "m-3"); !slices.Equal(again, machines) {
		t.Errorf("starting again gave %v, want %v", again, machines)
	}
	if listed := c.list(c.leader()); !slices.Equal(listed, machines) {
		t.Errorf("the list, over three pages of tags, is %v, want %v", listed, machines)
	}
	c.wantInstances(machines...)
	if n := len(c.state().SuspendedProcesses); n != len(suspended) {
		t.Errorf("%d processes are suspended", n)
	}

	// A scale-in takes none of them.
	c.check(c.direct.setDesired(t.Context(), 0))
	if listed := c.list(c.leader()); !slices.Equal(listed, machines) {
		t.Fatalf("after a scale-in the list is %v, want %v", listed, machines)
	}
	c.check(c.direct.setDesired(t.Context(), 3))

	for range 2 {
		c.check(c.leader().Stop(t.Context(), machines[1]))
		c.wantInstances(machines[0], machines[2])
	}
}

func testStrangers(t *testing.T, moto string) {
	c := newCloud(t, moto, 1, 10)
	p, stranger := c.leader(), provider.Machine{Name: "m-9", ID: *c.state().Instances[0].InstanceId}
	own := c.startAll(p, "m-1")
	for range 3 {
		if listed := c.list(p); !slices.Equal(listed, own) {
			t.Fatalf("the list is %v, want %v", listed, own)
		}
	}
	c.check(p.Stop(t.Context(), stranger))
	c.check(p.Stop(t.Context(), provider.Machine{ID: stranger.ID}))
	c.wantInstances(stranger, own[0])
	c.check(p.Stop(t.Context(), own[0]))
	c.wantInstances(stranger)
}

// abandon begins a start, and cancels it once the group has been asked for an instance.
func (c *cloud) abandon(name string) {
	c.locked(func() { c.slow = true })
	ctx, cancel := context.WithCancel(c.t.Context())
	p := c.leader()
	var starts sync.WaitGroup
	starts.Go(func() { _, _ = p.Start(ctx, name) })
	harness.Eventually(c.t, "the desired capacity to rise", func() bool { return c.asked() == "1" })
	cancel()
	starts.Wait()
}

func testNewLeader(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 10)
	c.abandon("m-1")
	c.locked(func() { clear(c.calls) })
	p, started := c.leader(), make(chan provider.Machine, 1)
	go func() {
		m, _ := p.Start(t.Context(), "m-1")
		started <- m
	}()
	harness.Eventually(t, "the new leader to wait", func() (waits bool) {
		c.locked(func() { waits = c.calls["DescribeAutoScalingGroups"] >= 3 })
		return waits
	})
	c.launch()
	c.wantInstances(<-started)
}

func testLateLaunch(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 10)
	c.abandon("m-1")
	c.launch()
	p := c.leader()
	if listed := c.list(p); len(listed) > 0 {
		t.Fatalf("%v was named before a new leader could claim it", listed)
	}
	listed := c.list(p)
	if len(listed) != 1 || !strings.HasPrefix(listed[0].Name, "m-1-") {
		t.Fatalf("the list is %v, want the late instance under a name of the pool's", listed)
	}
	c.check(p.Stop(t.Context(), listed[0]))
	c.wantInstances()
}

func testNoLaunch(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 10)
	c.abandon("m-1")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := c.leader().Start(ctx, "m-1"); err == nil || !strings.Contains(err.Error(), "launched no instance") {
		t.Errorf("a start that ran out of time gave %v", err)
	}
	c.check(c.leader().Stop(t.Context(), provider.Machine{Name: "m-1"}))
	if desired := c.asked(); desired != "0" {
		t.Errorf("the group still desires %s", desired)
	}
}

func testThrottling(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 10)
	for _, action := range []string{"DescribeAutoScalingGroups", "SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup", "DescribeTags", "CreateTags"} {
		c.throttled[action] = 4
	}
	p := c.leader()
	machines := c.startAll(p, "m-1")
	c.wantInstances(machines...)
	c.check(p.Stop(t.Context(), machines[0]))
	c.wantInstances()
	c.locked(func() {
		for action, left := range c.throttled {
			if left > 0 {
				t.Errorf("%s was not throttled", action)
			}
		}
		c.throttled["DescribeTags"] = 100
	})
	if _, err := p.List(t.Context()); err == nil || !strings.Contains(err.Error(), "RequestLimitExceeded") {
		t.Errorf("a list that was throttled throughout gave %v", err)
	}
}

func testLimits(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 1)
	p := c.leader()
	machines := c.startAll(p, "m-1")
	_, tooMany := p.Start(t.Context(), "m-2")
	_, err := c.direct.scaling.UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &c.group, MinSize: new(int32(1))})
	c.check(err)
	tooFew := p.Stop(t.Context(), machines[0])
	_, missing := c.providerAt(moto, "nowhere").List(t.Context())
	for want, err := range map[string]error{"maximum size of 1": tooMany, "minimum size of 1": tooFew, "check pool.aws.group": missing} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	c.wantInstances(machines...)
}

func testUnhealthy(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 10)
	p := c.leader()
	machines := c.startAll(p, "m-1", "m-2")
	_, err := c.direct.scaling.SetInstanceHealth(t.Context(), &autoscaling.SetInstanceHealthInput{InstanceId: &machines[0].ID, HealthStatus: new("Unhealthy")})
	c.check(err)
	if listed := c.list(p); !slices.Equal(listed, machines[1:]) {
		t.Errorf("the list is %v, want %v", listed, machines[1:])
	}
	c.check(p.Stop(t.Context(), machines[0]))
	c.wantInstances(machines[1])
}

func testTooNew(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 3)
	c.unheardOf = 5
	c.wantInstances(c.startAll(c.leader(), "m-1", "m-2", "m-3")...)
}

func testWarmPool(t *testing.T, moto string) {
	c := newCloud(t, moto, 0, 3)
	_, err := c.direct.scaling.PutWarmPool(t.Context(), &autoscaling.PutWarmPoolInput{AutoScalingGroupName: &c.group, MinSize: new(int32(1))})
	c.check(err)
	if _, err := c.leader().Start(t.Context(), "m-1"); !strings.Contains(fmt.Sprint(err), "warm pool") {
		t.Errorf("a start gave %v", err)
	}
	c.wantInstances()
}
