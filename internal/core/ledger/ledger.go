// Package ledger is the half of a tier master that faces upward, the same in a branch and a leaf. It
// owns the attempts that the tier has been given, the links to those who gave them, the tasks of
// direct callers, and the history. It does no I/O.
package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/group"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/notify"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	attemptPrefix = "attempt/"
	workPrefix    = "work/"
	uplinkPrefix  = "uplink/"
	drainKey      = "drain"
	maxRefusals   = 16
)

// Attempt is one attempt. L is what the branch or leaf stores with it.
type Attempt[L any] struct {
	Serial uint64     `json:"serial"`
	Offer  tier.Offer `json:"offer"`
	// PartitionKey names the offer's partition, if that is stored apart.
	PartitionKey string `json:"partition_key,omitempty"`
	// Owner is the id of the uplink that offered it. A direct caller's task has Direct instead.
	Owner       string    `json:"owner,omitempty"`
	Direct      *Direct   `json:"direct,omitempty"`
	SubmittedAt time.Time `json:"submitted_at"`
	Version     uint64    `json:"version"`
	// Report is the attempt's state. Change it through Update, Finish or Refuse.
	Report tier.Report `json:"report"`
	// Cancel is the stored order to end it.
	Cancel *tier.Cancel `json:"cancel,omitempty"`
	// Ended is a serial that orders the ends of attempts, which are reported in that order.
	Ended uint64 `json:"ended,omitempty"`
	// Grouped is whether it counts against its group's limit at this level.
	Grouped bool `json:"grouped,omitempty"`
	Local   L    `json:"local,omitzero"`

	// Work is as it goes on downward: its Path ends with this tier.
	Work *tier.Work `json:"-"`

	key    string
	work   *sharedWork
	uplink *uplink[L]
	queued bool
}

// Final reports whether the attempt has ended or was refused.
func (a *Attempt[L]) Final() bool { return a.Report.State.Final() }

// hasNews reports whether a live attempt has got further than its uplink takes for granted.
func (a *Attempt[L]) hasNews() bool {
	return !a.Final() && (a.Report.Reason != task.ReasonStarting || a.Report.Unreachable)
}

// Needs returns what the attempt takes.
func (a *Attempt[L]) Needs() task.Resources { return a.Offer.Needs(a.Work) }

// Fenced reports whether the attempt runs only under a lease.
func (a *Attempt[L]) Fenced() bool { return a.Work != nil && a.Work.Spec.IsFenced() }

// Inbox is what the branch or leaf must act on. An attempt may be in several lists.
type Inbox[L any] struct {
	Arrived []*Attempt[L]
	// Cancelled have a Cancel. Recalled are to be handed back, if they have not been launched.
	Cancelled, Recalled []*Attempt[L]
	// Started are ranks whose Roster has come. Regathered means that Gatherings has changed.
	Started    []*Attempt[L]
	Surveys    []*Survey
	Regathered bool
}

// Ledger is one tier master's.
type Ledger[L any] struct {
	j        *journal.Journal
	settings tier.Settings

	// attempts is by attempt id, and direct by the caller's id.
	attempts   map[string]*Attempt[L]
	direct     map[string]*Attempt[L]
	works      map[string]*sharedWork
	rounds     map[string]*round[L]
	groups     group.Census[string]
	index      history.Index[Attempt[L]]
	history    history.Queue[*Attempt[L]]
	partitions *journal.Shared[task.Partition]
	notices    *notify.Outbox
	inbox      Inbox[L]
	// live counts the attempts that are not final, and fenced those of them that need a lease.
	live, fenced int

	uplinks   []*uplink[L]
	parent    *uplink[L]
	forgotten map[string]*forgotten
	lease     lease
	drain     tier.Drain
	summary   tier.Summary
	stocked   bool
	// lingerUntil is when the news of a start stops waiting for that of an end.
	lingerUntil time.Time
}

