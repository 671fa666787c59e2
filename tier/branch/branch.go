// Package branch is the core of a tier master that has children. It picks a child for each attempt
// from their rough summaries, tries the next on a refusal, passes reports up, and decides what a
// child's silence means. It does no I/O.
package branch

import (
	"fmt"
	"time"

	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/ledger"
	"github.com/tasktier/tasktier/internal/core/pool"
	"github.com/tasktier/tasktier/internal/core/released"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/placement"
)

// Settings describes a branch.
type Settings struct {
	tier.Settings
	// A silent child's attempts are unreachable after LostAfter, and fail after ForgetAfter.
	LostAfter, ForgetAfter time.Duration
	// Lease is the longest that a fenced attempt runs without word from this branch.
	Lease time.Duration
	// Rules are applied after the built-in placement.
	Rules []placement.Rule
	Pool  PoolSettings
}

type attempt = ledger.Attempt[local]

// Core is a branch. It is a tier.Core, and takes the calls of a tier master's API.
type Core struct {
	*released.Ledger[local]

	ledger   *ledger.Ledger[local]
	j        *journal.Journal
	settings Settings
	children *downlink.Set
	// held has each child's live attempts, by the child's id and then theirs.
	held map[string]map[string]*attempt
	// outOfReach has, by id, when each child that does not answer was first found not to.
	outOfReach map[string]time.Time
	// unplaced attempts have no child yet.
	unplaced []*attempt
	// A rebuilt branch refuses nothing before settleBy, unless it has heard from every child.
	settleBy  time.Time
	nextSweep time.Time
	standing  tier.Standing
	pool      *pool.Pool
	placer
	gangs
	view
}

// New builds a branch from its records.
func New(boot tier.Boot, settings Settings) (*Core, error) {
	j, err := journal.Open(boot)
	if err != nil {
		return nil, err
	}
	c := &Core{j: j, settings: settings, held: map[string]map[string]*attempt{}, settleBy: j.Now.Add(settleTime), placer: newPlacer()}
	c.inquiries = map[string]*inquiry{}
	c.outOfReach = map[string]time.Time{}
	if c.ledger, err = ledger.Open[local](j, boot, settings.Settings); err != nil {
		return nil, err
	}
	c.Ledger = released.Wrap(c.ledger)
	if c.children, err = downlink.Open(j, boot); err != nil {
		return nil, err
	}
	for _, a := range c.ledger.Attempts(0) {
		c.resume(a)
	}
	if err := c.openPool(boot); err != nil {
		return nil, err
	}
	return c, nil
}

const restored = "its branch was restored from a backup"

// resume derives the orders that an attempt is still owed.
func (c *Core) resume(a *attempt) {
	child := c.children.Child(a.Local.Child)
	switch {
	case a.Final():
	case child == nil && c.j.Fresh:
		// It may have been placed, and have run, since the backup was taken.
		c.ledger.Finish(a, task.Run{State: task.Fail, Reason: task.ReasonLost, Message: restored, Path: a.Work.Path})
	case child == nil:
		c.unplaced = append(c.unplaced, a)
	case child.Resume(a.Report.State, a.Cancel, a.Fenced(), func() { child.Offer(a.Work, a.Offer) }):
		c.hold(a, child)
		c.resumeDoubt(a, child)
		c.start(a)
	default:
		c.lose(a, child, restored)
	}
}

// ID returns the branch's identity on its links.
func (c *Core) ID() string { return c.j.ID }

// Begin implements tier.Core.
func (c *Core) Begin(now time.Time) { c.j.Now = now }

// AllowFormat says that every replica now reads records of this format, which Boot.Format did not.
func (c *Core) AllowFormat(format int) {
	if !c.j.MayWrite(format) {
		c.j.AllowFormat(format)
		c.profile = nil
	}
}

// Connected implements tier.Core.
func (c *Core) Connected(peer tier.Peer) error {
	if (peer.Above && c.children.Child(peer.ID) != nil) || (!peer.Above && c.ledger.HasUplink(peer.ID)) {
		return fmt.Errorf("%w: %s cannot be both above and below %s; check tier.parent", task.ErrConflict, peer.Name, c.settings.Name)
	}
	if peer.Above {
		return c.ledger.Connected(peer)
	}
	if peer.ID == c.j.ID {
		return fmt.Errorf("%w: a tier master cannot be its own parent; check tier.parent", task.ErrConflict)
	}
	for _, other := range c.children.All() {
		if other.Peer.Name == peer.Name && other.Peer.ID != peer.ID && other.Reachable() {
			return fmt.Errorf("%w: %s already has a live child named %s; give each its own name", task.ErrConflict, c.settings.Name, peer.Name)
		}
	}
	if err := c.pool.Admit(peer); err != nil {
		return err
	}
	c.stand(c.children.Connected(peer))
	c.regrouped, c.regather = true, c.regather || len(c.ledger.Gatherings()) > 0
	return nil
}

