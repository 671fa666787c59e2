package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/capability"
	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/coordinator/teams"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

// gangFleet is zones of like nodes, with a coordinator that has the routes default, urgent and strict.
type gangFleet struct {
	*sim.World
	t          *testing.T
	top, front *sim.Daemon
	nodes      []*sim.Daemon
	// all has every process that has started, in order.
	all []*sim.Process
}

func newGangFleet(t *testing.T, zones, nodes, cores int, tune ...func(*sim.World)) *gangFleet {
	f := &gangFleet{World: sim.New(1), t: t}
	for _, change := range tune {
		change(f.World)
	}
	f.top = f.Branch(sim.Master{Name: "prod", Level: "cluster"})
	for z := range zones {
		zone := f.Branch(sim.Master{Name: fmt.Sprint("az", z), Parent: f.top, Level: "az"})
		for range nodes {
			f.nodes = append(f.nodes, f.Node(sim.Master{Name: fmt.Sprint("n", len(f.nodes)), Parent: zone, Capacity: sim.Cores(cores)}))
		}
	}
	urgent, strict := routes.New("urgent", "prod"), routes.New("strict", "prod")
	urgent.WhenFull, urgent.Priority, strict.WhenFull = []routes.Step{routes.Preempt, routes.Wait}, 10, []routes.Step{routes.Fail}
	f.front = f.Coordinator("one", []routes.Route{urgent, strict}, f.top)
	sim.CheckGangs(f.World)
	f.Watchers = append(f.Watchers, f)
	f.Run(3 * time.Second)
	t.Cleanup(func() {
		if broken := f.Violations(); len(broken) > 0 {
			t.Error(broken)
		}
	})
	return f
}

func (f *gangFleet) Started(p *sim.Process) { f.all = append(f.all, p) }
func (f *gangFleet) Ended(*sim.Process)     {}

func gangOf(id string, ranks int, length time.Duration, changes ...func(*task.Stage)) *task.Job {
	stage := task.Stage{Name: "s", Task: task.Spec{Command: sim.Command(length)}, Count: &ranks, Gang: &task.Gang{}}
	for _, change := range changes {
		change(&stage)
	}
	return &task.Job{ID: id, Stages: []task.Stage{stage}}
}

func onRoute(name string) func(*task.Stage) { return func(s *task.Stage) { s.Task.Route = name } }
func within(level string) func(*task.Stage) { return func(s *task.Stage) { s.Gang.Within = level } }

func (f *gangFleet) submit(job *task.Job) {
	f.t.Helper()
	if err := job.Validate(); err != nil {
		f.t.Fatal(err)
	}
	f.front.SubmitJob(job)
	f.Run(time.Second)
}

func (f *gangFleet) plain(id string, length, timeout time.Duration, changes ...func(*task.Spec)) {
	spec := &task.Spec{ID: id, Command: sim.Command(length), Timeout: task.Duration(timeout)}
	for _, change := range changes {
		change(spec)
	}
	f.front.Submit(spec)
	f.Run(time.Second)
}

// expect holds a job's state, reason and message, as one line, to a part of it.
func (f *gangFleet) expect(id, want string) task.JobStatus {
	f.t.Helper()
	job, err := f.front.Coordinator().Job(id)
	if got := fmt.Sprintf("%s %s: %s", job.State, job.Reason, job.Message); err != nil || !strings.Contains(got, want) {
		f.t.Fatalf("at %v the job %s is %q (%v); want %q", f.Now, id, got, err, want)
	}
	return job
}

// started returns the processes whose task's id has this prefix.
func (f *gangFleet) started(prefix string) []*sim.Process {
	return slices.DeleteFunc(slices.Clone(f.all), func(p *sim.Process) bool { return !strings.HasPrefix(p.Task(), prefix) })
}

func (f *gangFleet) layout(id string) string {
	var parts []string
	generations := f.expect(id, "").Stages[0].Gang.Generations
	for _, node := range generations[len(generations)-1].Nodes {
		parts = append(parts, fmt.Sprintf("%s:%d+%d", node.Path, node.FirstRank, node.Ranks))
	}
	return strings.Join(parts, " ")
}

