// Package leaf is the core of a tier master that runs attempts: it has the last word on what fits.
// It admits against capacity, keeps a small backlog, picks the victims of preemption, and tells a
// runner what to start and stop. It does no I/O.
package leaf

import (
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/internal/core/released"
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
	// WithoutImage, unless empty, says why tasks run without the image that they name.
	WithoutImage string
}

type attempt = ledger.Attempt[local]

// Core is a leaf. It is a tier.Core, and takes the calls of a tier master's API.
type Core struct {
	*released.Ledger[local]

	ledger    *ledger.Ledger[local]
	j         *journal.Journal
	settings  Settings
	condition Condition
	capacity  task.Resources
	// launched is in the order of launch, and backlog in that of admission.
	launched, backlog []*attempt
	holdings          holdings
	keeps             []keep
	recent            []finish
	turnover          uint64
	renewed           time.Time
	health
	// retired echoes the parent's Standing.Retire.
	retired  uint64
	profile  *tier.Profile
	upstream upstreams
}

const retiredKey = "retired"

// New builds a leaf from its records, and the last that its runner said of itself.
func New(boot tier.Boot, settings Settings, condition Condition) (*Core, error) {
	j, err := journal.Open(boot)
	if err != nil {
		return nil, err
	}
	c := &Core{j: j, settings: settings}
	if c.ledger, err = ledger.Open[local](j, boot, settings.Settings); err != nil {
		return nil, err
	}
	c.Ledger = released.Wrap(c.ledger)
	if err := journal.Load(boot, retiredKey, &c.retired); err != nil {
		return nil, err
	}
	c.Condition(condition)
	keep := map[string]bool{}
	for _, a := range c.ledger.Attempts(0) {
		keep[a.Offer.ID] = true
		switch {
		case a.Final():
		case a.Local.Launched:
			c.adopt(a)
		case a.Cancel != nil:
			c.ledger.Drop(a)
		default:
			a.Local.since, a.Local.waiting = j.Now, a.Offer.Mode != tier.Now
			c.backlog = append(c.backlog, a)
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
func (c *Core) Receive(from string, m *tier.Message) { c.ledger.Receive(from, m) }

// Children returns nothing: a leaf has none.
func (c *Core) Children() []tier.Peer { return nil }

// Step implements tier.Core.
func (c *Core) Step() tier.Turn {
	c.j.Fire()
	inbox := c.ledger.TakeInbox()
	for _, a := range inbox.Arrived {
		c.arrive(a)
	}
	for _, a := range inbox.Cancelled {
		c.end(a)
	}
	for _, a := range inbox.Recalled {
		if !a.Final() && !a.Local.Launched {
			c.ledger.Refuse(a, task.ReasonInsufficientResources, "handed back at its owner's wish")
		}
	}
	for _, a := range inbox.Started {
		c.start(a)
	}
	if inbox.Regathered {
		c.regather()
	}
	c.obeyDrain()
	c.refreshProfile()
	c.renew()
	room := c.admit()
	for _, s := range inbox.Surveys {
		c.survey(s)
	}
	c.obeyRetire()
	c.ledger.Step(tier.Summary{Profile: c.profile, Room: room}, false, func(a *attempt) {
		c.j.Emit(Remove{Attempt: a.Offer.ID})
	})
	c.upstream = nil
	return c.j.Flush()
}

// end carries out an attempt's Cancel.
func (c *Core) end(a *attempt) {
	switch {
	case a.Final():
	case a.Local.Launched:
		c.holdings.dismiss(a)
		c.j.Emit(Stop{Attempt: a.Offer.ID, Reason: a.Cancel.Reason, Message: a.Cancel.Message})
	default:
		c.turnover++
		c.ledger.Drop(a)
	}
}

// Observe takes the runner's news of an attempt.
func (c *Core) Observe(o Observation) {
	a := c.ledger.Attempt(o.Attempt)
	if a == nil || a.Final() || !a.Local.Launched {
		return
	}
	run := o.Run
	run.Path, run.Node = a.Work.Path, c.settings.Name
	if why := c.settings.WithoutImage; why != "" && a.Work.Spec.Image != "" && (o.Phase == Running || o.Phase == Ended) {
		run.Message = strings.TrimPrefix(run.Message+"; run on the host, not in its image: "+why, "; ")
	}
	if o.Phase == Held {
		c.held(a, run, o.Hold)
		return
	}
	if o.Phase == Preparing {
		run.State, run.Reason = task.Pending, task.ReasonPreparing
		c.ledger.Update(a, run, false)
		return
	}
	if o.Phase == Running {
		run.State, a.Local.unsure = task.Running, a.Fenced()
		if c.noteLaunchWorked(); c.settings.Instant && a.Report.State == task.Pending {
			c.ledger.Linger()
		}
		c.ledger.Update(a, run, a.Report.Draining)
		return
	}
	if o.Phase == NeverStarted && (!a.Local.unsure || a.Report.State == task.Running) {
		return
	}
	c.launched = slices.DeleteFunc(c.launched, func(other *attempt) bool { return other == a })
	c.holdings.remove(a)
	switch o.Phase {
	case NeverStarted:
		c.requeue(a)
		return
	case Refused:
		c.noteRefusal(run.Reason, run.Message)
		if a.Cancel != nil {
			c.ledger.Drop(a)
		} else {
			c.ledger.Refuse(a, run.Reason, run.Message)
		}
	case Faulted:
		c.turnover++
		c.noteLaunchFailed(run.Message)
		c.ledger.Finish(a, task.Run{State: task.Fail, Reason: task.ReasonNodeFault, Message: run.Message, Path: run.Path, Node: run.Node})
	default:
		c.finish(a, run)
	}
	c.j.Emit(Release{Attempt: o.Attempt})
	if a.Report.Refused {
		c.j.Emit(Remove{Attempt: o.Attempt})
	}
}

func (c *Core) finish(a *attempt, run task.Run) {
	if run.StartedAt.IsZero() {
		run.StartedAt = a.Report.StartedAt
	}
	if run.PID == 0 {
		run.PID = a.Report.PID
	}
	if !run.StartedAt.IsZero() {
		c.noteLaunchWorked()
	}
	c.turnover++
	c.noteFinish(a)
	if c.settings.Instant && !run.StartedAt.IsZero() && run.Reason != task.ReasonLost {
		// Its peon has recorded this, and keeps that until the Release.
		c.ledger.Relay(a, run)
	} else {
		c.ledger.Finish(a, run)
	}
}

// requeue takes back an attempt that the runner never started.
func (c *Core) requeue(a *attempt) {
	a.Local = local{since: c.j.Now, waiting: a.Offer.Mode != tier.Now, entitled: true}
	if a.Cancel != nil {
		c.end(a)
		return
	}
	if a.Report.Reason == task.ReasonPreparing {
		c.ledger.Update(a, task.Run{State: task.Pending, Reason: task.ReasonStarting}, false)
	}
	c.ledger.Save(a)
	c.backlog = append(c.backlog, a)
}