// Disconnected implements tier.Core.
func (c *Core) Disconnected(id string) {
	c.ledger.Disconnected(id)
	c.children.Disconnected(id)
}

// Suspect stops offers to a child that gossip thinks dead, until it is heard from.
func (c *Core) Suspect(id string) {
	if child := c.children.Child(id); child != nil {
		child.Suspect()
	}
}

// Receive implements tier.Core.
func (c *Core) Receive(from string, m *tier.Message) {
	if c.children.Child(from) == nil {
		c.ledger.Receive(from, m)
		return
	}
	news := c.children.Receive(from, m)
	if news.Returned {
		c.markReachable(news.Child, true)
	}
	for i := range news.Reports {
		if a := c.held[from][news.Reports[i].ID]; a != nil {
			c.take(a, news.Child, &news.Reports[i])
		}
	}
	c.takeAnswers(&news)
}

// take applies a child's report of an attempt that it holds.
func (c *Core) take(a *attempt, child *downlink.Child, r *tier.Report) {
	a.NoteRefusals(r.Refusals...)
	if !r.StartedAt.IsZero() {
		c.warm.note(a.Work.Spec, child.Peer.ID)
	}
	if !r.State.Final() {
		if r.State == task.Running || a.Report.State == task.Pending {
			a.Report.Hold = r.Hold
			c.ledger.Update(a, r.Run, r.Draining)
		}
		return
	}
	c.letGo(a, child)
	if !r.Refused {
		c.ledger.Relay(a, r.Run)
		return
	}
	a.Local.Child, a.Local.Tried = "", append(a.Local.Tried, child.Peer.ID)
	a.Local.Full = a.Local.Full || r.Reason == task.ReasonInsufficientResources
	c.ledger.Save(a)
	c.unplaced = append(c.unplaced, a)
}

func (c *Core) hold(a *attempt, child *downlink.Child) {
	id := child.Peer.ID
	if c.held[id] == nil {
		c.held[id] = map[string]*attempt{}
	}
	c.held[id][a.Offer.ID] = a
	c.countMember(a, child, 1)
}

func (c *Core) letGo(a *attempt, child *downlink.Child) {
	delete(c.held[child.Peer.ID], a.Offer.ID)
	child.Done(a.Offer.ID)
	c.countMember(a, child, -1)
}

// Step implements tier.Core.
func (c *Core) Step() tier.Turn {
	c.j.Fire()
	inbox := c.ledger.TakeInbox()
	c.unplaced = append(c.unplaced, inbox.Arrived...)
	for _, a := range inbox.Cancelled {
		if child := c.children.Child(a.Local.Child); child != nil && !a.Final() {
			child.Cancel(*a.Cancel, a.Fenced())
		}
	}
	for _, a := range inbox.Recalled {
		a.Local.recalled = true
		if child := c.children.Child(a.Local.Child); child != nil && !a.Final() {
			child.Recall(a.Offer.ID)
		}
	}
	c.sweep()
	c.placeAll()
	c.passGangsDown(&inbox)
	c.passOrdersDown()
	c.pool.Tend()
	until, limited := c.ledger.Lease()
	c.children.SetLease(downlink.Lease{Length: c.settings.Lease, Until: until, Limited: limited})
	c.children.Step()
	c.ledger.Step(c.summarise(), c.children.WantLease(), func(*attempt) {})
	return c.j.Flush()
}

// passOrdersDown keeps the children's standing orders in step with this branch's own.
func (c *Core) passOrdersDown() {
	own := c.ledger.Orders()
	beat := min(c.settings.LostAfter/5, longestBeat)
	standing := tier.Standing{Beat: task.Duration(beat), Drain: own.Drain, Above: min(own.Above+1, tier.MaxDepth)}
	if standing.Drain == c.standing.Drain && standing.Above == c.standing.Above {
		return
	}
	c.standing = standing
	for _, child := range c.children.All() {
		c.stand(child)
	}
}

// stand gives a child the standing orders that all children share, and leaves those of the pool.
func (c *Core) stand(child *downlink.Child) {
	standing := child.Standing()
	standing.Beat, standing.Drain, standing.Above = c.standing.Beat, c.standing.Drain, c.standing.Above
	child.Stand(c.pool.Orders(child, standing))
}

// Children returns the children by name. Of two with one name, one that can be reached comes first.
func (c *Core) Children() []tier.Peer {
	var peers []tier.Peer
	for _, child := range c.children.All() {
		peers = append(peers, child.Peer)
		for i := len(peers) - 1; i > 0 && peers[i-1].Name == child.Peer.Name && child.Reachable(); i-- {
			peers[i-1], peers[i] = peers[i], peers[i-1]
		}
	}
	return peers
}

// Tree describes the branch and its direct children.
func (c *Core) Tree() tier.Tree {
	tree := c.ledger.Tree()
	if c.pool.Exists() {
		tree.Pool = new(c.Pool())
	}
	for _, child := range c.children.All() {
		tree.Children = append(tree.Children, child.Tree())
	}
	return tree
}