func TestAGangIsPackedAndNumberedNodeByNode(t *testing.T) {
	f := newGangFleet(t, 2, 2, 4)
	f.plain("busy", time.Hour, 0, func(s *task.Spec) { s.Placement, s.Resources = &task.Placement{Node: "n0"}, task.Request(sim.Cores(2)) })
	f.submit(gangOf("packed", 6, time.Second/2, func(s *task.Stage) {
		s.Count = nil
		for i := range 6 {
			s.Partitions = append(s.Partitions, task.Partition{Env: map[string]string{"OWN": fmt.Sprint(i), "RANK": "theirs"}})
		}
	}))
	f.submit(gangOf("spread", 6, time.Second/2, func(s *task.Stage) { s.Task.Placement = &task.Placement{Strategy: task.Spread} }))
	f.submit(gangOf("apart", 4, time.Second/2, func(s *task.Stage) { s.Task.Placement = &task.Placement{Group: "g"} }))
	f.submit(gangOf("zoned", 7, time.Second/2, within("az")))
	f.submit(gangOf("close", 3, time.Second/2, within("node")))
	for id, want := range map[string]string{
		"packed": "prod/az0/n0:0+2 prod/az0/n1:2+4",
		"spread": "prod/az0/n0:0+1 prod/az0/n1:1+2 prod/az1/n2:3+2 prod/az1/n3:5+1",
		"apart":  "prod/az0/n0:0+1 prod/az0/n1:1+1 prod/az1/n2:2+1 prod/az1/n3:3+1",
		"zoned":  "prod/az1/n2:0+4 prod/az1/n3:4+3",
		"close":  "prod/az0/n1:0+3",
	} {
		if f.expect(id, "SUCCESS"); f.layout(id) != want {
			t.Errorf("%s ran as %s; want %s", id, f.layout(id), want)
		}
	}
	env := f.started("packed.s.3")[0].Env
	if got := fmt.Sprint(env["OWN"], env["RANK"], env["WORLD_SIZE"], env["LOCAL_RANK"], env["LOCAL_WORLD_SIZE"], env["MASTER_ADDR"]); got != "33614n0" {
		t.Errorf("rank 3 has %v", env)
	}
}

func TestAGangThatCanNeverFitSaysWhyAndHoldsNothing(t *testing.T) {
	f := newGangFleet(t, 2, 2, 3)
	large := func(s *task.Stage) { s.Task.Resources = task.Request(sim.Cores(2)) }
	f.submit(gangOf("five", 5, time.Second, large))
	f.submit(gangOf("zoned", 7, time.Second, within("az")))
	f.submit(gangOf("close", 4, time.Second, within("node")))
	f.submit(gangOf("racked", 1, time.Second, within("rack")))
	f.submit(gangOf("strict", 5, time.Second, large, onRoute("strict")))
	f.expect("five", "PENDING unsatisfiable: needs 5 ranks of 2 CPU; prod has room for 4 ranks even when empty")
	f.expect("zoned", "PENDING unsatisfiable: needs 7 ranks of 1 CPU within one az; no az of prod has room for more than 6 ranks")
	f.expect("close", "no node of prod has room for all")
	f.expect("racked", "prod lacks a level named rack")
	f.expect("strict", "FAIL unsatisfiable")
	f.submit(gangOf("whole", 12, time.Second/2))
	f.expect("whole", "SUCCESS")
	f.Node(sim.Master{Name: "more", Parent: f.top, Capacity: sim.Cores(2)})
	f.Run(10 * time.Second)
	f.expect("five", "SUCCESS")
}

func TestAGangGoesRoundANodeThatRefusesIt(t *testing.T) {
	f := newGangFleet(t, 1, 3, 2)
	f.plain("member", time.Hour, 0, func(s *task.Spec) { s.Placement = &task.Placement{Group: "g", Node: "n0"} })
	f.submit(gangOf("g", 2, time.Second/2, func(s *task.Stage) { s.Task.Placement = &task.Placement{Group: "g"} }))
	if job := f.expect("g", "SUCCESS"); len(f.started("g.")) != 2 || len(job.Stages[0].Gang.Generations) != 1 {
		t.Errorf("%d ranks have started, in %+v", len(f.started("g.")), job.Stages[0].Gang.Generations)
	}
}

func TestATierWithoutGangsIsNamed(t *testing.T) {
	f := newGangFleet(t, 1, 1, 2, func(w *sim.World) {
		w.Capabilities = slices.DeleteFunc(capability.Known(), func(c tier.Capability) bool { return c == capability.Gangs })
	})
	f.submit(gangOf("g", 2, time.Second))
	f.expect("g", "unsatisfiable: needs 2 ranks of 1 CPU; prod lacks support for gangs")
}