// Open loads a ledger.
func Open[L any](j *journal.Journal, boot tier.Boot, settings tier.Settings) (*Ledger[L], error) {
	l := &Ledger[L]{
		j: j, settings: settings,
		attempts: map[string]*Attempt[L]{}, direct: map[string]*Attempt[L]{},
		works: map[string]*sharedWork{}, groups: group.Census[string]{},
	}
	var loaded []*Attempt[L]
	works := map[string]*sharedWork{}
	var err error
	if l.notices, err = notify.Open(j, boot); err != nil {
		return nil, err
	}
	if l.partitions, err = journal.OpenShared[task.Partition](j, boot, partitionPrefix); err != nil {
		return nil, err
	}
	err = cmp.Or(
		journal.Load(boot, drainKey, &l.drain),
		l.loadRosters(boot),
		l.loadForgotten(boot),
		journal.Each(boot, uplinkPrefix, func(_ string, u *uplink[L]) { l.addUplink(u) }),
		journal.Each(boot, workPrefix, func(key string, w *sharedWork) { works[key], l.works[w.Origin] = w, w }),
		journal.Each(boot, attemptPrefix, func(key string, r *record[L]) {
			a := (*Attempt[L])(r)
			if a.key = attemptPrefix + key; a.PartitionKey != "" {
				a.Offer.Partition = l.partitions.Restore(a.PartitionKey)
			}
			loaded = append(loaded, a)
		}),
	)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(loaded, func(a, b *Attempt[L]) int {
		return cmp.Or(cmp.Compare(a.Ended, b.Ended), cmp.Compare(a.Serial, b.Serial))
	})
	for _, a := range loaded {
		if a.work = works[a.Offer.Work]; a.work == nil && !a.Final() {
			return nil, fmt.Errorf("the stored attempt %s has lost its spec", a.Offer.ID)
		}
		l.restore(a)
	}
	l.index.Sort()
	l.disownFormerParents()
	return l, nil
}

func (l *Ledger[L]) restore(a *Attempt[L]) {
	a.uplink = l.uplink(a.Owner)
	if a.uplink != nil && a.Final() && a.Ended <= a.uplink.AckedThrough {
		a.uplink = nil
	}
	l.enter(a)
	switch {
	case !a.Final():
		l.countLive(a, 1)
		l.countGroup(a, 1)
		// What the uplink was last told is not stored.
		if a.hasNews() {
			l.tell(a)
		}
	case a.uplink != nil:
		a.uplink.ended = append(a.uplink.ended, a)
	default:
		l.retire(a, history.EndOf(l.j, a.SubmittedAt, a.Report.FinishedAt))
	}
}

// enter indexes an attempt. One that is only an answer, with no work, is known to its uplink alone.
func (l *Ledger[L]) enter(a *Attempt[L]) {
	if a.uplink != nil {
		a.uplink.attempts[a.Offer.ID] = a
	}
	if a.work == nil {
		return
	}
	a.Work = &a.work.Work
	a.work.users++
	l.attempts[a.Offer.ID] = a
	l.index.Add(a.Serial, a)
	if a.Direct != nil {
		l.direct[a.Offer.Task] = a
	}
}

func (l *Ledger[L]) countLive(a *Attempt[L], n int) {
	l.live += n
	if a.uplink != nil && a.uplink.Kind == tier.Coordinator {
		a.uplink.countHeld(a.Needs(), n)
	}
	l.countRank(a, n > 0)
	if a.Fenced() {
		l.fenced += n
	}
}

// admit takes a new attempt.
func (l *Ledger[L]) admit(a *Attempt[L]) {
	a.key, a.Serial, a.SubmittedAt = attemptPrefix+a.Offer.ID, l.j.Serial(), l.j.Now
	a.Offer.Work = a.work.Work.Key
	l.storePartition(a)
	a.Report.Run = task.Run{State: task.Pending, Reason: task.ReasonStarting}
	l.enter(a)
	l.countLive(a, 1)
	l.Save(a)
	l.inbox.Arrived = append(l.inbox.Arrived, a)
}

