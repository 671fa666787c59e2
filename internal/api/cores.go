package api

import (
	"cmp"
	"context"
	"errors"
	"time"

	corejobs "github.com/tasktier/tasktier/internal/core/coordinator/jobs"
	"github.com/tasktier/tasktier/internal/core/coordinator/usage"

	"github.com/tasktier/tasktier/internal/core/coordinator/events"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Loop is how handlers reach a core; see package loop.
type Loop[C any] interface {
	DoThen(ctx context.Context, before, after func(C)) error
	watcher
}

type watcher interface {
	Leading() bool
	WatchTask(id string) (changed <-chan struct{}, cancel func())
	WatchJob(id string) (changed <-chan struct{}, cancel func())
}

// Core is what the API needs of every core.
type Core interface {
	Submit(caller tier.Caller, specs []*task.Spec) (ids []string, created int, err error)
	Status(id string) (task.Status, error)
	Follow(id string) func() (task.Status, error)
	List(task.Filter) (task.Page, error)
	Terminate(caller tier.Caller, id string, reason task.Reason) error
	Locate(id string, attempt int) (tier.Location, error)
	Tree() tier.Tree
	Children() []tier.Peer
}

// Master is what the API needs of a tier master's core.
type Master interface {
	Core
	Drain(tier.Drain)
	Orphans() []tier.AbsentOwner
	EndOrphans(caller tier.Caller, owner string) ([]tier.AbsentOwner, error)
}

// Pool is what the API needs of the core of a branch that has a provider.
type Pool interface {
	Pool() tier.Pool
	Grow(tier.Resize) tier.Grant
	Shrink(tier.Resize) tier.Grant
}

// Coordinator is what the API needs of a coordinator's core.
type Coordinator interface {
	Core
	Routes() []routes.Route
	Queue() []task.Waiting
	Locks() task.Locks
	Events(task.EventFilter) (events.Page, error)
	scheduleKeeper
	Teams() []task.Team
	Usage(from, to time.Time) *usage.Snapshot
	UpdateTask(caller tier.Caller, id string, update *task.Update) error

	SubmitDraft(caller tier.Caller, job *corejobs.Draft) (id string, created bool, err error)
	Job(id string) (task.JobStatus, error)
	Jobs(task.Filter) (jobs []task.JobStatus, next string, err error)
	CancelJob(caller tier.Caller, id string) error
	CloseJob(caller tier.Caller, id string) error
	RetryJob(caller tier.Caller, id string, retry *task.Retry) (string, error)
	UpdateJob(caller tier.Caller, id string, update *task.Update) error
	PutStageDraft(caller tier.Caller, job string, stage *corejobs.StageDraft) error
	DeleteStage(caller tier.Caller, job, name string) error
	FinishStage(caller tier.Caller, job, name string) error
	AddInputs(caller tier.Caller, job, name string, inputs *task.Inputs) error

	PutService(caller tier.Caller, service *task.Service) (created bool, err error)
	Service(name string) (task.ServiceStatus, error)
	Services() []task.ServiceStatus
	ServicePage(task.Filter) (page []task.ServiceStatus, next string)
	DeleteService(caller tier.Caller, name string) error
}

// view shows a loop's core as one of the interfaces above, so that handlers need not be generic.
func view[C, V any](loop Loop[C], as func(C) V) Loop[V] { return viewed[C, V]{loop, loop, as} }

type viewed[C, V any] struct {
	watcher
	loop Loop[C]
	as   func(C) V
}

func (v viewed[C, V]) DoThen(ctx context.Context, before, after func(V)) error {
	return v.loop.DoThen(ctx, v.wrap(before), v.wrap(after))
}

func (v viewed[C, V]) wrap(f func(V)) func(C) {
	if f == nil {
		return nil
	}
	return func(c C) { f(v.as(c)) }
}

// Read returns what look finds in the committed state. It runs on the loop's goroutine, so it must
// be quick, and must change nothing.
func Read[C, T any](ctx context.Context, loop Loop[C], look func(C) (T, error)) (value T, err error) {
	return settle(ctx, loop, nil, look)
}

// change runs apply in a turn and, unless that fails, returns what look finds once the turn is committed.
func change[C, T any](ctx context.Context, loop Loop[C], apply func(C) error, look func(C) (T, error)) (value T, err error) {
	return settle(ctx, loop, apply, look)
}

// confirmer is a core that has replicas.
type confirmer interface{ Confirm() }

// settle is change, where apply may be nil. A leader that was paused may have been deposed unawares, and lack
// what its successor has acknowledged. So it says that something is not found only after a commit.
func settle[C, T any](ctx context.Context, loop Loop[C], apply func(C) error, look func(C) (T, error)) (value T, err error) {
	var applied, replicated bool
	try := func(confirm bool) error {
		var before func(C)
		if apply != nil || confirm {
			before = func(c C) {
				if err = nil; confirm {
					any(c).(confirmer).Confirm()
				}
				if apply != nil && !applied {
					err = apply(c)
					applied = err == nil
				}
			}
		}
		return loop.DoThen(ctx, before, func(c C) {
			if _, replicated = any(c).(confirmer); err == nil {
				value, err = look(c)
			}
		})
	}
	failure := try(false)
	if failure == nil && replicated && errors.Is(err, task.ErrNotFound) {
		failure = try(true)
	}
	return value, cmp.Or(failure, err)
}
