package downlink

import (
	"maps"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/internal/core/wire"
	"github.com/tasktier/tasktier/tier"
)

// maxOrders bounds one message, as does budget.Message.
const maxOrders = 2048

// order is an offer, a cancel or a word about a gang, that the child has not acknowledged. With none, it is void.
type order struct {
	id     string
	work   *tier.Work
	offer  *tier.Offer
	cancel *tier.Cancel
	gang   *gangOrder
	fenced bool
}

func (c *Child) enqueue(o *order) {
	c.queue = append(c.queue, o)
	c.wake()
}

// replace makes o its attempt's only order. A second would outlive Done, and could start it again.
func (c *Child) replace(o *order) {
	c.Done(o.id)
	c.orders[o.id] = o
	c.enqueue(o)
}

// Offer sends an attempt to the child until that is acknowledged. The choice must be stored in the
// same turn, and offered again by a rebuilt core for as long as the attempt is not known to run.
// An attempt that has been cancelled must not be offered.
func (c *Child) Offer(work *tier.Work, offer tier.Offer) {
	offer.Work = work.Key
	c.replace(&order{id: offer.ID, work: work, offer: &offer})
	if work.Spec.IsFenced() && c.LongestLease == 0 {
		// The child may have moved here with leases below it that another parent gave.
		c.noteGrant(c.set.j.Now.Add(c.set.lease.Length))
	}
	summary.Take(&c.View.Room, offer.Needs(work), work.Priority, offer.Mode)
	c.move()
}

// Cancel sends the order to end an attempt, in place of any offer of it that is unacknowledged.
// The child answers with a final report, even if it never had the offer.
func (c *Child) Cancel(cancel tier.Cancel, fenced bool) {
	c.replace(&order{id: cancel.ID, cancel: &cancel, fenced: fenced})
	if fenced {
		c.fencedCancels++
	}
}

// Recall asks for an attempt back, if it still waits. It is a wish: nothing is stored.
func (c *Child) Recall(id string) {
	c.enqueue(&order{cancel: &tier.Cancel{ID: id, IfWaiting: true}})
}

// Done voids any order for an attempt. It must be called when the attempt's end is taken, because
// the child forgets an attempt whose end is acknowledged, and would take its offer for a new one.
func (c *Child) Done(id string) {
	o := c.orders[id]
	if o == nil {
		return
	}
	delete(c.orders, id)
	if o.fenced {
		c.fencedCancels--
	}
	*o = order{}
}

// Standing returns the standing orders.
func (c *Child) Standing() tier.Standing { return c.standing }

// Stand sets the standing orders.
func (c *Child) Stand(standing tier.Standing) {
	if !sameStanding(&c.standing, &standing) {
		c.standing = standing
		c.wake()
	}
}

// Ping has the child asked for a sign of life whenever it has been sent nothing for this long.
func (c *Child) Ping(every time.Duration) {
	c.ping = every
	c.wake()
}

func sameStanding(a, b *tier.Standing) bool {
	return a.Beat == b.Beat && a.Drain == b.Drain && a.Retire == b.Retire && a.Above == b.Above &&
		slices.EqualFunc(a.Demand, b.Demand, func(x, y tier.Demand) bool {
			return x.Count == y.Count && x.Priority == y.Priority && x.Grow == y.Grow && x.Ready == y.Ready &&
				x.MaxPerNode == y.MaxPerNode && x.Needs.Equal(y.Needs) && maps.Equal(x.Require, y.Require)
		})
}

func (c *Child) acknowledged() {
	for _, o := range c.flight {
		if o.cancel != nil {
			c.set.orphans.remove(c.set, c.Peer.ID, o.id)
		}
		c.Done(o.id)
	}
	c.flight = nil
}

// send emits the child's one message of this turn, if it is due one.
func (c *Child) send() {
	if !c.End.Connected() {
		return
	}
	j := c.set.j
	if c.End.Lapsed(c.Peer.ID) {
		c.queue, c.flight, c.told = append(c.flight, c.queue...), nil, nil
		c.refresh()
		// The view has changed after the core looked at it.
		j.Wake.SetBy(j.Now)
	}
	m := &tier.Message{Lease: c.grant()}
	due := len(c.queue) > 0 || c.told == nil || !sameStanding(c.told, &c.standing)
	if c.End.Clear() && (due || (c.ping > 0 && j.Wake.Await(c.lastSent.Add(c.ping)))) {
		m.Orders, c.lastSent = c.load(), j.Now
	}
	if m.Orders != nil || m.Lease > 0 || c.End.Owes() {
		c.End.Send(c.Peer.ID, m)
	}
}

// load moves orders from the queue into a message.
func (c *Child) load() *tier.Orders {
	orders := &tier.Orders{Standing: c.standing}
	c.told = &orders.Standing
	loaded, size := map[*tier.Work]bool{}, 0
	for len(c.queue) > 0 && len(c.flight) < maxOrders && size < budget.Message {
		o := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		switch {
		case o.cancel != nil:
			orders.Cancels = append(orders.Cancels, *o.cancel)
			size += (*wire.Cancel)(o.cancel).Msgsize()
		case o.gang != nil:
			size += o.gang.load(&orders.GangOrders)
		case o.offer != nil && !c.knows(o.work.Requires):
			// An older release has taken the child's place since the offer was made.
			c.unfit = append(c.unfit, o)
			continue
		case o.offer != nil:
			if !loaded[o.work] {
				loaded[o.work], orders.Works = true, append(orders.Works, o.work)
				size += (*wire.Work)(o.work).Msgsize()
			}
			if orders.Offers == nil {
				orders.Offers = make([]tier.Offer, 0, min(len(c.queue)+1, maxOrders))
			}
			orders.Offers = append(orders.Offers, *o.offer)
			size += (*wire.Offer)(o.offer).Msgsize()
		default:
			continue
		}
		c.flight = append(c.flight, o)
	}
	return orders
}

func (c *Child) knows(required []tier.Capability) bool {
	return !slices.ContainsFunc(required, func(r tier.Capability) bool { return !slices.Contains(c.Peer.Capabilities, r) })
}