func TestAGangHasOneFate(t *testing.T) {
	f := newGangFleet(t, 1, 2, 2)
	f.Behave = func(_ *sim.Daemon, l leaf.Launch) (time.Duration, int) {
		switch {
		case l.Env["RANK"] == "0":
			return time.Second, 0
		case l.Env["RANK"] == "2" && (l.Env["TASK_ATTEMPT"] == "1" || strings.HasPrefix(l.Env["TASK_ID"], "doomed")):
			return 5 * time.Second, 3
		}
		return 10 * time.Second, 0
	}
	retries := func(s *task.Stage) { s.Task.Retries = 1 }
	f.submit(gangOf("again", 4, 0, retries))
	f.Run(2 * time.Second)
	if job := f.expect("again", "RUNNING"); job.Counts.Running != 4 || f.started("again.s.1")[0].Run.State != task.Running {
		t.Errorf("after a rank has exited with 0: %+v", job.Counts)
	}
	f.Run(20 * time.Second)
	generations := f.expect("again", "SUCCESS").Stages[0].Gang.Generations
	if len(generations) != 2 || *generations[0].FailedRank != 2 || len(f.started("again")) != 8 {
		t.Errorf("%d starts in %+v", len(f.started("again")), generations)
	}
	f.submit(gangOf("doomed", 4, 0, retries))
	f.Run(20 * time.Second)
	f.expect("doomed", "FAIL exit_code: stage s: in generation 2, rank 2 failed first, on n1: exited with 3")
	for rank, want := range []task.Reason{"", task.ReasonGangFailed, task.ReasonExitCode, task.ReasonGangFailed} {
		if s, _ := f.front.Tasks().Status(fmt.Sprint("doomed.s.", rank)); s.Reason != want || len(s.Attempts) != 2 || !s.State.Final() {
			t.Errorf("rank %d is %s %s after %d attempts", rank, s.State, s.Reason, len(s.Attempts))
		}
	}
	sim.Do(f.front, func(c *coordinator.Core) { _, _ = c.RetryJob(sim.Admin, "doomed", &task.Retry{ID: "whole"}) }, nil)
	if f.Run(20 * time.Second); len(f.started("whole.s.0")) != 2 {
		t.Error("a retry leaves out the rank that had succeeded")
	}
}

func TestCancellingOneRankEndsTheGang(t *testing.T) {
	f := newGangFleet(t, 1, 1, 2)
	f.submit(gangOf("runs", 2, time.Hour, func(s *task.Stage) { s.Task.Retries = 3 }))
	f.submit(gangOf("waits", 2, time.Hour))
	for _, id := range []string{"waits", "runs"} {
		sim.Do(f.front, func(c sim.Tasks) { _ = c.Terminate(sim.Admin, id+".s.1", "") }, nil)
		f.Run(time.Second)
		if job := f.expect(id, "FAIL terminated: stage s: rank 1"); job.Counts.Fail != 2 {
			t.Errorf("%s has %+v", id, job.Counts)
		}
	}
}

func TestALostRankRestartsTheGangAtNoCost(t *testing.T) {
	for _, fenced := range []bool{false, true} {
		f := newGangFleet(t, 1, 3, 1, func(w *sim.World) { w.LostAfter, w.Lease = 5*time.Second, 20*time.Second })
		f.submit(gangOf("g", 2, time.Minute, func(s *task.Stage) { s.Task.Fenced = fenced }))
		f.nodes[1].Links()[0].Cut(time.Hour, false)
		if f.Run(15 * time.Second); (len(f.started("g")) == 4) == fenced {
			t.Errorf("fenced=%v: %d ranks have started before the lease is over", fenced, len(f.started("g")))
		}
		f.Run(2 * time.Minute)
		if first := f.expect("g", "SUCCESS").Stages[0].Gang.Generations[0]; first.Reason != task.ReasonLost || *first.FailedRank != 1 {
			t.Errorf("fenced=%v: %+v", fenced, first)
		}
	}
}

