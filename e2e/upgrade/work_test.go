//go:build upgrade

package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// script notes its start and, given a gate, waits until that file or the file "end" exists.
const script = `cd "$1"
echo "$TASK_ID" >>starts
echo "began $TASK_ID"
while [ -n "$2" ] && [ ! -e "$2$TASK_INDEX" ] && [ ! -e end ]; do sleep 0.3; done
echo "ended $TASK_ID"
echo "\"$TASK_ID\"" >"$TASK_RESULT"`

// middleTasks is the size of the stage that is under way. Two run at a time, and one ends at each level.
const middleTasks = 8

var jobDone = task.Counts{Success: 2 + middleTasks + 1}

// work is what a fleet holds while it is upgraded.
type work struct {
	*fleet
	client *client.Client
	// ended and running are the ids of tasks that must stay as they are. Those in once must start once.
	ended, running, once []string
	// middleDone counts the tasks of the job's middle stage that have been let go.
	middleDone int
	// before is what the release showed.
	before view
}

// view is what an upgrade must not change.
type view struct {
	Ended    map[string]task.Status
	Running  map[string]process
	Locks    task.Locks
	Service  []task.Instance
	Machines []tier.Machine
}

type process struct {
	State    task.State
	Path     string
	PID      int
	Attempts int
}

func small(spec task.Spec) task.Spec {
	spec.Resources.MilliCPU = 100
	return spec
}

func (w *work) spec(id, gate string) task.Spec {
	spec := small(harness.Shell(script, w.Dir, gate))
	spec.ID = id
	return spec
}

// must returns a call's result, or ends the test with its error: must(call())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

// load gives a fleet history, running tasks on every node, locks, a service and a half-done job.
func load(f *fleet) *work {
	t, c := f.t, f.coordinators[0]
	w := &work{fleet: f, client: harness.Client(f.coordinators...)}
	submit := func(spec task.Spec, until task.State) string {
		if c.Submit(spec); until != task.Pending {
			c.Await(spec.ID, until)
		}
		w.once = append(w.once, spec.ID)
		return spec.ID
	}

	failed := w.spec("failed", "")
	failed.Command[2] += "; exit 3"
	w.ended = []string{submit(w.spec("done", ""), task.Success), submit(failed, task.Fail), submit(w.spec("cancelled", "end"), task.Running)}
	harness.Eventually(t, "the task to cancel has begun", func() bool { return c.Output("cancelled") != "" })
	must(w.client.Cancel(t.Context(), "cancelled"))(t)
	c.Await("cancelled", task.Fail)

	harness.Eventually(t, "the pool's node is active", func() bool { return active(w.machines()) == 1 })
	for _, node := range []string{"n1", "n2", w.machines()[0].Name} {
		spec := w.spec("on-"+node, "end")
		spec.Placement, spec.Rerun = &task.Placement{Node: node}, new(false)
		w.running = append(w.running, submit(spec, task.Running))
	}
	// The holder is fenced, so it lives only while leases pass through every level.
	holder, waiter := w.spec("holder", "end"), w.spec("waiter", "")
	holder.Locks = []task.Lock{{Name: "wiki", Interval: "2026-01-01/2026-01-03"}}
	waiter.Locks = []task.Lock{{Name: "wiki", Interval: "2026-01-02/2026-01-04"}}
	w.running = append(w.running, submit(holder, task.Running))
	submit(waiter, task.Pending)

	web := w.spec("", "")
	web.Command[2], web.Ports = `echo "$TASK_ID" >>"$1/starts"; exec sleep 3600`, []string{"http"}
	must(w.client.PutService(t.Context(), task.Service{Name: "web", Replicas: new(2), Task: web}))(t)
	for _, instance := range awaitService(t, w.client) {
		w.running, w.once = append(w.running, instance.Task), append(w.once, instance.Task)
	}

	must(w.client.SubmitJob(t.Context(), w.job()))(t)
	w.ended, w.once = append(w.ended, "etl.first.0", "etl.first.1"), append(w.once, "etl.first.0", "etl.first.1")
	for i := range middleTasks {
		w.once = append(w.once, fmt.Sprint("etl.middle.", i))
	}
	w.advanceJob()
	w.before = w.view(w.client)
	w.before.Machines = w.machines()
	if locks := w.before.Locks; len(locks.Holders) != 1 || len(locks.Waiters) != 1 {
		t.Fatalf("the locks are %+v", locks)
	}
	return w
}

func awaitService(t *testing.T, c *client.Client) (instances []task.Instance) {
	t.Helper()
	harness.Eventually(t, "the service is healthy", func() bool {
		instances = must(c.Service(t.Context(), "web"))(t).Instances
		return len(instances) == 2 && instances[0].Healthy && instances[1].Healthy
	})
	return instances
}

func (w *work) job() task.Job {
	return task.Job{ID: "etl", Stages: []task.Stage{
		{Name: "first", Count: new(2), Task: w.spec("", "")},
		{Name: "middle", After: []string{"first"}, Count: new(middleTasks), MaxParallel: 2, Task: w.spec("", "middle")},
		{Name: "last", After: []string{"first", "middle"}, Upstream: true, Task: small(harness.Shell(`cat "$TASK_UPSTREAM"`))},
	}}
}

// advanceJob lets one more task of the job end, and waits until the next runs in its place.
func (w *work) advanceJob() {
	w.t.Helper()
	check(w.t, os.WriteFile(w.path(fmt.Sprint("middle", w.middleDone)), nil, 0o644))
	w.middleDone++
	harness.Eventually(w.t, fmt.Sprint("the job has ", w.jobCounts()), func() bool {
		return must(w.client.Job(w.t.Context(), "etl"))(w.t).Counts == w.jobCounts()
	})
}

