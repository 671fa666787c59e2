// Package conformance owns the one suite that every runner must pass. Only tests import it.
package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	patience = 3 * time.Minute
	// logLimit is small, so that a test can pass it.
	logLimit = 64 << 10
)

// Subject is a runner under test.
type Subject struct {
	// Open makes a runner that is not over a cluster manager. Otherwise Connect is set.
	Open    func(dataDir string, logLimit int64, sink runner.Sink) (runner.Runner, error)
	Connect func(owner string) (managed.Manager, error)
	// Clear, if set, ends what a closed runner leaves running in its data directory.
	Clear func(dataDir string) error
	// Poll is how often the manager is asked.
	Poll time.Duration
	// Shared is a directory that tasks see at the same path.
	Shared string
	// Small is what most tasks ask for. The manager has room for twenty of those, or one that is Whole.
	Small, Whole task.Resources
	// Outage takes the manager down, runs during, and brings it back.
	Outage func(t *testing.T, during func())
	// OneStream means that stderr comes with stdout, and NoSignals that signal N shows as exit code 128+N.
	OneStream, NoSignals bool
}

// Rig is a leaf without its core: a runner, and a sink that keeps what it is told.
type Rig struct {
	runner.Runner
	// Owner marks the rig's units.
	Owner string

	t        *testing.T
	subject  Subject
	dataDir  string
	settings managed.Policy
	faults   faults

	mu        sync.Mutex
	seen      map[string][]leaf.Observation
	condition leaf.Condition
	launched  []leaf.Launch
}

// NewRig opens a runner on a new data directory. When the test ends, so do its tasks.
func NewRig(t *testing.T, s Subject) *Rig {
	return NewRigWith(t, s, managed.Policy{})
}

// NewRigWith is NewRig with timeouts of its own.
func NewRigWith(t *testing.T, s Subject, settings managed.Policy) *Rig {
	settings.Poll, settings.QueueTimeout, settings.LostAfter = s.Poll, cmp.Or(settings.QueueTimeout, patience), cmp.Or(settings.LostAfter, 30*time.Second)
	r := &Rig{t: t, subject: s, dataDir: t.TempDir(), settings: settings}
	r.open()
	t.Cleanup(r.end)
	r.Sweep(leaf.Sweep{})
	return r
}

func (r *Rig) open() {
	r.mu.Lock()
	r.seen = map[string][]leaf.Observation{}
	r.mu.Unlock()
	var err error
	if r.subject.Open != nil {
		r.Runner, err = r.subject.Open(r.dataDir, logLimit, r)
	} else {
		c := managed.Config{Policy: r.settings, Kind: "the manager", DataDir: r.dataDir, LogLimit: logLimit, Log: slog.New(slog.NewTextHandler(r.t.Output(), nil))}
		r.Runner, err = managed.New(c, func(owner string) (managed.Manager, error) {
			m, err := r.subject.Connect(owner)
			r.Owner = owner
			return faulty{m, &r.faults}, err
		}, r)
	}
	r.check(err)
}

// Restart replaces the runner with a new one, runs between while there is none, and adopts these attempts.
func (r *Rig) Restart(between func(), adopt ...leaf.Adopt) {
	r.check(r.Close())
	between()
	r.open()
	keep := map[string]bool{}
	for _, a := range adopt {
		r.Adopt(a)
	}
	for _, l := range r.launched {
		keep[l.Attempt] = true
	}
	r.Sweep(leaf.Sweep{Keep: keep})
}

func (r *Rig) end() {
	for _, l := range r.launched {
		if last := r.last(l.Attempt).Phase; last == leaf.Running {
			r.Stop(leaf.Stop{Attempt: l.Attempt, Reason: task.ReasonTerminated})
			r.Await(l, leaf.Ended)
		}
		r.Release(leaf.Release{Attempt: l.Attempt})
	}
	if r.subject.Connect != nil {
		r.Until("no unit lives", func() bool { return r.units(managed.State.Live) == 0 })
	}
	r.check(r.Close())
	if r.subject.Clear != nil {
		r.check(r.subject.Clear(r.dataDir))
	}
}

// units counts those that the manager lists in such a state.
func (r *Rig) units(in func(managed.State) bool) (n int) {
	m, err := r.subject.Connect(r.Owner)
	r.check(err)
	units, err := m.List(context.Background())
	r.check(err)
	for _, u := range units {
		if in(u.State) {
			n++
		}
	}
	return n
}