func TestShortTasksBackfillWhileAGangGathers(t *testing.T) {
	f := newGangFleet(t, 2, 4, 1)
	for i := range 3 {
		f.plain(fmt.Sprint("busy", i), 20*time.Minute, 20*time.Minute)
	}
	f.submit(gangOf("g", 8, time.Minute))
	f.expect("g", "PENDING gathering: holds 5 of 8 ranks; expected to start by 00:21")
	f.plain("endless", time.Second, 0)
	f.plain("long", time.Second, 30*time.Minute)
	f.plain("short", time.Minute, 10*time.Minute)
	f.submit(gangOf("small", 2, time.Minute, func(s *task.Stage) { s.Task.Timeout = task.Duration(10 * time.Minute) }))
	if len(f.started("short")) != 1 || len(f.started("small")) != 2 || len(f.started("long"))+len(f.started("endless")) > 0 {
		t.Errorf("%d processes have started, and only the short should have", len(f.all))
	}
	f.Run(20 * time.Minute)
	if late := f.started("g.")[0].Began - f.started("busy2")[0].Began - 20*time.Minute; late > time.Second {
		t.Errorf("the gang starts %v after its room is free", late)
	}
}

func TestAGangStartsBehindAnEndlessStream(t *testing.T) {
	for _, length := range []time.Duration{10 * time.Millisecond, 7 * time.Second} {
		f := newGangFleet(t, 2, 2, 4)
		f.Behave = func(*sim.Daemon, leaf.Launch) (time.Duration, int) { return f.Between(length/2, length), 0 }
		stream := &task.Job{ID: "stream", Stages: []task.Stage{{Name: "s", Task: task.Spec{Command: sim.Command(0)}, Count: new(1_000_000)}}}
		other := f.Coordinator("two", nil, f.top)
		f.Run(time.Second)
		other.SubmitJob(stream)
		f.submit(stream)
		f.submit(gangOf("g", 4, 0, func(s *task.Stage) { s.Task.Resources = task.Request(sim.Cores(4)) }))
		f.Run(2 * length)
		f.expect("g", "SUCCESS")
	}
}

func TestALineOfGangsDoesNotShutOutATaskAhead(t *testing.T) {
	f := newGangFleet(t, 1, 2, 1)
	f.submit(gangOf("g0", 2, time.Minute))
	f.submit(gangOf("g1", 2, time.Minute))
	f.plain("small", time.Second, 0)
	for i := range 5 {
		f.submit(gangOf(fmt.Sprint("later", i), 2, time.Minute))
	}
	if f.Run(10 * time.Minute); f.started("small")[0].Began > f.started("later0")[0].Began {
		t.Error("a later gang went first")
	}
}

func TestGangsOfTwoCoordinatorsAllFinish(t *testing.T) {
	f := newGangFleet(t, 2, 2, 2)
	other := f.Coordinator("two", nil, f.top)
	f.Run(3 * time.Second)
	for i := range 6 {
		f.front.SubmitJob(gangOf(fmt.Sprint("a", i), 5+i%4, time.Second))
		other.SubmitJob(gangOf(fmt.Sprint("b", i), 8-i%4, time.Second))
	}
	if f.Run(20 * time.Second); len(f.all) != 2*39 {
		t.Errorf("%d ranks have started", len(f.all))
	}
}

func TestPreemptionByAndOfAGang(t *testing.T) {
	f := newGangFleet(t, 1, 4, 1)
	yields := func(s *task.Spec) { s.Preemptible = new(true) }
	f.plain("firm", time.Hour, 0, func(s *task.Spec) { s.Preemptible = new(false) })
	f.submit(gangOf("low", 2, time.Hour, func(s *task.Stage) { yields(&s.Task) }))
	f.plain("soft", time.Hour, 0, yields, func(s *task.Spec) { s.Priority = new(1) })
	f.submit(gangOf("huge", 4, time.Second, onRoute("urgent")))
	f.expect("huge", "gathering")
	if slices.ContainsFunc(f.all, func(p *sim.Process) bool { return p.Run.State.Final() }) {
		t.Error("a gang that cannot fit has preempted")
	}
	sim.Do(f.front, func(c *coordinator.Core) { _ = c.CancelJob(sim.Admin, "huge") }, nil)
	f.Run(time.Second)
	f.plain("rush", time.Second/2, 0, func(s *task.Spec) { s.Route = "urgent" })
	if f.started("soft")[0].Run.Reason != task.ReasonPreempted || len(f.started("low")) != 2 {
		t.Error("the gang was preferred as a victim")
	}
	f.submit(gangOf("fits", 3, time.Second/2, onRoute("urgent")))
	f.Run(5 * time.Second)
	f.expect("fits", "SUCCESS")
	if generations := f.expect("low", "RUNNING").Stages[0].Gang.Generations; len(generations) != 2 || generations[0].Reason != task.ReasonPreempted {
		t.Errorf("the victim has %+v", generations)
	}
}