func (w *work) jobCounts() task.Counts {
	return task.Counts{Success: 2 + w.middleDone, Running: 2, Pending: middleTasks - w.middleDone - 2 + 1}
}

func (w *work) machines() []tier.Machine {
	return must(harness.Client(w.zone...).Pool(w.t.Context(), ""))(w.t).Machines
}

func active(machines []tier.Machine) (n int) {
	for _, m := range machines {
		if m.State == tier.MachineActive {
			n++
		}
	}
	return n
}

// view asks a coordinator for all but the machines.
func (w *work) view(c *client.Client) view {
	t := w.t
	v := view{Ended: map[string]task.Status{}, Running: map[string]process{}}
	for _, id := range w.ended {
		s := must(c.Task(t.Context(), id))(t)
		// Named one by one, since a later build may tell more than the release did.
		v.Ended[id] = task.Status{Owner: s.Owner, SubmittedAt: s.SubmittedAt, Spec: s.Spec, Run: task.Run{
			State: s.State, Reason: s.Reason, ExitCode: s.ExitCode, Result: s.Result, Path: s.Path, StartedAt: s.StartedAt, FinishedAt: s.FinishedAt,
		}}
	}
	for _, id := range w.running {
		s := must(c.Task(t.Context(), id))(t)
		v.Running[id] = process{s.State, s.Path, s.PID, len(s.Attempts)}
	}
	v.Locks, v.Service = must(c.Locks(t.Context()))(t), must(c.Service(t.Context(), "web"))(t).Instances
	return v
}

// checkUnchanged requires that new work runs on each node, and that the old is as the release showed it.
func (w *work) checkUnchanged(step string) {
	t := w.t
	t.Helper()
	for _, node := range w.nodes {
		spec := w.spec(fmt.Sprint("probe-", len(w.once)), "")
		spec.Placement, w.once = &task.Placement{Node: node.Name}, append(w.once, spec.ID)
		w.coordinators[0].Run(spec)
	}
	now := w.view(w.client)
	now.Machines = w.machines()
	compare(t, step, w.before, now)
	for id, p := range now.Running {
		if !harness.Alive(p.PID) {
			t.Fatalf("%s: the process %d of %s has gone", step, p.PID, id)
		}
	}
	// Either would be refused, or run again, if it were not recognised.
	must(w.client.SubmitJob(t.Context(), w.job()))(t)
	must(w.client.Submit(t.Context(), w.spec("done", "")))(t)
	t.Log(step)
}

func compare[T any](t *testing.T, step string, then, now T) {
	t.Helper()
	lines := func(value T) []byte { return append(must(json.MarshalIndent(value, "", " "))(t), '\n') }
	if changes := diff.Diff("as the release showed it", lines(then), "now", lines(now)); changes != nil {
		t.Fatalf("%s:\n%s", step, changes)
	}
}

// stream submits short tasks until it is stopped, so that some are on their way at every restart.
func (w *work) stream() (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var submitter errgroup.Group
	var ids []string
	submitter.Go(func() error {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			spec := w.spec(fmt.Sprint("stream-", len(ids)), "")
			spec.Rerun = new(len(ids)%2 == 0)
			if _, err := w.client.Submit(w.t.Context(), spec); err != nil {
				return err
			}
			ids = append(ids, spec.ID)
		}
		return nil
	})
	w.t.Cleanup(cancel)
	return func() {
		cancel()
		check(w.t, submitter.Wait())
		for _, id := range ids {
			w.coordinators[0].Await(id, task.Success)
		}
		w.once = append(w.once, ids...)
	}
}

// finish lets everything end, and requires that each task started exactly once.
func (w *work) finish() {
	t, c := w.t, w.coordinators[0]
	check(t, os.WriteFile(w.path("end"), nil, 0o644))
	for _, id := range w.running {
		if strings.HasPrefix(id, "web.") {
			continue
		}
		if c.Await(id, task.Success); c.Output(id) != "began "+id+"\nended "+id+"\n" {
			t.Errorf("the output of %s is %q", id, c.Output(id))
		}
	}
	if c.Await("waiter", task.Success).StartedAt.Before(c.Await("holder", task.Success).FinishedAt) {
		t.Error("the waiter started while the holder had the lock")
	}
	if job := harness.Get[task.JobStatus](c, "/v1/jobs/etl?wait=1m"); job.Counts != jobDone {
		t.Fatalf("the job is %+v", job)
	}
	upstream := c.Output("etl.last.0")
	for _, id := range w.once {
		if strings.HasPrefix(id, "etl.") && strings.Count(upstream, `"result":"`+id+`"`) != 1 {
			t.Errorf("the last stage did not get the result of %s once:\n%s", id, upstream)
		}
	}
	for _, fault := range auditStarts(w.once, strings.Fields(string(must(os.ReadFile(w.path("starts")))(t)))) {
		t.Error(fault)
	}
	t.Logf("%d tasks were to start once", len(w.once))
}

// auditStarts lists the tasks that did not start as often as they should: once if wanted, or else never.
func auditStarts(wanted, started []string) (faults []string) {
	surplus := map[string]int{}
	for _, id := range started {
		surplus[id]++
	}
	for _, id := range wanted {
		surplus[id]--
	}
	for _, id := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[id] < 0 {
			faults = append(faults, id+" was lost")
		} else if surplus[id] > 0 {
			faults = append(faults, id+" started too often")
		}
	}
	return faults
}

func TestTheAuditFindsLostAndDoubledTasks(t *testing.T) {
	got := auditStarts([]string{"a", "b", "c"}, []string{"a", "c", "c", "d"})
	if !slices.Equal(got, []string{"b was lost", "c started too often", "d started too often"}) {
		t.Errorf("found %q", got)
	}
}
