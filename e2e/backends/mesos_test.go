package backends

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/mesos"
	"github.com/tasktier/tasktier/internal/testkit/conformance"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// subscriber is the one manager of an owner, since a second would take its framework away.
type subscriber struct {
	*mesos.Manager
	closed func()
}

func (s subscriber) Watch(ctx context.Context, changed func()) {
	s.Manager.Watch(ctx, changed)
	s.closed()
}

func mesosSubject(t *testing.T, c mesos.Config, shared string, whole int64) conformance.Subject {
	c.Dir, c.DefaultMemory = t.TempDir(), 64<<20
	var open sync.Map
	return conformance.Subject{
		Connect: func(owner string) (managed.Manager, error) {
			if m, has := open.Load(owner); has {
				return m.(subscriber), nil
			}
			m, err := mesos.New(c, owner)
			s := subscriber{m, func() { open.Delete(owner) }}
			open.Store(owner, s)
			return s, err
		},
		Poll: 50 * time.Millisecond, Shared: shared, Small: task.Resources{MilliCPU: 50}, Whole: task.Resources{MilliCPU: whole},
	}
}

// TestRealMesos needs an idle installation with one agent, on this host. See docs/backends.md.
func TestRealMesos(t *testing.T) {
	urls := os.Getenv("TASKTEST_MESOS_URLS")
	if urls == "" {
		t.Skip("TASKTEST_MESOS_URLS names no installation")
	}
	own, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	settings := mesos.Config{
		URLs: strings.Split(urls, ","), User: own.Username, Role: cmp.Or(os.Getenv("TASKTEST_MESOS_ROLE"), "*"),
		Principal: os.Getenv("TASKTEST_MESOS_PRINCIPAL"), Secret: os.Getenv("TASKTEST_MESOS_SECRET"),
	}
	subject := mesosSubject(t, settings, t.TempDir(), 0)
	state := conformance.NewRig(t, subject).State()
	if state.Fault != "" {
		t.Fatal(state.Fault)
	}
	subject.Poll, subject.Whole.MilliCPU = 300*time.Millisecond, state.Capacity.MilliCPU*2/3
	subject.Outage = func(t *testing.T, during func()) {
		service := os.Getenv("TASKTEST_MESOS_SERVICE")
		if service == "" {
			t.Skip("TASKTEST_MESOS_SERVICE names no program that stops and starts the masters")
		}
		tell := func(verb string) {
			if said, err := exec.CommandContext(t.Context(), service, verb).CombinedOutput(); err != nil {
				t.Fatalf("%s %s: %v: %s", service, verb, err, said)
			}
		}
		tell("stop")
		defer tell("start")
		during()
	}
	anyMesos(t, settings, subject, urls)
}