// TakeInbox returns what has come since it was last called.
func (l *Ledger[L]) TakeInbox() Inbox[L] {
	inbox := l.inbox
	l.inbox = Inbox[L]{}
	return inbox
}

// Attempt returns the attempt with this id, or nil.
func (l *Ledger[L]) Attempt(id string) *Attempt[L] { return l.attempts[id] }

// Attempts yields, oldest first, every attempt whose serial is at least this.
func (l *Ledger[L]) Attempts(serial uint64) func(func(uint64, *Attempt[L]) bool) {
	return l.index.From(serial)
}

// Save stores a change to the attempt before the turn's effects.
func (l *Ledger[L]) Save(a *Attempt[L]) {
	a.Version++
	l.j.Put(a.key, a.record())
}

// Update changes the state of an attempt that lives on. Its mere start costs no commit: whoever
// said so will say so again to a rebuilt core.
func (l *Ledger[L]) Update(a *Attempt[L], run task.Run, draining bool) {
	started := a.Report.State == task.Pending && run.State == task.Running
	run.Message = budget.Clip(run.Message)
	if a.Report.Run, a.Report.Draining = run, draining; started {
		a.Report.Hold = nil
	}
	a.Version++
	if l.j.PutLater(a.key, a.record()); !started || a.Direct != nil {
		l.j.Confirm()
	}
	l.tell(a)
	if started {
		l.noteStart(a)
	}
}

func (l *Ledger[L]) noteStart(a *Attempt[L]) {
	l.j.Count(tier.Event{Kind: tier.Started, Waited: l.j.Now.Sub(a.SubmittedAt)})
	if a.Direct != nil && a.Direct.Notify != nil {
		l.notices.Started(a.spec(), nil, l.status(a))
	}
}

// tell has a live attempt's state reported.
func (l *Ledger[L]) tell(a *Attempt[L]) {
	l.j.TaskChanged(a.name())
	if a.uplink != nil && !a.queued && !a.Final() {
		a.queued, a.uplink.changed = true, append(a.uplink.changed, a)
	}
}

// NoteRefusals remembers who would not take the attempt on its way down.
func (a *Attempt[L]) NoteRefusals(refusals ...task.Refusal) {
	for _, r := range budget.ClipRefusals(refusals) {
		if len(a.Report.Refusals) < maxRefusals && !slices.Contains(a.Report.Refusals, r) {
			a.Report.Refusals = append(slices.Clip(a.Report.Refusals), r)
		}
	}
}

// Refuse ends an attempt that never started, and never will.
func (l *Ledger[L]) Refuse(a *Attempt[L], reason task.Reason, message string) {
	a.Report.Refused = true
	if len(a.Report.Refusals) == 0 {
		a.NoteRefusals(task.Refusal{Path: a.Work.Path, Reason: reason, Message: message})
	}
	l.Finish(a, task.Run{State: task.Fail, Reason: reason, Message: message})
}

// Drop ends an attempt that was cancelled before it was launched.
func (l *Ledger[L]) Drop(a *Attempt[L]) {
	l.Finish(a, task.Run{State: task.Fail, Reason: a.Cancel.Reason, Message: a.Cancel.Message})
}

// Finish gives an attempt its final state.
func (l *Ledger[L]) Finish(a *Attempt[L], run task.Run) {
	l.Relay(a, run)
	l.j.Confirm()
}

