package sim_test

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

func expectNoViolation(t *testing.T, w *sim.World) {
	t.Helper()
	if broken := w.Violations(); len(broken) > 0 {
		t.Fatal(broken[0])
	}
}

func TestANewParentDoesNotKeepAPreemptedFencedTaskAlive(t *testing.T) {
	for _, mover := range []string{"n1", "rack"} {
		t.Run(mover, func(t *testing.T) {
			w := sim.New(1)
			w.LostAfter, w.Lease, w.Stubborn = 4*time.Second, 4*time.Second, 1
			top := w.Branch(sim.Master{Name: "top"})
			old, other := w.Branch(sim.Master{Name: "old", Parent: top}), w.Branch(sim.Master{Name: "new", Parent: top})
			rack := w.Branch(sim.Master{Name: "rack", Parent: old})
			n1 := w.Node(sim.Master{Name: "n1", Parent: rack, Capacity: sim.Cores(1)})
			c := w.Coordinator("c", nil, top)
			spec := &task.Spec{ID: "t", Command: sim.Command(time.Hour), Fenced: true, KillGrace: new(task.Duration(10 * time.Minute))}
			sim.Check(w, func(string) (*task.Spec, string) { return spec, "c" })
			w.Run(3 * time.Second)
			c.Submit(spec)
			w.Run(3 * time.Second)

			n2 := w.Node(sim.Master{Name: "n2", Parent: other, Capacity: sim.Cores(1)})
			attempt := n1.Machine.Running()[0].Attempt
			sim.Do(top, func(c sim.Tasks) {
				if err := c.Terminate(sim.Admin, attempt, task.ReasonPreempted); err != nil {
					t.Error(err)
				}
			}, nil)
			w.Run(time.Second)
			map[string]*sim.Daemon{"n1": n1, "rack": rack}[mover].Reparent(other, 100*time.Millisecond)
			w.Run(time.Minute)
			expectNoViolation(t, w)
			if live := len(n1.Machine.Running()) + len(n2.Machine.Running()); live != 1 {
				t.Errorf("the task has %d live copies", live)
			}
		})
	}
}

func TestALateFencedOfferOfAFormerParentNeverStarts(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "top"})
	old, other := w.Branch(sim.Master{Name: "old", Parent: top}), w.Branch(sim.Master{Name: "new", Parent: top})
	n1, c := w.Node(sim.Master{Name: "n1", Parent: old, Capacity: sim.Cores(2)}), w.Coordinator("c", nil, old)
	w.Run(3 * time.Second)
	var late *tier.Message
	w.Tamper = func(from, to *sim.Daemon, m tier.Message) *tier.Message {
		if from == old && to == n1 && m.Orders != nil && len(m.Orders.Offers) > 0 {
			late = &m
			return &tier.Message{}
		}
		return &m
	}
	c.Submit(&task.Spec{Command: sim.Command(time.Hour), Fenced: true})
	w.Run(100 * time.Millisecond)
	n1.Reparent(other, 100*time.Millisecond)
	w.Run(3 * time.Second)
	sim.Do(n1, func(c tier.Core) { c.Receive(old.Peer.ID, late) }, nil)
	if w.Run(5 * time.Second); len(n1.Machine.Running()) > 0 {
		t.Error("it runs under the new parent's lease, and the old one will take it for dead")
	}
}

func TestARestoredBranchStartsNothingThatItHadYetToPlace(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "top"})
	n1 := w.Node(sim.Master{Name: "n1", Parent: top, Capacity: sim.Cores(1)})
	w.Run(3 * time.Second)
	// A rebuilt branch places nothing until its children have spoken.
	n1.Links()[0].Cut(2*time.Second, true)
	top.Crash(0)
	w.Run(time.Second)
	top.Submit(&task.Spec{ID: "t", Command: sim.Command(time.Second)})
	w.Run(100 * time.Millisecond)
	restore := top.Snapshot()
	w.Run(10 * time.Second)
	if status, _ := top.Tasks().Status("t"); status.State != task.Success {
		t.Fatalf("before the restore the task is %+v", status.Run)
	}
	restore(0)
	w.Run(10 * time.Second)
	if status, _ := top.Tasks().Status("t"); status.Reason != task.ReasonLost {
		t.Errorf("after the restore the task is %+v", status.Run)
	}
}

func TestACancelledTaskWhoseReplacementWaitsIsNotCountedAsRunning(t *testing.T) {
	w := sim.New(1)
	w.LostAfter = 4 * time.Second
	top := w.Branch(sim.Master{Name: "top"})
	n1, c := w.Node(sim.Master{Name: "n1", Parent: top, Capacity: sim.Cores(1)}), w.Coordinator("c", nil, top)
	w.Run(3 * time.Second)
	c.SubmitJob(&task.Job{ID: "j", Stages: []task.Stage{{Name: "s", Task: task.Spec{Command: sim.Command(time.Hour)}}}})
	w.Run(time.Second)
	n2 := w.Node(sim.Master{Name: "n2", Parent: top, Capacity: sim.Cores(1)})
	n1.Links()[0].Cut(time.Hour, false)
	w.Tamper = func(_, to *sim.Daemon, m tier.Message) *tier.Message {
		if to == n2 && m.Orders != nil && len(m.Orders.Offers)+len(m.Orders.Cancels) > 0 {
			return &tier.Message{}
		}
		return &m
	}
	w.RunUntil(10*time.Millisecond, time.Minute, func() bool { status, _ := c.Tasks().Status("j.s.0"); return len(status.Attempts) == 2 })
	sim.Do(c, func(core *coordinator.Core) { _ = core.CancelJob(sim.Admin, "j") }, nil)
	w.Run(100 * time.Millisecond)
	status, _ := c.Tasks().Status("j.s.0")
	if job, _ := c.Coordinator().Job("j"); status.State != task.Pending || job.Counts != (task.Counts{Pending: 1}) {
		t.Errorf("the task is %s, and its job counts %+v", status.State, job.Counts)
	}
}

