package conformance

import (
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

func (r *Rig) whole(script string) leaf.Launch {
	l := r.Shell(script)
	l.Resources = r.subject.Whole
	return l
}

func withdrawal(t *testing.T, s Subject) {
	patient, hasty := NewRig(t, s), NewRigWith(t, s, managed.Policy{QueueTimeout: 4 * s.Poll})
	hog := patient.Hold(patient.whole(Held))
	late, cancelled := hasty.Start(hasty.whole(Held)), patient.Start(patient.whole(Held))
	if run := hasty.Await(late, leaf.Refused); run.Reason != task.ReasonInsufficientResources || !strings.Contains(run.Message, "did not place it") {
		t.Errorf("it was refused as %+v", run)
	}
	patient.Until("a unit is queued", func() bool { return patient.units(func(s managed.State) bool { return s == managed.Queued }) == 1 })
	patient.Stop(leaf.Stop{Attempt: cancelled.Attempt, Reason: task.ReasonTerminated})
	if run := patient.Expect(cancelled, task.ReasonTerminated); !run.StartedAt.IsZero() || run.ExitCode != nil {
		t.Errorf("a task that never started ended as %+v", run)
	}
	patient.Let(hog)
	patient.Expect(hog, "")

	// Had either been left in the queue, it would have started before this.
	patient.Expect(patient.Start(patient.whole("true")), "")
	if n := hasty.starts(late) + patient.starts(cancelled); n != 0 {
		t.Errorf("withdrawn tasks started %d times", n)
	}
}

func lostCalls(t *testing.T, s Subject) {
	r := NewRigWith(t, s, managed.Policy{LostAfter: 10 * s.Poll})
	r.faults.loseReplies.Store(true)
	found := r.Hold(r.Shell(Held))
	r.faults.loseRequests.Store(true)
	dropped := r.Start(r.Shell(Held))
	r.Until("the dropped task is settled", func() bool { return r.last(dropped.Attempt).Phase != 0 })
	if o := r.last(dropped.Attempt); (o.Phase != leaf.Refused && o.Run.Reason != task.ReasonLost) || !strings.Contains(o.Run.Message, "connection was cut") {
		t.Errorf("a task whose request was lost came to %+v", o)
	}
	r.Let(found)
	r.Expect(found, "")
	if creates := r.faults.creates.Load(); creates != 2 || r.starts(found) != 1 {
		t.Errorf("two tasks took %d creates, and one started %d times", creates, r.starts(found))
	}

	// The lost request arrives after all, when its attempt has been given up.
	r.Release(leaf.Release{Attempt: dropped.Attempt})
	r.Remove(leaf.Remove{Attempt: dropped.Attempt})
	m, err := s.Connect(r.Owner)
	r.check(err)
	r.faults.arriving.Lock()
	err = m.Create(t.Context(), managed.Work{Launch: dropped})
	r.faults.arriving.Unlock()
	r.check(err)
	r.Until("the latecomer is ended", func() bool { return r.units(managed.State.Live) == 0 })
}

func outage(t *testing.T, s Subject) {
	const lostAfter = 3 * time.Second
	r := NewRigWith(t, s, managed.Policy{LostAfter: min(lostAfter, 10*s.Poll)})
	lives, stopped, ends := r.Start(r.Shell(Held)), r.Start(r.Shell(Held)), r.Start(r.Shell(Held+`: >"$1.done"; exit 7`))
	for _, l := range []leaf.Launch{lives, stopped, ends} {
		r.awaitHeld(l)
	}
	s.Outage(t, func() {
		r.Until("the leaf takes no work", func() bool { return r.State().Fault != "" })
		since := time.Now()
		r.Let(ends)
		r.Stop(leaf.Stop{Attempt: stopped.Attempt, Reason: task.ReasonTerminated})
		r.Until("the outage has outlasted lost_after", func() bool { return r.Exists(ends, ".done") && time.Since(since) > r.settings.LostAfter })
		for _, l := range []leaf.Launch{lives, stopped, ends} {
			r.Await(l, leaf.Running)
		}
	})
	r.Until("the leaf takes work", func() bool { return r.State().Fault == "" })
	if run := r.Expect(ends, task.ReasonExitCode); exitCode(run) != "7" {
		t.Errorf("the task that ended meanwhile came back as %+v", run)
	}
	r.Expect(stopped, task.ReasonTerminated)
	r.Let(lives)
	r.Expect(lives, "")
	if n := r.starts(lives); n != 1 {
		t.Errorf("it started %d times", n)
	}
}
