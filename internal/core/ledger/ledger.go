// Package ledger is the half of a tier master that faces upward, the same in a branch and a leaf. It
// owns the attempts that the tier has been given, the links to those who gave them, the tasks of
// direct callers, and the history. It does no I/O.
package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/notify"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	entryPrefix  = "attempt/"
	workPrefix   = "work/"
	uplinkPrefix = "uplink/"
	drainKey     = "drain"
	maxRefusals  = 16
)

// Entry is one attempt. L is what the branch or leaf stores with it.
type Entry[L any] struct {
	Serial uint64     `json:"serial"`
	Offer  tier.Offer `json:"offer"`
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
func (e *Entry[L]) Final() bool { return e.Report.State.Final() }

// Needs returns what the attempt takes.
func (e *Entry[L]) Needs() task.Resources { return e.Offer.Needs(e.Work) }

// Fenced reports whether the attempt runs only under a lease.
func (e *Entry[L]) Fenced() bool { return e.Work != nil && e.Work.Spec.IsFenced() }

// Inbox is what the branch or leaf must act on. An entry may be in several lists.
type Inbox[L any] struct {
	Arrived []*Entry[L]
	// Cancelled have a Cancel. Recalled are to be handed back, if they have not been launched.
	Cancelled, Recalled []*Entry[L]
}

// Ledger is one tier master's.
type Ledger[L any] struct {
	j        *journal.Journal
	settings tier.Settings

	// entries is by attempt id, and direct by the caller's id.
	entries map[string]*Entry[L]
	direct  map[string]*Entry[L]
	works   map[string]*sharedWork
	groups  map[string]map[string]int
	index   history.Index[Entry[L]]
	history history.Queue[*Entry[L]]
	notices *notify.Outbox
	inbox   Inbox[L]
	// live counts the entries that are not final, and fenced those of them that need a lease.
	live, fenced int

	uplinks []*uplink[L]
	parent  *uplink[L]
	lease   lease
	drain   tier.Drain
	summary tier.Summary
	stocked bool
}

// Open loads a ledger.
func Open[L any](j *journal.Journal, boot tier.Boot, settings tier.Settings) (*Ledger[L], error) {
	l := &Ledger[L]{
		j: j, settings: settings,
		entries: map[string]*Entry[L]{}, direct: map[string]*Entry[L]{},
		works: map[string]*sharedWork{}, groups: map[string]map[string]int{},
	}
	var loaded []*Entry[L]
	works := map[string]*sharedWork{}
	var err error
	if l.notices, err = notify.Open(j, boot); err != nil {
		return nil, err
	}
	err = cmp.Or(
		journal.Load(boot, drainKey, &l.drain),
		journal.Each(boot, uplinkPrefix, func(_ string, u *uplink[L]) { l.addUplink(u) }),
		journal.Each(boot, workPrefix, func(key string, w *sharedWork) { works[key], l.works[w.Origin] = w, w }),
		journal.Each(boot, entryPrefix, func(key string, e *Entry[L]) {
			e.key = entryPrefix + key
			loaded = append(loaded, e)
		}),
	)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(loaded, func(a, b *Entry[L]) int {
		return cmp.Or(cmp.Compare(a.Ended, b.Ended), cmp.Compare(a.Serial, b.Serial))
	})
	for _, e := range loaded {
		if e.work = works[e.Offer.Work]; e.work == nil && !e.Final() {
			return nil, fmt.Errorf("the stored attempt %s has lost its spec", e.Offer.ID)
		}
		l.restore(e)
	}
	l.index.Sort()
	l.disownFormerParents()
	return l, nil
}

func (l *Ledger[L]) restore(e *Entry[L]) {
	e.uplink = l.uplink(e.Owner)
	if e.uplink != nil && e.Final() && e.Ended <= e.uplink.AckedThrough {
		e.uplink = nil
	}
	l.enter(e)
	switch {
	case !e.Final():
		l.countLive(e, 1)
		l.countGroup(e, 1)
		// What the owner was last told is not stored.
		if e.Report.State == task.Running || e.Report.Unreachable {
			l.tell(e)
		}
	case e.uplink != nil:
		e.uplink.ended = append(e.uplink.ended, e)
	default:
		l.retire(e)
	}
}

// enter indexes an entry. One that is only an answer, with no work, is known to its uplink alone.
func (l *Ledger[L]) enter(e *Entry[L]) {
	if e.uplink != nil {
		e.uplink.attempts[e.Offer.ID] = e
	}
	if e.work == nil {
		return
	}
	e.Work = &e.work.Work
	e.work.users++
	l.entries[e.Offer.ID] = e
	l.index.Add(e.Serial, e)
	if e.Direct != nil {
		l.direct[e.Offer.Task] = e
	}
}

func (l *Ledger[L]) countLive(e *Entry[L], n int) {
	l.live += n
	if e.Fenced() {
		l.fenced += n
	}
}

// admit takes a new attempt.
func (l *Ledger[L]) admit(e *Entry[L]) {
	e.key, e.Serial, e.SubmittedAt = entryPrefix+e.Offer.ID, l.j.Serial(), l.j.Now
	e.Offer.Work = e.work.Work.Key
	e.Report.Run = task.Run{State: task.Pending, Reason: task.ReasonStarting}
	l.enter(e)
	l.countLive(e, 1)
	l.Save(e)
	l.inbox.Arrived = append(l.inbox.Arrived, e)
}

// Inbox returns what has come since it was last called.
func (l *Ledger[L]) Inbox() Inbox[L] {
	inbox := l.inbox
	l.inbox = Inbox[L]{}
	return inbox
}

// Entry returns the attempt with this id, or nil.
func (l *Ledger[L]) Entry(id string) *Entry[L] { return l.entries[id] }

// Entries yields, oldest first, every attempt whose serial is at least this.
func (l *Ledger[L]) Entries(serial uint64) func(func(uint64, *Entry[L]) bool) {
	return l.index.From(serial)
}

// Save stores a change to the entry before the turn's effects.
func (l *Ledger[L]) Save(e *Entry[L]) {
	e.Version++
	l.j.Put(e.key, e)
}

// Update changes the state of an attempt that lives on. Its mere start costs no commit: whoever
// said so will say so again to a rebuilt core.
func (l *Ledger[L]) Update(e *Entry[L], run task.Run, draining bool) {
	started := e.Report.State == task.Pending && run.State == task.Running
	e.Report.Run, e.Report.Draining = run, draining
	e.Version++
	if l.j.PutLater(e.key, e); !started || e.Direct != nil {
		l.j.Confirm()
	}
	l.tell(e)
	if started {
		l.noteStart(e)
	}
}

func (l *Ledger[L]) noteStart(e *Entry[L]) {
	l.j.Count(tier.Event{Kind: tier.Started, Waited: l.j.Now.Sub(e.SubmittedAt)})
	if e.Direct != nil && e.Direct.Notify != nil {
		l.notices.Started(e.Direct.Notify, l.status(e))
	}
}

// tell has a live entry's state reported.
func (l *Ledger[L]) tell(e *Entry[L]) {
	l.j.TaskChanged(e.name())
	if e.uplink != nil && !e.queued && !e.Final() {
		e.queued, e.uplink.changed = true, append(e.uplink.changed, e)
	}
}

// NoteRefusals remembers who would not take the attempt on its way down.
func (e *Entry[L]) NoteRefusals(refusals ...task.Refusal) {
	for _, r := range refusals {
		if len(e.Report.Refusals) < maxRefusals && !slices.Contains(e.Report.Refusals, r) {
			e.Report.Refusals = append(slices.Clip(e.Report.Refusals), r)
		}
	}
}

// Refuse ends an attempt that never started, and never will.
func (l *Ledger[L]) Refuse(e *Entry[L], reason task.Reason, message string) {
	e.Report.Refused = true
	if len(e.Report.Refusals) == 0 {
		e.NoteRefusals(task.Refusal{Path: e.Work.Path, Reason: reason, Message: message})
	}
	if e.uplink != nil {
		e.uplink.starts--
	}
	l.Finish(e, task.Run{State: task.Fail, Reason: reason, Message: message})
}

// Drop ends an attempt that was cancelled before it was launched.
func (l *Ledger[L]) Drop(e *Entry[L]) {
	l.Finish(e, task.Run{State: task.Fail, Reason: e.Cancel.Reason, Message: e.Cancel.Message})
}

// Finish gives an attempt its final state.
func (l *Ledger[L]) Finish(e *Entry[L], run task.Run) {
	unannounced := e.Report.State == task.Pending && !run.StartedAt.IsZero()
	if run.FinishedAt.IsZero() {
		run.FinishedAt = l.j.Now
	}
	run.Unreachable, run.Healthy, run.DeadhandURL = false, false, ""
	e.Report.Run, e.Report.Draining, e.Ended = run, false, l.j.Serial()
	l.countLive(e, -1)
	l.countGroup(e, -1)
	if unannounced {
		e.Version++
	}
	l.Save(e)
	l.tell(e)
	if unannounced {
		l.noteStart(e)
	}
	if e.Report.Refused {
		l.j.Count(tier.Event{Kind: tier.Refused, Reason: run.Reason})
	} else {
		l.j.Count(tier.Event{Kind: tier.Ended, Reason: run.Reason})
	}
	if e.uplink != nil {
		e.uplink.ended = append(e.uplink.ended, e)
		return
	}
	if e.Direct != nil && e.Direct.Notify != nil {
		l.notices.Post(e.Direct.Notify, l.status(e))
	}
	l.retire(e)
}

// Order stores the order to end a live attempt, unless it has one, and reports whether it was new.
func (l *Ledger[L]) Order(e *Entry[L], reason task.Reason, message string) bool {
	if e.Final() || e.Cancel != nil {
		return false
	}
	e.Cancel = &tier.Cancel{ID: e.Offer.ID, Reason: reason, Message: message}
	l.Save(e)
	return true
}

func (l *Ledger[L]) cancel(e *Entry[L], reason task.Reason, message string) {
	if l.Order(e, reason, message) {
		l.inbox.Cancelled = append(l.inbox.Cancelled, e)
	}
}

// retire moves to the history a final entry that nobody is still to be told of.
func (l *Ledger[L]) retire(e *Entry[L]) {
	if e.Direct == nil && (e.Report.Refused || e.work == nil) {
		l.forget(e)
		return
	}
	l.history.Add(e, e.Report.FinishedAt, e.Direct != nil && e.Direct.Named)
}

func (l *Ledger[L]) forget(e *Entry[L]) {
	l.j.Delete(e.key)
	if e.work == nil {
		return
	}
	delete(l.entries, e.Offer.ID)
	if e.Direct != nil {
		delete(l.direct, e.Offer.Task)
	}
	l.index.Remove(e.Serial)
	l.release(e.work)
}

// Settled reports whether every attempt has ended, and everyone who should know does.
func (l *Ledger[L]) Settled() bool {
	return l.live == 0 && l.notices.Empty() && !slices.ContainsFunc(l.uplinks, func(u *uplink[L]) bool { return len(u.attempts) > 0 })
}

// Step reports upward, with the tier's summary as it now stands, and passes to evicted each attempt
// that leaves the history. ChildrenWantLease is whether there are fenced attempts further down.
func (l *Ledger[L]) Step(s tier.Summary, childrenWantLease bool, evicted func(*Entry[L])) {
	l.summary = s
	l.history.Evict(l.j, l.settings.History, func(e *Entry[L]) {
		l.forget(e)
		evicted(e)
	})
	l.notices.Step()
	l.weighClaims()
	for _, u := range l.uplinks {
		l.report(u, l.fenced > 0 || childrenWantLease)
	}
}

// Notified takes the outcome of a tier.Notify.
func (l *Ledger[L]) Notified(key string, delivered bool) { l.notices.Notified(key, delivered) }
