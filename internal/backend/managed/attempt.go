package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	// startLimit is how long a node may take to make ready, a pull of a large image included.
	startLimit = 15 * time.Minute
	// killAgain is how often SIGKILL is repeated.
	killAgain = 5 * time.Second
	// signalTimeout keeps a unit that takes no signal from holding a slot, or its own SIGKILL, for long.
	signalTimeout = 20 * time.Second
)

// attempt is one that has been launched or adopted, and not yet released.
type attempt struct {
	leaf.Launch
	// inherited means that an earlier master launched it.
	inherited bool
	wake      signal
	// over is closed once it will write no more output, and what it wrote is kept here.
	over chan struct{}

	// The runner's mutex guards these.
	view view
	// listFrom, unless zero, is when the first listing that would show its unit may begin.
	listFrom time.Time
	adopted  bool
	told     leaf.Observation

	// The rest belongs to its goroutine.
	ran, terminated                bool
	createErr                      error
	queuedAt, stuckAt, deadline    time.Time
	signalledAt, killedAt, endedAt time.Time
	state                          State
	stateAt                        time.Time
	saving                         chan error
	lastErr                        string
}

// view is what an attempt's goroutine decides by.
type view struct {
	unit Unit
	// current means that unit is from the last listing, and that this succeeded.
	current bool
	// absentFor is how long listings have lacked the unit, with no outage between them.
	absentSince time.Time
	absentFor   time.Duration
	stop        *leaf.Stop
	released    bool
}

func (r *Runner) look(a *attempt) view {
	r.mu.Lock()
	defer r.mu.Unlock()
	return a.view
}

// tend sees an attempt through from its launch or adoption to its release.
func (r *Runner) tend(a *attempt) {
	news := r.begin(a)
	if news.Phase == 0 {
		news = r.follow(a)
	}
	close(a.over)
	if r.ctx.Err() != nil {
		return
	}
	if news.Phase == leaf.Refused || news.Phase == leaf.NeverStarted {
		// The attempt may be offered again, so nothing of it is left by the time that is known.
		r.forget(a, news)
		return
	}
	r.tell(a, news)
	for !r.look(a).released {
		if !r.pause(time.Hour, a.wake) {
			return
		}
	}
	if r.releaseUnit(a) {
		r.forget(a, leaf.Observation{})
	}
}

// begin creates the unit of a new attempt. It returns news if there is none to follow.
func (r *Runner) begin(a *attempt) leaf.Observation {
	if a.inherited && !a.ran && !r.files.has(a.Attempt) {
		return leaf.Observation{Phase: leaf.NeverStarted}
	}
	if !a.inherited {
		if news := r.create(a); news.Phase != 0 {
			return news
		}
	}
	a.queuedAt = time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	a.listFrom = a.queuedAt
	if len(r.attempts) == 1 || a.inherited {
		r.relist.raise()
	}
	return leaf.Observation{}
}

// create calls the manager once. If the reply is lost, listings tell what became of the call.
func (r *Runner) create(a *attempt) leaf.Observation {
	a.createErr = r.call(r.calls, callTimeout, func(ctx context.Context) error {
		if v := r.look(a); v.stop != nil || v.released {
			return NoRoom("it was stopped")
		}
		if err := r.files.mark(a.Attempt); err != nil {
			return NoRoom("data.dir: %v", err)
		}
		// A master that is stopping sees the call through, so that the next finds the unit.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		defer context.AfterFunc(r.ctx, func() { time.AfterFunc(5*time.Second, cancel) })()
		return r.manager.Create(ctx, Work{Launch: a.Launch})
	})
	if refusal, is := errors.AsType[*Refusal](a.createErr); is {
		r.complain(a, r.files.remove(a.Attempt))
		return unstarted(r.look(a), refusal.Reason, refusal.Message)
	}
	r.complain(a, a.createErr)
	return leaf.Observation{}
}

// follow returns the attempt's last news. It does nothing while the manager is out of reach.
func (r *Runner) follow(a *attempt) leaf.Observation {
	for r.pause(r.config.Poll, a.wake) {
		v := r.look(a)
		if v.released {
			return leaf.Observation{}
		}
		if !v.current {
			a.endedAt = time.Time{}
			continue
		}
		if v.unit.State != a.state {
			a.state, a.stateAt = v.unit.State, time.Now()
		}
		news, err := r.step(a, v)
		if r.complain(a, err); news.Phase != 0 {
			return news
		}
	}
	return leaf.Observation{}
}

