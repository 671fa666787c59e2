package sim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

// shop is a coordinator above a branch and a node of four cores. Its route strict fails what does not fit.
type shop struct {
	*sim.World
	t         *testing.T
	c, branch *sim.Daemon
	node      *sim.Daemon
}

func newShop(t *testing.T, format, maxPending int) *shop {
	s := &shop{World: sim.New(1), t: t}
	s.Encode = true
	s.branch = s.Branch(sim.Master{Name: "top"})
	s.node = s.Node(sim.Master{Name: "n1", Parent: s.branch, Capacity: sim.Cores(4)})
	plain, strict := routes.New(routes.Default, "top"), routes.New("strict", "top")
	plain.MaxPending, strict.WhenFull = maxPending, []routes.Step{routes.Fail}
	s.c = s.Coordinator("c", []routes.Route{plain, strict}, s.branch)
	s.c.Format = format
	s.Run(6 * time.Second)
	t.Cleanup(func() { expectNoViolation(t, s.World) })
	return s
}

// try makes a call, and returns its error once it has run.
func (s *shop) try(call func(*coordinator.Core) error) (err error) {
	done := false
	sim.Do(s.c, func(c *coordinator.Core) { err = call(c) }, func() { done = true })
	if !s.RunUntil(time.Millisecond, time.Second, func() bool { return done }) {
		s.t.Fatal("a call has not run within a second")
	}
	return err
}

func (s *shop) submit(user string, spec task.Spec) error {
	return s.try(func(c *coordinator.Core) error {
		_, _, err := c.Submit(tier.Caller{Name: user}, []*task.Spec{&spec})
		return err
	})
}

func (s *shop) serve(service task.Service) {
	s.t.Helper()
	if err := s.try(func(c *coordinator.Core) error { _, err := c.PutService(sim.Admin, &service); return err }); err != nil {
		s.t.Fatal(err)
	}
}

// expectServed has a second user run a task, which must take no time to speak of.
func (s *shop) expectServed() {
	s.t.Helper()
	id := fmt.Sprint("bystander-", s.Tally.Turns)
	if err := s.submit("bystander", task.Spec{ID: id, Command: sim.Command(0)}); err != nil {
		s.t.Fatal(err)
	}
	s.Run(100 * time.Millisecond)
	if status, _ := s.c.Coordinator().Status(id); status.State != task.Success {
		s.t.Fatalf("a second user's task is %s: %s", status.State, status.Message)
	}
}

func (s *shop) awaitJob(id string) (job task.JobStatus) {
	s.t.Helper()
	if !s.RunUntil(time.Second, time.Hour, func() bool { job, _ = s.c.Coordinator().Job(id); return job.State.Final() }) {
		s.t.Fatalf("the job is still %s: %+v", job.State, job.Counts)
	}
	return job
}

// heavy is a spec of about 250 KB that takes so many thousandths of a core.
func heavy(length time.Duration, milliCPU int64) task.Spec {
	return task.Spec{Command: sim.Command(length), Dir: "/" + strings.Repeat("x", 249_999), Resources: task.Request{MilliCPU: milliCPU}}
}

func TestAHeavyStageThatFailsAtOnceSendsEveryNotice(t *testing.T) {
	for format, count := range map[int]int{journal.FirstFormat: 100, journal.NewestFormat: 5000} {
		s, notices := newShop(t, format, 1000), map[string]bool{}
		s.Post = func(d *sim.Daemon, n tier.Notify) {
			notices[n.Status.ID] = len(n.Status.Spec.Dir) == 250_000 && n.Status.Spec.ID == n.Status.ID && n.Status.Spec.Notify.Token == "" && n.Target.Token == "secret"
			sim.Do(d, func(c *coordinator.Core) { c.Notified(n.Key, true) }, nil)
		}
		spec := heavy(0, 8000)
		spec.Route, spec.Notify = "strict", &task.Notify{URL: "http://user", Token: "secret"}
		s.c.SubmitJob(&task.Job{ID: "j", Stages: []task.Stage{
			{Name: "a", Task: task.Spec{Command: sim.Command(0)}}, {Name: "b", Task: spec, After: []string{"a"}, Count: &count},
		}})
		s.RunUntil(100*time.Microsecond, time.Second, func() bool { return len(notices) > 0 })
		s.c.Crash(0)
		s.Run(time.Second)
		s.expectServed()
		if job := s.awaitJob("j"); job.Counts.Fail != count {
			t.Errorf("the job has %+v", job.Counts)
		}
		s.Run(time.Second)
		for i := range count {
			if !notices[fmt.Sprint("j.b.", i)] {
				t.Fatalf("in format %d, task %d has sent no notice, or a wrong one", format, i)
			}
		}
		if format == journal.NewestFormat && s.Tally.CommittedBytes > 3000*count {
			t.Errorf("%d bytes were committed", s.Tally.CommittedBytes)
		}
	}
}