func TestResultsOwedToAFormerParentDoNotKeepANode(t *testing.T) {
	w := sim.New(1)
	top := w.Branch(sim.Master{Name: "top"})
	node := w.Node(sim.Master{Name: "n1", Parent: top, Capacity: sim.Cores(1)})
	w.Run(time.Second)
	restore := top.Snapshot()
	top.Submit(&task.Spec{Command: sim.Command(5 * time.Second)})
	w.Run(time.Second)
	restore(time.Second)
	w.Run(2 * time.Second)
	core := node.Core().(interface{ Settled() bool })
	if core.Settled() {
		t.Fatal("the node is settled while its task runs")
	}
	if w.Run(10 * time.Second); !core.Settled() {
		t.Error("the node waits for a parent that will never return, so its pool would never stop it")
	}
	expectNoViolation(t, w)
}

func TestAFormerCoresNoticeDoesNotSettleALaterOne(t *testing.T) {
	w := sim.New(1)
	node := w.Node(sim.Master{Name: "n1", Capacity: sim.Cores(1)})
	var sent []tier.Notify
	w.Post = func(_ *sim.Daemon, n tier.Notify) { sent = append(sent, n) }
	answer := func(n int, delivered bool) {
		sim.Do(node, func(c *leaf.Core) { c.Notified(sent[n].Key, delivered) }, nil)
		w.Run(time.Second)
	}
	w.Run(time.Second)
	node.Submit(&task.Spec{Command: sim.Command(time.Millisecond), Notify: &task.Notify{URL: "http://user"}})
	w.Run(time.Second)
	node.Crash(0)
	w.Run(time.Second)
	answer(1, true)
	if len(sent) != 3 || sent[0].Status.State != task.Running || sent[2].Status.State != task.Success {
		t.Fatalf("sent %+v", sent)
	}
	answer(0, true)
	if answer(2, false); len(sent) != 4 || sent[3].Status.State != task.Success {
		t.Error("the final notice was not taken, and is not sent again")
	}
}

func TestNamedTasksLeaveTheHistoryOnceTheirOwnerHasTooMany(t *testing.T) {
	w := sim.New(1)
	w.Large, w.History.Max = true, 10
	strict := routes.New(routes.Default, "n1")
	strict.WhenFull = []routes.Step{routes.Fail}
	c := w.Coordinator("c", []routes.Route{strict}, w.Node(sim.Master{Name: "n1", Capacity: sim.Cores(1)}))
	w.Run(3 * time.Second)
	submit := func(user string, from, to int) {
		var specs []*task.Spec
		for i := from; i < to; i++ {
			specs = append(specs, &task.Spec{ID: fmt.Sprint(user, i), Command: []string{"true"}, Resources: task.Request(sim.Cores(2))})
		}
		sim.Do(c, func(c *coordinator.Core) {
			if _, _, err := c.Submit(tier.Caller{Name: user}, specs); err != nil {
				t.Error(err)
			}
		}, nil)
		w.Run(time.Second)
	}
	submit("quiet", 0, 1)
	for from := 0; from < 60_000; from += 5000 {
		submit("busy", from, from+5000)
	}
	for id, kept := range map[string]bool{"quiet0": true, "busy0": false, "busy9989": false, "busy9990": true} {
		if _, err := c.Coordinator().Status(id); (err == nil) != kept {
			t.Errorf("%s: kept is %v, and reading it gives %v", id, kept, err)
		}
	}
	expectNoViolation(t, w)
}

func TestMaxWaitLeavesNoTimerBehind(t *testing.T) {
	w := sim.New(1)
	w.History.Max = 0
	patient := routes.New(routes.Default, "n1")
	patient.MaxWait = task.Duration(6 * time.Hour)
	c := w.Coordinator("c", []routes.Route{patient}, w.Node(sim.Master{Name: "n1", Capacity: sim.Cores(1)}))
	w.Run(3 * time.Second)
	var freed atomic.Int32
	for range 100 {
		spec := &task.Spec{Command: sim.Command(time.Millisecond)}
		runtime.AddCleanup(spec, func(n *atomic.Int32) { n.Add(1) }, &freed)
		c.Submit(spec)
	}
	w.Run(time.Minute)
	for deadline := time.Now().Add(time.Minute); freed.Load() < 99; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("only %d of 100 tasks that left the history were freed", freed.Load())
		}
	}
	expectNoViolation(t, w)
}
