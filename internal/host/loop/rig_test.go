package loop_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/host/loop"
	"github.com/tasktier/tasktier/internal/host/store"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/tier"
)

// core is a map whose every change is a record and an effect. The link's methods are never called.
type core struct {
	tier.Core
	values map[string]string
	now    time.Time
	turn   tier.Turn
	// alarm, unless zero, is when the core puts the key "alarm".
	alarm time.Time
}

func (c *core) Begin(now time.Time) { c.now = now }

func (c *core) Step() tier.Turn {
	if !c.alarm.IsZero() && !c.now.Before(c.alarm) {
		c.alarm = time.Time{}
		c.put("alarm", "rang")
	}
	turn := c.turn
	c.turn, turn.Wake = tier.Turn{}, c.alarm
	return turn
}

func (c *core) put(key, value string) {
	c.values[key] = value
	c.turn.Records = append(c.turn.Records, tier.Record{Key: key, Value: []byte(value)})
	c.emit(tier.Send{To: key})
}

func (c *core) emit(effects ...tier.Effect) { c.turn.Effects = append(c.turn.Effects, effects...) }

func put(key string) func(*core) { return func(c *core) { c.put(key, "set") } }

// commit stands in for one commit, and may call the real one.
type commit func(apply func() error) error

// rig is a loop on a real local store. It keeps a story of what the loop does.
type rig struct {
	*loop.Loop[*core]
	store.Store
	t      *testing.T
	config loop.Config[*core]
	// next takes the place of the next commit.
	next atomic.Pointer[commit]
	// stop ends Run, and result waits for what it returns.
	stop   context.CancelFunc
	result func() error

	mu    sync.Mutex
	story []string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	dir, err := store.OpenDir(t.TempDir(), tier.Node)
	must(t, err)
	local, err := store.OpenLocal(dir, nil)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(local.Close(), dir.Close())) })
	r := &rig{t: t, Store: local}
	r.config = loop.Config[*core]{
		Store: r, Build: build, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Carry:   func(e tier.Effect) { r.tell("send " + e.(tier.Send).To) },
		Led:     func(*core) { r.tell("led") },
		Deposed: func() { r.tell("deposed") },
	}
	return r
}

func build(boot tier.Boot) (*core, error) {
	c := &core{values: map[string]string{}}
	for _, record := range boot.Records {
		c.values[record.Key] = string(record.Value)
	}
	return c, nil
}

func (r *rig) run() {
	r.Loop = loop.New(r.config)
	ctx, stop := context.WithCancel(r.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	r.stop, r.result = stop, sync.OnceValue(func() error { return receive(r.t, ended) })
	r.t.Cleanup(func() { _ = r.result() })
}

// start runs the loop until it leads, and begins the story there.
func (r *rig) start() *rig {
	r.run()
	harness.Eventually(r.t, "it leads", r.Leading)
	r.hear("led")
	return r
}

func (r *rig) Lead(ctx context.Context) (store.Tenure, error) {
	led, err := r.Store.Lead(ctx)
	return tenure{led, r}, err
}

type tenure struct {
	store.Tenure
	rig *rig
}

func (t tenure) Commit(records []tier.Record) error {
	apply := func() error {
		line := "commit"
		for _, record := range records {
			line += " " + record.Key
		}
		defer t.rig.tell(line)
		return t.Tenure.Commit(records)
	}
	if instead := t.rig.next.Swap(nil); instead != nil {
		return (*instead)(apply)
	}
	return apply()
}

func (r *rig) onNextCommit(instead commit) { r.next.Store(&instead) }

// hold keeps the loop in the commit of the key "held", so that calls pile up behind it.
func (r *rig) hold() (release func()) {
	entered := make(chan struct{})
	held, release := context.WithCancel(r.t.Context())
	r.onNextCommit(func(apply func() error) error {
		close(entered)
		<-held.Done()
		return apply()
	})
	r.Post(put("held"))
	receive(r.t, entered)
	return release
}

// waiting is a context that tells when its caller has begun to wait on it.
type waiting struct {
	context.Context
	began func()
}

func (w waiting) Done() <-chan struct{} {
	w.began()
	return w.Context.Done()
}

// queue returns once a call is waiting for its turn.
func (r *rig) queue(ctx context.Context, before, after func(*core)) <-chan error {
	queued, answer := make(chan struct{}), make(chan error, 1)
	go func() { answer <- r.DoThen(waiting{ctx, sync.OnceFunc(func() { close(queued) })}, before, after) }()
	receive(r.t, queued)
	return answer
}

func (r *rig) value(key string) (value string) {
	r.t.Helper()
	must(r.t, r.Read(r.t.Context(), func(c *core) { value = c.values[key] }))
	return value
}

func (r *rig) tell(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.story = append(r.story, line)
}

// hear waits for the story's next lines, and fails unless they are these and no more.
func (r *rig) hear(want ...string) {
	r.t.Helper()
	var got []string
	harness.Eventually(r.t, "the loop has done "+strings.Join(want, ", "), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got, r.story = append(got, r.story...), nil
		return len(got) >= len(want)
	})
	equal(r.t, strings.Join(got, ", "), strings.Join(want, ", "))
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(harness.Patience):
		t.Fatal("nothing came")
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	is(t, err, nil)
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}