func TestAHeavyServiceIsStoredAndSentOnce(t *testing.T) {
	s := newShop(t, journal.NewestFormat, 1_000_000)
	before := s.c.Records()
	s.serve(task.Service{Name: "s", Task: heavy(time.Hour, 1), Replicas: new(1080)})
	s.expectServed()
	s.c.Crash(0)
	s.Run(time.Second)
	service, _ := s.c.Coordinator().Service("s")
	instance, _ := s.c.Coordinator().Status(service.Instances[0].Task)
	if service.State != task.ServiceReady || len(instance.Spec.Dir) != 250_000 {
		t.Errorf("the service is %s, and an instance's dir has %d bytes: %s", service.State, len(instance.Spec.Dir), service.Message)
	}
	if s.Tally.CommittedBytes > 10<<20 || s.Tally.SentBytes > 10<<20 {
		t.Errorf("%d bytes were committed, and %d sent", s.Tally.CommittedBytes, s.Tally.SentBytes)
	}
	if err := s.try(func(c *coordinator.Core) error { return c.DeleteService(sim.Admin, "s") }); err != nil {
		t.Fatal(err)
	}
	_ = s.try(func(c *coordinator.Core) error {
		settings := *c.Settings()
		settings.History.Max = 0
		c.Reload(settings)
		return nil
	})
	// What is left is the second user's task, and the records of usage.
	if s.Run(5 * time.Second); slices.ContainsFunc(s.c.Keys(), func(key string) bool { return strings.HasPrefix(key, "service") }) {
		t.Errorf("%d records are left, of %d before", s.c.Records(), before)
	}
}

func TestHeavyTasksAreCommittedSentAndListedInParts(t *testing.T) {
	s := newShop(t, journal.NewestFormat, 1000)
	for range 60 {
		s.c.Submit(new(heavy(time.Hour, 1)))
	}
	s.Run(time.Second)
	for _, d := range []*sim.Daemon{s.c, s.branch, s.node} {
		listed, pages := 0, 0
		for f := (task.Filter{Limit: 10_000, State: task.Running}); pages == 0 || f.Cursor != ""; pages++ {
			page, err := d.Tasks().List(f)
			if encoded, _ := json.Marshal(page); err != nil || len(encoded) > budget.Page+task.MaxSpecBytes {
				t.Fatalf("%s gives a page of %d bytes: %v", d.Peer.Name, len(encoded), err)
			}
			listed, f.Cursor = listed+len(page.Tasks), page.Next
		}
		if listed != 60 || pages != 2 {
			t.Errorf("%s lists %d running tasks in %d pages", d.Peer.Name, listed, pages)
		}
	}
}

func TestATurnPastItsBudgetIsCaught(t *testing.T) {
	w := sim.New(1)
	node := w.Node(sim.Master{Name: "n1", Capacity: sim.Cores(1)})
	w.Run(time.Second)
	// One call is never split.
	node.Submit(slices.Repeat([]*task.Spec{new(heavy(0, 2000))}, 60)...)
	if w.Run(time.Second); len(w.Violations()) != 1 || !strings.Contains(w.Violations()[0], "bytes in one turn") {
		t.Errorf("found %q", w.Violations())
	}
}

func TestServicesStayWithinMaxPending(t *testing.T) {
	s := newShop(t, journal.NewestFormat, 100)
	for i := range 20 {
		s.serve(task.Service{Name: fmt.Sprint("s", i), Task: task.Spec{Command: sim.Command(time.Hour), Resources: task.Request(sim.Cores(8))}, Replicas: new(10_000)})
	}
	s.Run(3 * time.Second)
	if page, _ := s.c.Coordinator().List(task.Filter{Limit: 1000, State: task.Pending}); len(page.Tasks) != 69 {
		t.Errorf("%d tasks wait", len(page.Tasks))
	}
	s.expectServed()

	// A service that fits gets all its instances, one after the other, and one that did not can be mended.
	s.serve(task.Service{Name: "s1", Task: task.Spec{Command: sim.Command(time.Hour), Resources: task.Request{MilliCPU: 1}}, Replicas: new(200)})
	s.Run(10 * time.Second)
	if service, _ := s.c.Coordinator().Service("s1"); service.State != task.ServiceReady {
		t.Errorf("the service is %s: %s", service.State, service.Message)
	}
}

func TestLocksListAllOfAStagesWaitersInTheirOrder(t *testing.T) {
	s := newShop(t, journal.NewestFormat, 100)
	spec := task.Spec{Command: sim.Command(time.Second), Locks: []task.Lock{{Name: "a"}}}
	s.c.SubmitJob(&task.Job{ID: "j", Stages: []task.Stage{{Name: "a", Task: spec, Count: new(6)}}})
	spec.ID = "later"
	s.c.Submit(&spec)
	s.Run(500 * time.Millisecond)
	var listed, ran []string
	for _, w := range s.c.Coordinator().Locks().Waiters {
		listed = append(listed, w.Task)
	}
	for range 6 {
		s.Run(time.Second)
		ran = append(ran, s.node.Machine.Running()[0].Task())
	}
	if len(listed) != 6 || !slices.Equal(listed, ran) {
		t.Errorf("listed %q, and ran %q", listed, ran)
	}
}