func (r *Runner) step(a *attempt, v view) (none leaf.Observation, err error) {
	switch v.unit.State {
	case Absent:
		if v.absentFor >= r.config.LostAfter {
			return r.settleAbsent(a, v)
		}
	case Queued:
		if v.unit.Unplaceable {
			return r.withdraw(a, v, r.config.Kind+" will never place it")
		}
		if v.stop != nil || time.Since(a.queuedAt) >= r.config.QueueTimeout {
			return r.withdraw(a, v, fmt.Sprintf("%s did not place it within %s", r.config.Kind, task.Duration(r.config.QueueTimeout)))
		}
	case Starting, Stuck:
		return none, r.signal(a, r.limitStart(a, v))
	case Running, Dying:
		r.noteRunning(a, v.unit)
		if v.unit.State == Dying {
			r.saveEarly(a, v.unit)
		}
		if !a.deadline.IsZero() && time.Now().After(a.deadline) {
			v = r.stopOwn(a, task.ReasonTimeout, timedOut(a))
		}
		return none, r.signal(a, v)
	case Withdrawn:
		if !a.ran {
			return r.withdrawn(a, v, r.config.Kind+" did not start it")
		}
		v.unit.Ending = Imposed(task.ReasonLost, r.config.Kind+" has forgotten that it ran")
		return r.finish(a, v)
	case Ended:
		return r.finish(a, v)
	}
	return none, nil
}

// settleAbsent decides about a unit that the manager has forgotten, or never had.
func (r *Runner) settleAbsent(a *attempt, v view) (leaf.Observation, error) {
	why := r.config.Kind + " does not list it"
	if a.createErr != nil {
		why += "; submitting it gave: " + Clip(a.createErr.Error())
	}
	r.mu.Lock()
	r.chores.missing[a.Attempt] = time.Now()
	r.mu.Unlock()
	if !a.ran {
		if news, err := r.withdraw(a, v, why); err != nil || news.Phase != 0 {
			return news, err
		}
	}
	v.unit.Ending = Imposed(task.ReasonLost, why)
	return r.finish(a, v)
}

// withdraw has no news if it came too late.
func (r *Runner) withdraw(a *attempt, v view, why string) (none leaf.Observation, err error) {
	certain := false
	err = r.call(r.calls, callTimeout, func(ctx context.Context) (err error) {
		certain, err = r.manager.Withdraw(ctx, v.unit)
		return err
	})
	if err != nil || !certain {
		return none, err
	}
	return r.withdrawn(a, v, why)
}

func (r *Runner) withdrawn(a *attempt, v view, why string) (leaf.Observation, error) {
	if v.unit.Message != "" {
		why += ": " + Clip(v.unit.Message)
	}
	// A unit that this leaves behind is found again as a stray.
	err := r.call(r.calls, callTimeout, func(ctx context.Context) error { return r.manager.Release(ctx, v.unit) })
	if err == nil {
		err = r.discard(a.Attempt)
	}
	reason := task.ReasonInsufficientResources
	if v.unit.Unplaceable {
		reason = task.ReasonUnsatisfiable
	}
	return unstarted(r.look(a), reason, why), err
}

// unstarted is the news of an attempt that never started and never will.
func unstarted(v view, reason task.Reason, message string) leaf.Observation {
	if v.stop != nil {
		return leaf.Observation{Phase: leaf.Ended, Run: task.Run{State: task.Fail, Reason: v.stop.Reason, Message: v.stop.Message, FinishedAt: time.Now()}}
	}
	return leaf.Observation{Phase: leaf.Refused, Run: task.Run{State: task.Fail, Reason: reason, Message: message}}
}

func (r *Runner) limitStart(a *attempt, v view) view {
	if v.unit.State == Stuck {
		a.stuckAt = cmp.Or(a.stuckAt, time.Now())
	}
	switch {
	case v.unit.State == Stuck && time.Since(a.stuckAt) >= r.config.QueueTimeout:
		return r.stopOwn(a, task.ReasonStartFailed, Clip(v.unit.Message))
	case time.Since(a.stateAt) >= startLimit:
		return r.stopOwn(a, task.ReasonNodeFault, fmt.Sprintf("its node did not start it within %s: %s", task.Duration(startLimit), Clip(v.unit.Message)))
	}
	return v
}

func (r *Runner) noteRunning(a *attempt, u Unit) {
	if a.told.Phase == leaf.Running {
		return
	}
	now := time.Now()
	a.ran = true
	if a.Timeout > 0 && !r.manager.KeepsTime() {
		a.deadline = now.Add(a.Timeout)
		// Only here is another host's clock trusted. Managers round their times down to a second.
		if from := u.StartedAt.Add(time.Second); a.inherited && !u.StartedAt.IsZero() && from.Before(now) {
			a.deadline = from.Add(a.Timeout)
		}
	}
	r.tell(a, leaf.Observation{Phase: leaf.Running, Run: task.Run{State: task.Running, StartedAt: cmp.Or(u.StartedAt, now)}})
}

