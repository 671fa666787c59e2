// Package leaf is the core of a tier master that runs attempts: it has the last word on what fits.
// It admits against capacity, keeps a small backlog, picks the victims of preemption, and tells a
// runner what to start and stop. It does no I/O.
package leaf

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Settings describes a leaf.
type Settings struct {
	tier.Settings
	// Devices has, for each named resource, the ids to hand out.
	Devices map[string][]string
	// Leases, Ports and Instant say whether the runner enforces leases, hands out ports and checks
	// health, and starts an attempt as soon as it is launched.
	Leases, Ports, Instant bool
}

// local is what a leaf stores with an attempt.
type local struct {
	// Launched is stored before the runner is told, and from then on the attempt holds its room.
	Launched bool                `json:"launched,omitempty"`
	Devices  map[string][]string `json:"devices,omitempty"`

	// since is when it was launched, or began to wait. Waiting is whether it was let into the backlog.
	since   time.Time
	waiting bool
	// entitled attempts have had room made for them, or had it once, and go first.
	entitled bool
	// unsure is whether the runner may answer NeverStarted.
	unsure bool
	// dismissed is whether the runner has been told to end it.
	dismissed bool
}

type entry = ledger.Entry[local]

// Core is a leaf. It is a tier.Core, and takes the calls of a tier master's API.
type Core struct {
	*ledger.Ledger[local]

	j         *journal.Journal
	settings  Settings
	condition Condition
	capacity  task.Resources
	// launched is in the order of launch, and backlog in that of admission.
	launched, backlog []*entry
	holdings          holdings
	recent            []finish
	turnover          uint64
	renewed           time.Time
	health
	// retired echoes the parent's Standing.Retire.
	retired uint64
	profile *tier.Profile
}

const retiredKey = "retired"

// New builds a leaf from its records, and the last that its runner said of itself.
func New(boot tier.Boot, settings Settings, condition Condition) (*Core, error) {
	j, err := journal.Open(boot)
	if err != nil {
		return nil, err
	}
	c := &Core{j: j, settings: settings}
	if c.Ledger, err = ledger.Open[local](j, boot, settings.Settings); err != nil {
		return nil, err
	}
	if err := journal.Load(boot, retiredKey, &c.retired); err != nil {
		return nil, err
	}
	c.Condition(condition)
	keep := map[string]bool{}
	for _, e := range c.Entries(0) {
		keep[e.Offer.ID] = true
		switch {
		case e.Final():
		case e.Local.Launched:
			c.adopt(e)
		case e.Cancel != nil:
			c.Drop(e)
		default:
			e.Local.since, e.Local.waiting = j.Now, e.Offer.Mode != tier.Now
			c.backlog = append(c.backlog, e)
		}
	}
	j.Emit(Sweep{Keep: keep})
	return c, nil
}

// ID returns the leaf's identity on its links.
func (c *Core) ID() string { return c.j.ID }

// Begin implements tier.Core.
func (c *Core) Begin(now time.Time) { c.j.Now = now }

// Receive implements tier.Core.
func (c *Core) Receive(from string, m *tier.Message) { c.Ledger.Receive(from, m) }

// Children returns nothing: a leaf has none.
func (c *Core) Children() []tier.Peer { return nil }

// Step implements tier.Core.
func (c *Core) Step() tier.Turn {
	inbox := c.Inbox()
	for _, e := range inbox.Arrived {
		c.arrive(e)
	}
	for _, e := range inbox.Cancelled {
		c.end(e)
	}
	for _, e := range inbox.Recalled {
		if !e.Final() && !e.Local.Launched {
			c.Refuse(e, task.ReasonInsufficientResources, "handed back at its owner's wish")
		}
	}
	c.obeyDrain()
	c.refreshProfile()
	c.renew()
	room := c.admit()
	c.obeyRetire()
	c.Ledger.Step(tier.Summary{Profile: c.profile, Room: room}, false, func(e *entry) {
		c.j.Emit(Remove{Attempt: e.Offer.ID})
	})
	return c.j.Flush()
}

// end carries out an entry's Cancel.
func (c *Core) end(e *entry) {
	switch {
	case e.Final():
	case e.Local.Launched:
		c.holdings.dismiss(e)
		c.j.Emit(Stop{Attempt: e.Offer.ID, Reason: e.Cancel.Reason, Message: e.Cancel.Message})
	default:
		c.turnover++
		c.Drop(e)
	}
}

// Observe takes the runner's news of an attempt.
func (c *Core) Observe(o Observation) {
	e := c.Entry(o.Attempt)
	if e == nil || e.Final() || !e.Local.Launched {
		return
	}
	run := o.Run
	run.Path, run.Node = e.Work.Path, c.settings.Name
	if o.Phase == Running {
		run.State, e.Local.unsure = task.Running, e.Fenced()
		c.noteLaunchWorked()
		c.Update(e, run, e.Report.Draining)
		return
	}
	if o.Phase == NeverStarted && (!e.Local.unsure || e.Report.State == task.Running) {
		return
	}
	c.launched = slices.DeleteFunc(c.launched, func(other *entry) bool { return other == e })
	c.holdings.remove(e)
	switch o.Phase {
	case NeverStarted:
		c.requeue(e)
		return
	case Refused:
		c.noteRefusal(run.Reason, run.Message)
		if e.Cancel != nil {
			c.Drop(e)
		} else {
			c.Refuse(e, run.Reason, run.Message)
		}
	case Faulted:
		c.turnover++
		c.noteLaunchFailed(run.Message)
		c.Finish(e, task.Run{State: task.Fail, Reason: task.ReasonNodeFault, Message: run.Message, Path: run.Path, Node: run.Node})
	default:
		c.finish(e, run)
	}
	c.j.Emit(Release{Attempt: o.Attempt})
	if e.Report.Refused {
		c.j.Emit(Remove{Attempt: o.Attempt})
	}
}

func (c *Core) finish(e *entry, run task.Run) {
	if run.StartedAt.IsZero() {
		run.StartedAt = e.Report.StartedAt
	}
	if run.PID == 0 {
		run.PID = e.Report.PID
	}
	if !run.StartedAt.IsZero() {
		c.noteLaunchWorked()
	}
	c.turnover++
	c.noteFinish(e)
	c.Finish(e, run)
}

// requeue takes back an attempt that the runner never started.
func (c *Core) requeue(e *entry) {
	e.Local = local{since: c.j.Now, waiting: e.Offer.Mode != tier.Now, entitled: true}
	if e.Cancel != nil {
		c.end(e)
		return
	}
	c.Save(e)
	c.backlog = append(c.backlog, e)
}