func (r *Rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Observe implements runner.Sink.
func (r *Rig) Observe(o leaf.Observation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o.Phase != leaf.Preparing { // Whether that is seen depends on how long it takes.
		r.seen[o.Attempt] = append(r.seen[o.Attempt], o)
	}
}

// Condition implements runner.Sink.
func (r *Rig) Condition(c leaf.Condition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.condition = c
}

// State returns the runner's last Condition.
func (r *Rig) State() leaf.Condition {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.condition
}

func (r *Rig) last(id string) (o leaf.Observation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if all := r.seen[id]; len(all) > 0 {
		o = all[len(all)-1]
	}
	return o
}

// Shell returns a small task that runs a script. Its $1 is a path of its own that the test sees too.
func (r *Rig) Shell(script string) leaf.Launch {
	id := "Try_" + rand.Text()[:8] + ".1"
	return leaf.Launch{
		Attempt: id, Command: []string{"sh", "-c", script, "sh", filepath.Join(r.subject.Shared, id)},
		Resources: r.subject.Small, KillGrace: 20 * time.Second,
	}
}

// Start launches a task.
func (r *Rig) Start(l leaf.Launch) leaf.Launch {
	r.launched = append(r.launched, l)
	r.mu.Lock()
	delete(r.seen, l.Attempt)
	r.mu.Unlock()
	r.Launch(l)
	return l
}

// Held is a script that notes each start, says "held", and waits for Let.
const Held = `echo start >>"$1.starts"; echo held; n=0; until [ -e "$1.go" ] || [ $((n+=1)) -gt 3000 ]; do sleep 0.1; done; `

// Hold starts a task that begins with Held, and waits until it is held.
func (r *Rig) Hold(l leaf.Launch) leaf.Launch {
	r.t.Helper()
	r.awaitHeld(r.Start(l))
	return l
}

func (r *Rig) awaitHeld(l leaf.Launch) {
	r.t.Helper()
	r.Await(l, leaf.Running)
	r.Until("the task is held", func() bool { return r.starts(l) > 0 })
}

// Let lets a held task go on.
func (r *Rig) Let(l leaf.Launch) { r.check(os.WriteFile(r.path(l, ".go"), nil, 0o644)) }

func (r *Rig) path(l leaf.Launch, suffix string) string {
	return filepath.Join(r.subject.Shared, l.Attempt+suffix)
}

func (r *Rig) starts(l leaf.Launch) int {
	text, _ := os.ReadFile(r.path(l, ".starts"))
	return strings.Count(string(text), "\n")
}

// Exists reports whether a task has made the file $1 with this suffix.
func (r *Rig) Exists(l leaf.Launch, suffix string) bool {
	_, err := os.Stat(r.path(l, suffix))
	return err == nil
}

// Saved reports whether a runner over a cluster manager has begun its own copy of a task's output.
func (r *Rig) Saved(l leaf.Launch) bool {
	_, err := os.Stat(filepath.Join(r.dataDir, "units", l.Attempt, string(runner.Stdout)))
	return err == nil
}

// Until waits for a condition.
func (r *Rig) Until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(max(r.subject.Poll/2, 10*time.Millisecond)) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Await returns a task's news once it is in a phase, and ends the test if it comes to another that is final.
func (r *Rig) Await(l leaf.Launch, phase leaf.Phase) task.Run {
	r.t.Helper()
	var o leaf.Observation
	r.Until("there is news of "+l.Attempt, func() bool {
		o = r.last(l.Attempt)
		return o.Phase == phase || o.Phase > leaf.Running
	})
	if o.Phase != phase {
		r.t.Fatalf("%q came to phase %d, not %d: %+v", l.Command, o.Phase, phase, o.Run)
	}
	return o.Run
}

// Expect waits for a task to end with a reason, which is empty for a success.
func (r *Rig) Expect(l leaf.Launch, reason task.Reason) task.Run {
	r.t.Helper()
	run := r.Await(l, leaf.Ended)
	if run.Reason != reason || (run.State == task.Success) != (reason == "") || !run.State.Final() {
		r.t.Errorf("%q ended as %+v, not for the reason %q; it said %q", l.Command, run, reason, r.Output(l, runner.Stderr))
	}
	return run
}

// Output returns what a task has written so far.
func (r *Rig) Output(l leaf.Launch, stream runner.Stream) string {
	r.t.Helper()
	var out strings.Builder
	r.check(r.Logs(context.Background(), l.Attempt, stream, false, &out))
	return out.String()
}

// faults is what happens between a runner and its manager.
type faults struct {
	loseReplies, loseRequests atomic.Bool
	creates                   atomic.Int64
	// arriving is held while a test makes a unit behind the runner's back. A request that comes late was
	// prepared long before, so no removal can take its files while they are written.
	arriving sync.RWMutex
}

type faulty struct {
	managed.Manager
	*faults
}

func (f faulty) Create(ctx context.Context, w managed.Work) (err error) {
	if f.creates.Add(1); !f.loseRequests.Load() {
		err = f.Manager.Create(ctx, w)
	}
	if err == nil && (f.loseRequests.Load() || f.loseReplies.Load()) {
		err = errors.New("the connection was cut")
	}
	return err
}

func (f faulty) Watch(ctx context.Context, changed func()) {
	if watcher, is := f.Manager.(managed.Watcher); is {
		watcher.Watch(ctx, changed)
	}
}

func (f faulty) Remove(name string) error {
	f.arriving.RLock()
	defer f.arriving.RUnlock()
	if remover, is := f.Manager.(managed.Remover); is {
		return remover.Remove(name)
	}
	return nil
}