// Relay is Finish for an attempt that can never start again, and whose end is kept below until this
// tier has committed it. So the uplink need not wait for that commit.
func (l *Ledger[L]) Relay(a *Attempt[L], run task.Run) {
	unannounced := a.Report.State == task.Pending && !run.StartedAt.IsZero()
	if run.FinishedAt.IsZero() {
		run.FinishedAt = l.j.Now
	}
	run.Message, run.Unreachable, run.Healthy, run.DeadhandURL = budget.Clip(run.Message), false, false, ""
	a.Report.Run, a.Report.Draining, a.Report.Hold, a.Ended = run, false, nil, l.j.Serial()
	l.countLive(a, -1)
	l.countGroup(a, -1)
	if unannounced {
		a.Version++
	}
	a.Version++
	l.j.Relay(a.key, a.record())
	l.tell(a)
	if unannounced {
		l.noteStart(a)
	}
	if a.Report.Refused {
		l.j.Count(tier.Event{Kind: tier.Refused, Reason: run.Reason})
	} else {
		l.j.Count(tier.Event{Kind: tier.Ended, Reason: run.Reason})
	}
	if a.uplink != nil {
		a.uplink.ended = append(a.uplink.ended, a)
		return
	}
	if a.Direct != nil && a.Direct.Notify != nil {
		l.notices.Post(a.spec(), nil, l.status(a))
	}
	l.retire(a, l.j.Now)
}

// OrderEnd stores the order to end a live attempt, unless it has one, and reports whether it was new.
func (l *Ledger[L]) OrderEnd(a *Attempt[L], reason task.Reason, message string) bool {
	if a.Final() || a.Cancel != nil {
		return false
	}
	a.Cancel = &tier.Cancel{ID: a.Offer.ID, Reason: reason, Message: message}
	l.Save(a)
	return true
}

func (l *Ledger[L]) cancel(a *Attempt[L], reason task.Reason, message string) {
	if reason == task.ReasonLost && a.Fenced() && !a.Final() && a.Cancel != nil && a.Cancel.Reason != reason {
		// Under any other order it keeps its lease for its kill grace. This one must replace that, down to the leaf.
		a.Cancel = nil
	}
	if l.OrderEnd(a, reason, message) {
		l.inbox.Cancelled = append(l.inbox.Cancelled, a)
	}
}

// retire moves to the history a final attempt that nobody is still to be told of.
func (l *Ledger[L]) retire(a *Attempt[L], at time.Time) {
	if a.Direct == nil && (a.Report.Refused || a.work == nil) {
		l.forget(a)
		return
	}
	l.history.Add(a, at, a.Direct != nil && a.Direct.Named)
}

func (l *Ledger[L]) forget(a *Attempt[L]) {
	l.j.Delete(a.key)
	l.partitions.Release(a.PartitionKey)
	if a.work == nil {
		return
	}
	delete(l.attempts, a.Offer.ID)
	if a.Direct != nil {
		delete(l.direct, a.Offer.Task)
	}
	l.index.Remove(a.Serial)
	l.release(a.work)
}

// Settled reports whether every attempt has ended, everyone who should know does, and no gang gathers here.
// A former parent is not waited for: one that was wiped or restored has a new identity, and never acknowledges.
func (l *Ledger[L]) Settled() bool {
	return l.live == 0 && l.notices.Empty() && len(l.Gatherings()) == 0 && !slices.ContainsFunc(l.uplinks, func(u *uplink[L]) bool {
		return len(u.attempts) > 0 && (u.Kind != tier.Branch || u == l.parent)
	})
}

// Step reports upward, with the tier's summary as it now stands, and passes to evicted each attempt
// that leaves the history. ChildrenWantLease is whether there are fenced attempts further down.
func (l *Ledger[L]) Step(s tier.Summary, childrenWantLease bool, evicted func(*Attempt[L])) {
	l.summary = s
	l.j.NextPhase()
	l.history.Evict(l.j, l.settings.History, func(a *Attempt[L]) {
		l.forget(a)
		evicted(a)
	})
	l.notices.Step()
	l.weighClaims()
	for _, u := range l.uplinks {
		l.report(u, l.fenced > 0 || childrenWantLease)
	}
}

// Notified takes the outcome of a tier.Notify.
func (l *Ledger[L]) Notified(key string, delivered bool) { l.notices.Notified(key, delivered) }