func TestAGangCountsWholeAgainstAQuota(t *testing.T) {
	f := newGangFleet(t, 1, 2, 4, func(w *sim.World) {
		w.Teams.Limits = map[string]teams.Limits{sim.Admin.Name: {Max: sim.Cores(4)}}
	})
	f.plain("first", 5*time.Second, 0)
	f.submit(gangOf("g", 4, time.Second))
	if f.expect("g", "PENDING quota"); len(f.all) != 1 {
		t.Errorf("%d have started", len(f.all))
	}
	f.Run(10 * time.Second)
	f.expect("g", "SUCCESS")
}

func TestHoldsExpireWithTheirCoordinator(t *testing.T) {
	f := newGangFleet(t, 1, 4, 1, func(w *sim.World) { w.Preparation = 20 * time.Second })
	f.submit(gangOf("held", 2, time.Second))
	f.submit(gangOf("gathers", 4, time.Second))
	f.front.Crash(5 * time.Minute)
	f.Run(2 * time.Minute)
	f.top.Submit(&task.Spec{Command: sim.Command(time.Second)}, &task.Spec{Command: sim.Command(time.Second)}, &task.Spec{Command: sim.Command(time.Second)})
	if f.Run(time.Second); len(f.all) != 3 {
		t.Errorf("%d direct tasks have found room", len(f.all))
	}
	f.Run(5 * time.Minute)
	f.expect("held", "SUCCESS")
	f.expect("gathers", "SUCCESS")
}

func TestTheLargestGang(t *testing.T) {
	f := newGangFleet(t, 4, 25, 100, func(w *sim.World) { w.Large = true })
	f.submit(gangOf("g", task.MaxGangRanks, time.Second))
	f.Run(5 * time.Second)
	f.expect("g", "SUCCESS")
}

func TestAStartWithoutEveryHoldIsCaught(t *testing.T) {
	caught(t, "was not held", func() sim.Tamper {
		// The coordinator then takes every rank that it offered for held, as soon as one is.
		offered := map[*sim.Daemon][]tier.Offer{}
		return func(from, to *sim.Daemon, m tier.Message) *tier.Message {
			if m.Orders != nil && from.Peer.Kind == tier.Coordinator && slices.ContainsFunc(m.Orders.Offers, func(o tier.Offer) bool { return o.Seat != "" }) {
				offered[from] = m.Orders.Offers
			}
			if m.Reports != nil && slices.ContainsFunc(m.Reports.Attempts, func(r tier.Report) bool { return r.Hold != nil }) {
				reports := *m.Reports
				for _, o := range offered[to] {
					hold := &tier.Hold{Host: o.Seat[strings.LastIndexByte(o.Seat, '/')+1:]}
					reports.Attempts = append(slices.Clip(reports.Attempts), tier.Report{ID: o.ID, Run: task.Run{State: task.Pending}, Hold: hold})
				}
				m.Reports = &reports
			}
			return &m
		}
	})
}

func TestANodeThatWasForgottenKeepsNoSeats(t *testing.T) {
	f := newGangFleet(t, 1, 2, 1, func(w *sim.World) { w.LostAfter, w.ForgetAfter = 2*time.Second, 5*time.Second })
	f.front.Submit(&task.Spec{ID: "busy", Command: sim.Command(4 * time.Second), Placement: &task.Placement{Node: "n1"}})
	f.Run(time.Second)
	f.submit(gangOf("g", 2, time.Second))
	f.Run(time.Second)
	f.nodes[0].Links()[0].Cut(20*time.Second, false)
	sim.Do(f.front, func(c *coordinator.Core) { _ = c.CancelJob(sim.Admin, "g") }, nil)
	f.Run(25 * time.Second)
	f.front.Submit(&task.Spec{ID: "after", Command: sim.Command(0), Placement: &task.Placement{Node: "n0"}})
	f.Run(5 * time.Second)
	if status, err := f.front.Tasks().Status("after"); status.State != task.Success {
		t.Errorf("a task for that node is %s: %s (%v)", status.State, status.Message, err)
	}
}