func timedOut(a *attempt) string {
	return "ran for longer than its timeout of " + task.Duration(a.Timeout).String()
}

// stopOwn is a Stop of the runner's own. An earlier one stands.
func (r *Runner) stopOwn(a *attempt, reason task.Reason, message string) view {
	r.Stop(leaf.Stop{Attempt: a.Attempt, Reason: reason, Message: message})
	return r.look(a)
}

// signal carries out a Stop: SIGTERM, and then SIGKILL until the unit has ended. The grace counts
// from the first try, since a unit may never take SIGTERM.
func (r *Runner) signal(a *attempt, v view) error {
	force := !a.signalledAt.IsZero() && time.Since(a.signalledAt) >= a.KillGrace
	if v.stop == nil || (a.terminated && !force) || time.Since(a.killedAt) < killAgain {
		return nil
	}
	return r.call(r.calls, signalTimeout, func(ctx context.Context) error {
		err := r.manager.Signal(ctx, v.unit, force)
		a.signalledAt, a.terminated = cmp.Or(a.signalledAt, time.Now()), err == nil
		if force && err == nil {
			a.killedAt = time.Now()
		}
		return err
	})
}

// finish gathers what an ended unit has left. It tries for LostAfter, since the unit's node may be gone for good.
func (r *Runner) finish(a *attempt, v view) (leaf.Observation, error) {
	a.endedAt = cmp.Or(a.endedAt, time.Now())
	end := v.unit.Ending
	err := r.call(r.calls, callTimeout, func(ctx context.Context) (err error) {
		end, err = r.manager.Outcome(ctx, v.unit)
		return err
	})
	if end.Withdrawn && !a.ran {
		return r.withdrawn(a, v, r.config.Kind+" did not place it in time")
	}
	if err = cmp.Or(err, r.save(a, v.unit)); err != nil {
		if v.unit.State != Absent && time.Since(a.endedAt) < r.config.LostAfter {
			return leaf.Observation{}, err
		}
		end.note("its output or result could not be fetched: " + Clip(err.Error()))
	}
	end.StartedAt = cmp.Or(a.told.Run.StartedAt, v.unit.StartedAt)
	end.FinishedAt = cmp.Or(end.FinishedAt, a.endedAt)
	if end.FinishedAt.Before(end.StartedAt) {
		end.FinishedAt = end.StartedAt
	}
	switch {
	case !end.Imposed:
	case v.stop != nil:
		end.State, end.Reason, end.Message, end.ExitCode = task.Fail, v.stop.Reason, v.stop.Message, nil
	case end.Reason == task.ReasonTerminated && a.inherited && a.Timeout > 0 && !end.StartedAt.IsZero() && end.FinishedAt.Sub(end.StartedAt) >= a.Timeout:
		// An earlier master stopped it.
		end.Reason, end.Message = task.ReasonTimeout, timedOut(a)
	}
	return leaf.Observation{Phase: leaf.Ended, Run: end.Run}, err
}

// releaseUnit tries until it has worked, or the runner is closed.
func (r *Runner) releaseUnit(a *attempt) bool {
	for {
		err := r.call(r.calls, callTimeout, func(ctx context.Context) error { return r.manager.Release(ctx, r.look(a).unit) })
		if r.complain(a, err); err == nil {
			return true
		}
		if !r.pause(max(r.config.Poll, time.Second), nil) {
			return false
		}
	}
}

func (r *Runner) tell(a *attempt, news leaf.Observation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if news.Attempt = a.Attempt; news.Phase != 0 {
		a.told = news
		r.sink.Observe(news)
	}
}

// forget drops an attempt and, in the same step, tells any news.
func (r *Runner) forget(a *attempt, news leaf.Observation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.attempts, a.Attempt)
	if news.Attempt = a.Attempt; news.Phase != 0 {
		r.sink.Observe(news)
	} else if a.view.unit.State != Absent {
		r.chores.released[a.Attempt] = true
	}
	r.chore.raise()
}

// complain logs an error, unless it is the same as the attempt's last.
func (r *Runner) complain(a *attempt, err error) {
	if err != nil && err.Error() != a.lastErr && r.ctx.Err() == nil {
		a.lastErr = err.Error()
		r.config.Log.Warn("a call to "+r.config.Kind+" failed", "attempt", a.Attempt, "error", err)
	}
}