// anyMesos runs what needs no look into the master. The daemons get urls as their mesos.urls.
func anyMesos(t *testing.T, settings mesos.Config, subject conformance.Subject, urls string) {
	t.Run("conformance", func(t *testing.T) { conformance.Run(t, subject) })
	c := cluster{subject, "mesos", []string{
		"mesos.urls=" + urls, "mesos.role=" + settings.Role, "mesos.user=" + settings.User, "mesos.default_memory=64MiB",
	}}
	if settings.Secret != "" {
		secret := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(secret, []byte(settings.Secret+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		c.settings = append(c.settings, "mesos.principal="+settings.Principal, "mesos.secret_file="+secret)
	}
	t.Run("spill", func(t *testing.T) { spill(t, c) })
	t.Run("pool", func(t *testing.T) { grow(t, c) })
	t.Run("another replica finds the tasks", func(t *testing.T) {
		r := conformance.NewRig(t, subject)
		l := r.Hold(r.Shell(conformance.Held))
		r.Restart(func() {
			replica, err := mesosSubject(t, settings, "", 0).Connect(r.Owner)
			if err != nil {
				t.Fatal(err)
			}
			if units, err := replica.List(t.Context()); err != nil || len(units) != 1 || units[0].Name != l.Attempt || units[0].State != managed.Running {
				t.Errorf("its first listing is %+v, %v", units, err)
			}
		}, leaf.Adopt{Launch: l, Started: true})
		r.Await(l, leaf.Running)
	})
	t.Run("a wrong secret", func(t *testing.T) {
		if settings.Secret == "" {
			t.Skip("the masters ask for no secret")
		}
		settings.Secret = "wrong"
		m, _ := mesosSubject(t, settings, "", 0).Connect("o")
		if _, err := m.List(t.Context()); err == nil || !strings.Contains(err.Error(), "mesos.secret_file") {
			t.Errorf("it gave %v", err)
		}
	})
}

func TestMesos(t *testing.T) {
	s := newStandIn(t)
	settings := mesos.Config{URLs: []string{s.follower}, Role: "batch", User: "nobody", Principal: "tasktier", Secret: "sesame"}
	subject := mesosSubject(t, settings, t.TempDir(), 8000)
	subject.Outage = func(_ *testing.T, during func()) {
		s.setDown(true)
		defer s.setDown(false)
		during()
	}
	anyMesos(t, settings, subject, s.follower+","+s.leader)
	t.Run("its own endings", func(t *testing.T) { mesosEndings(t, s, subject) })
	t.Run("the protocol", func(t *testing.T) { mesosProtocol(t, s, subject) })
}

func (s *standIn) has(l leaf.Launch) (found bool) {
	s.eachTask(l.Attempt, func(*framework, *mesosTask) { found = true })
	return found
}

func mesosEndings(t *testing.T, s *standIn, subject conformance.Subject) {
	r := conformance.NewRig(t, subject)
	for reason, want := range map[string]task.Reason{
		"REASON_CONTAINER_LIMITATION_MEMORY": task.ReasonOutOfMemory, "REASON_CONTAINER_LIMITATION_DISK": task.ReasonSignal,
		"REASON_CONTAINER_PREEMPTED": task.ReasonPreempted, "REASON_EXECUTOR_TERMINATED": task.ReasonNodeFault,
	} {
		l := r.Hold(r.Shell(conformance.Held))
		s.eachTask(l.Attempt, func(_ *framework, task *mesosTask) {
			task.reason = reason
			task.signal(syscall.SIGKILL)
		})
		r.Expect(l, want)
	}

	// A task that was given up is killed when its agent comes back, even to a later master.
	lost := r.Hold(r.Shell(conformance.Held))
	partition := func(cut bool) {
		s.eachTask(lost.Attempt, func(f *framework, task *mesosTask) {
			task.unreachable = cut
			f.reconcile(mesosRef{Task: mesosID{task.id}})
			f.repeat(task)
		})
	}
	partition(true)
	r.Expect(lost, task.ReasonLost)
	m, _ := subject.Connect(r.Owner)
	if err := m.Release(t.Context(), managed.Unit{Name: lost.Attempt}); err != nil {
		t.Fatal(err)
	}
	r.Restart(func() { partition(false) })
	r.Until("the task that came back is gone", func() bool { return !s.has(lost) })
}

func mesosProtocol(t *testing.T, s *standIn, subject conformance.Subject) {
	r := conformance.NewRig(t, subject)
	if want := (task.Resources{MilliCPU: 8000, Memory: 4 << 30}); !r.State().Capacity.Equal(want) {
		t.Errorf("the capacity is %s, not %s", r.State().Capacity, want)
	}
	l := r.Start(r.Shell("true"))
	if r.Expect(l, ""); !s.has(l) {
		t.Error("an end was acknowledged before it was committed")
	}
	r.Release(leaf.Release{Attempt: l.Attempt})
	var own *framework
	r.Until("it is acknowledged, and offers are suppressed", func() (suppressed bool) {
		s.locked(func() {
			own = s.frameworks["tasktier-"+r.Owner+"-0"]
			suppressed = own.suppressed
		})
		return suppressed && !s.has(l)
	})

	s.locked(func() { s.rescind = true })
	if run := r.Await(r.Start(r.Shell("true")), leaf.Refused); run.Reason != task.ReasonInsufficientResources {
		t.Errorf("a launch on a rescinded offer gave %+v", run)
	}
	huge := r.Shell("true")
	for range 8000 {
		huge.Inputs = append(huge.Inputs, rand.Text()...)
	}
	if run := r.Await(r.Start(huge), leaf.Refused); run.Reason != task.ReasonUnsatisfiable {
		t.Errorf("inputs past the limit gave %+v", run)
	}

	r.Restart(func() { s.locked(func() { own.removed = true }) })
	r.Expect(r.Start(r.Shell("true")), "")
}