func TestAHangingOrDeadURLHoldsUpNoOtherNotices(t *testing.T) {
	s, told := newShop(t, journal.NewestFormat, 1_000_000), map[string]bool{}
	s.Post = func(d *sim.Daemon, n tier.Notify) {
		if n.Target.URL != "http://hangs" {
			told[n.Status.ID] = true
			sim.Do(d, func(c *coordinator.Core) { c.Notified(n.Key, true) }, nil)
		}
	}
	to := func(id, host string) task.Spec {
		return task.Spec{ID: id, Command: sim.Command(0), Route: "strict", Resources: task.Request(sim.Cores(8)), Notify: &task.Notify{URL: "http://" + host}}
	}
	s.Large = true
	s.c.SubmitJob(&task.Job{ID: "j", Stages: []task.Stage{{Name: "a", Task: to("", "hangs"), Count: new(110_000)}}})
	s.Run(5 * time.Second)
	if job, _ := s.c.Coordinator().Job("j"); job.Counts.Pending == 0 || !strings.Contains(job.Stages[0].Message, "notices") {
		t.Errorf("the job has not paused for its notices: %+v: %s", job.Counts, job.Stages[0].Message)
	}
	if err := s.submit("admin", to("more", "hangs")); !errors.Is(err, task.ErrOverloaded) {
		t.Errorf("more notices for that URL: %v", err)
	}
	for user, host := range map[string]string{"admin": "elsewhere", "other": "hangs/but-not-for-me"} {
		err := s.submit(user, to(user, host))
		if s.Run(10 * time.Millisecond); err != nil || !told[user] {
			t.Errorf("%s has not been told: %v", user, err)
		}
	}
}

func TestStagesStayWithinMaxPending(t *testing.T) {
	s := newShop(t, journal.NewestFormat, 100)
	s.Encode = false
	wide := func(id string, stages, cores int) *task.Job {
		job := &task.Job{ID: id}
		for i := range stages {
			job.Stages = append(job.Stages, task.Stage{Name: fmt.Sprint("s", i), Task: task.Spec{Command: sim.Command(0), Resources: task.Request(sim.Cores(cores))}})
		}
		return job
	}
	s.c.SubmitJob(wide("stuck", task.MaxJobStages, 8))
	s.Run(time.Second)
	s.expectServed()
	if job, _ := s.c.Coordinator().Job("stuck"); !strings.Contains(job.Stages[50].Message, "max_pending") || job.Stages[49].Reason != task.ReasonUnsatisfiable {
		t.Errorf("the stages wait with %+v", job.Stages[49:51])
	}
	s.c.SubmitJob(wide("fits", 300, 1))
	if s.Run(time.Second); s.awaitJob("fits").Counts.Success != 300 {
		t.Error("a job that fits has failed")
	}
}

func TestAJobWakesItsWaitersOnlyWhenItsStateChanges(t *testing.T) {
	s, wakes := newShop(t, journal.NewestFormat, 100), 0
	s.c.Carry = func(e tier.Effect) {
		if changed, is := e.(tier.Changed); is && len(changed.Jobs) > 0 {
			wakes++
		}
	}
	s.c.SubmitJob(&task.Job{ID: "j", Stages: []task.Stage{{Name: "a", Task: task.Spec{Command: sim.Command(time.Second)}, Count: new(40)}}})
	if s.Run(time.Second); s.awaitJob("j").State != task.Success || wakes != 3 {
		t.Errorf("its waiters were woken %d times, and not for its submission, start and end", wakes)
	}
}

func TestHeavyPartitionsAreStoredOnceAtEachTier(t *testing.T) {
	s, started := newShop(t, journal.NewestFormat, 100), 0
	s.Behave = func(_ *sim.Daemon, launch leaf.Launch) (time.Duration, int) {
		if len(launch.Inputs) == 200_001 {
			started++
		}
		return 5 * time.Minute, 0
	}
	job := &task.Job{ID: "j", Open: true}
	s.c.SubmitJob(job)
	for i := range 8 {
		stage := &task.Stage{Name: fmt.Sprint("s", i), Task: task.Spec{Command: sim.Command(0), Resources: task.Request{MilliCPU: 1}}}
		stage.Partitions = slices.Repeat([]task.Partition{{Inputs: []string{strings.Repeat("x", 200_000)}}}, 8)
		sim.Do(s.c, func(c *coordinator.Core) { _ = c.PutStage(sim.Admin, "j", stage) }, nil)
	}
	// The branch is rebuilt while it still owes the node its offers.
	s.Run(3 * time.Millisecond)
	s.branch.Crash(0)
	s.Run(10 * time.Second)
	before := s.Tally.CommittedBytes
	s.node.Crash(2 * time.Minute)
	s.Run(s.LostAfter + 2*time.Second)
	if written := s.Tally.CommittedBytes - before; started != 64 || written > 1<<20 {
		t.Errorf("%d tasks had their inputs, and the silence of their node wrote %d bytes", started, written)
	}
}
