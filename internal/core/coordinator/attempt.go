package coordinator

import (
	"slices"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// maxPast bounds the ended attempts that a task shows.
const maxPast = 32

// attempt is one offer of a task to a tier, until it ends.
type attempt struct {
	Offer tier.Offer `json:"offer"`
	Tier  string     `json:"tier"`
	// Child is the id of the tier's master.
	Child    string       `json:"child"`
	Run      task.Run     `json:"run"`
	Draining bool         `json:"draining,omitempty"`
	Cancel   *tier.Cancel `json:"cancel,omitempty"`

	entry *entry
	// since is when it was offered, and then when it was heard to run.
	since time.Time
	// class is set, for an attempt that came from the queue, until it runs. seen is the tier's
	// summary when it was offered.
	class    *class
	seen     sight
	recalled bool
}

func (c *Core) childOf(a *attempt) *downlink.Child { return c.children.Child(a.Child) }

func (c *Core) unreachable(a *attempt) bool { return a.Run.Unreachable || c.childOf(a).Silent }

// workOf returns what goes down the tree with each of the task's attempts.
func (c *Core) workOf(e *entry) *tier.Work {
	if e.work != nil {
		return e.work
	}
	spec := *e.Spec
	spec.ID, spec.Route, spec.Retries, spec.Notify = "", "", 0, nil
	spec.Fenced, spec.Locks, spec.LockGroup = spec.IsFenced(), nil, ""
	e.work = &tier.Work{
		Key: c.j.NewID(), Spec: &spec, Owner: c.settings.Name, User: e.Owner,
		Route: e.Route, Priority: e.Priority, Preemptible: e.Preemptible,
	}
	if e.stage != nil {
		e.stage.describe(e.work)
	}
	if i := e.Instance; i != nil {
		e.work.Service, e.work.Health, e.work.Count = i.Service, i.Health, i.Count
	}
	return e.work
}

// offer makes an attempt, from an offer that has its mode. The choice is committed before it is sent.
func (c *Core) offer(e *entry, at string, child *downlink.Child, offer tier.Offer) *attempt {
	p := e.touch()
	offer.ID, offer.Task, offer.Number, offer.Index = c.j.NewID(), e.id, p.Number+1, e.index
	offer.Memory, offer.LockToken = p.Memory, p.LockToken
	for _, other := range p.Live {
		offer.Number = max(offer.Number, other.Offer.Number+1)
	}
	if e.Instance != nil {
		offer.Index = e.Instance.Index
	}
	offer.Prefer, offer.Avoid = e.leanings()
	a := &attempt{
		Offer: offer, Tier: at, Child: child.Peer.ID, Run: task.Run{State: task.Pending, Reason: task.ReasonStarting},
		seen: sightOf(child),
	}
	p.Live = append(p.Live, a)
	c.track(e, a)
	c.send(a)
	c.save(e)
	return a
}

func (c *Core) track(e *entry, a *attempt) {
	a.entry, a.since, c.attempts[a.Offer.ID] = e, c.j.Now, a
	c.countInTier(a, 1)
	if a.Offer.Mode == tier.Reserve && a.Run.State == task.Pending {
		c.reserved = append(c.reserved, a)
	}
}

// send adds the partition, which the stage stores, and the attempt need not.
func (c *Core) send(a *attempt) {
	offer := a.Offer
	offer.Partition = a.entry.partition()
	c.childOf(a).Offer(c.workOf(a.entry), offer)
}

// order has an attempt ended.
func (c *Core) order(a *attempt, reason task.Reason, message string) {
	if a.Cancel == nil {
		a.Cancel = &tier.Cancel{ID: a.Offer.ID, Reason: reason, Message: message}
		c.childOf(a).Cancel(*a.Cancel, false)
		c.save(a.entry)
	}
}

// take applies a tier's report of an attempt.
func (c *Core) take(a *attempt, r *tier.Report) {
	e := a.entry
	if r.Refused {
		c.refused(a, r)
		return
	}
	if len(r.Refusals) > 0 {
		e.noteRefusals(r.Refusals)
	}
	if a.Run.State == task.Running && r.State == task.Pending {
		// A rebuilt branch has yet to hear again that it runs.
		a.Run.Unreachable = r.Unreachable
	} else {
		began := a.Run.State == task.Pending && (r.State == task.Running || !r.StartedAt.IsZero())
		if a.Run, a.Draining = r.Run, r.Draining; began {
			c.began(a)
		}
	}
	if r.State.Final() {
		c.remove(a)
		c.ended(a)
		return
	}
	c.save(e)
	c.reconcile(e)
}

func (c *Core) began(a *attempt) {
	e := a.entry
	c.j.Count(tier.Event{Kind: tier.Started, Route: e.Route, Waited: max(c.j.Now.Sub(e.readySince()), 0)})
	a.since, e.tried = c.j.Now, nil
	c.noteStart(a)
	if e.Spec.Notify != nil {
		c.save(e)
		c.notices.Started(e.Spec.Notify, c.status(e))
	}
}

// refused puts a task back in the queue, at its old place and at no cost.
func (c *Core) refused(a *attempt, r *tier.Report) {
	e := a.entry
	c.j.Count(tier.Event{Kind: tier.Refused, Route: e.Route, Reason: r.Reason})
	e.noteRefusals(r.Refusals)
	c.noteRefusal(a, r)
	c.remove(a)
	if a.Cancel != nil {
		c.releaseLocks(e)
	}
	c.save(e)
	c.reconcile(e)
}

// noteRefusals keeps the latest word of each tier.
func (e *entry) noteRefusals(refusals []task.Refusal) {
	const keep = 16
	kept := slices.DeleteFunc(slices.Clone(e.Refusals), func(old task.Refusal) bool {
		return slices.ContainsFunc(refusals, func(r task.Refusal) bool { return r.Path == old.Path })
	})
	kept = append(kept, refusals...)
	e.Refusals = kept[max(len(kept)-keep, 0):]
}

// remove takes an attempt from the live ones. One that a leaf tried to start joins the past.
func (c *Core) remove(a *attempt) {
	e := a.entry
	delete(c.attempts, a.Offer.ID)
	e.Live = slices.DeleteFunc(e.Live, func(other *attempt) bool { return other == a })
	c.childOf(a).Done(a.Offer.ID)
	c.countInTier(a, -1)
	c.leaveClass(a)
	if a.Run.State.Final() && (a.Run.Node != "" || a.Run.Reason == task.ReasonLost) {
		e.Number = max(e.Number, a.Offer.Number)
		e.Past = append(e.Past[max(len(e.Past)-maxPast+1, 0):], a.shown())
	}
}

// abandon gives up on an attempt that may be running, and leaves an order to end it.
func (c *Core) abandon(a *attempt, reason task.Reason, message string) {
	a.Run = task.Run{
		State: task.Fail, Reason: reason, Message: message, FinishedAt: c.j.Now,
		Path: a.Run.Path, Node: a.Run.Node, PID: a.Run.PID, StartedAt: a.Run.StartedAt,
	}
	c.remove(a)
	// It may have started unheard of, so its number is not used again.
	a.entry.Number = max(a.entry.Number, a.Offer.Number)
	c.childOf(a).Abandon(a.Offer.ID, false, reason, message)
	c.save(a.entry)
}

func (a *attempt) shown() task.Attempt {
	return task.Attempt{Number: a.Offer.Number, ID: a.Offer.ID, Tier: a.Tier, Run: a.Run}
}

// groupAt names a group that is kept apart by tier, in one tier.
type groupAt struct{ owner, group, tier string }

func (t *template) apartByTier() bool {
	return t.Spec.Placement != nil && t.Spec.Placement.Apart == task.ApartTier
}

// member is the task's place in its group, which an instance shares with its replacement.
func (e *entry) member() string {
	if e.Instance != nil {
		return e.Instance.Service + "/" + strconv.Itoa(e.Instance.Index)
	}
	return e.id
}

func (c *Core) countInTier(a *attempt, n int) {
	if e := a.entry; e.apartByTier() {
		ledger.CountMember(c.groups, groupAt{e.Owner, e.Spec.Placement.Group, a.Tier}, e.member(), n)
		c.stale = true
	}
}

// crowded reports whether a tier has its fill of the template's group. Member may be empty.
func (c *Core) crowded(t *template, member, at string) bool {
	if !t.apartByTier() {
		return false
	}
	members := c.groups[groupAt{t.Owner, t.Spec.Placement.Group, at}]
	return members[member] == 0 && len(members) >= max(t.Spec.Placement.MaxPer, 1)
}
