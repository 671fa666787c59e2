package notify

import (
	"fmt"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	// senders bounds the POSTs under way.
	senders     = 64
	firstDelay  = 250 * time.Millisecond
	lastDelay   = time.Minute
	giveUpAfter = 24 * time.Hour
	// Once slowAfter of an owner's POSTs in a row have failed, each further one keeps its sender for
	// slowDown. Otherwise many notices for a port that is closed would keep the daemon busy.
	slowAfter = 64
	slowDown  = time.Second
)

// Before implements minheap.Item.
func (d *debt) Before(other *debt) bool {
	return d.due.Before(other.due) || (d.due.Equal(other.due) && d.turn < other.turn)
}

// SetIndex implements minheap.Item.
func (*debt) SetIndex(int) {}

// rest has a debt sent once its delay is over.
func (o *Outbox) rest(d *debt) {
	o.turns++
	d.due, d.turn = o.j.Now.Add(d.delay), o.turns
	o.resting.Add(d)
}

// Step sends what is due. Owners take turns, and so do the hosts of each.
func (o *Outbox) Step() {
	for len(o.resting) > 0 && o.j.Wake.Await(o.resting[0].due) {
		d := o.resting.Remove(0)
		l, own := d.line, d.line.owner
		if l.ready = append(l.ready, d); !l.listed {
			l.listed, own.ready = true, append(own.ready, l)
		}
		if !own.listed {
			own.listed, o.ready = true, append(o.ready, own)
		}
	}
	for passed := 0; passed < len(o.ready) && o.sending < senders; {
		own := shift(&o.ready)
		if passed++; o.sendFor(own) {
			passed = 0
		}
		if own.listed = len(own.ready) > 0; own.listed {
			o.ready = append(o.ready, own)
		}
	}
}

// sendFor sends one of an owner's notices, if it may. The more senders it and the host have, the more
// must be left free: a host that hangs gets a third of them, and all of one owner's hosts half.
func (o *Outbox) sendFor(own *owner) bool {
	free := senders - o.sending
	for i := 0; i < len(own.ready) && own.sending < free; i++ {
		l := shift(&own.ready)
		may := own.sending+l.sending < free
		if may {
			o.send(shift(&l.ready))
		}
		if l.listed = len(l.ready) > 0; l.listed {
			own.ready = append(own.ready, l)
		}
		if may {
			return true
		}
	}
	return false
}

func (o *Outbox) send(d *debt) {
	// No two sends have one key, or the outcome of a former core's could be taken for that of a later notice.
	o.turns++
	key := fmt.Sprintf("%d/%d", o.j.LastStamp().Term, o.turns)
	o.inFlight[key] = d
	o.countSender(d.line, 1)
	o.j.Emit(tier.Notify{Key: key, Target: d.target(), Status: d.first(), Job: d.Job})
}

func (o *Outbox) countSender(l *line, n int) {
	o.sending, l.sending, l.owner.sending = o.sending+n, l.sending+n, l.owner.sending+n
}

// Notified takes the outcome of a tier.Notify.
func (o *Outbox) Notified(key string, delivered bool) {
	d := o.inFlight[key]
	if d == nil {
		return
	}
	delete(o.inFlight, key)
	o.freeSender(d.line, delivered)
	switch {
	case delivered && len(d.Statuses) > 1:
		d.Statuses, d.delay, d.Since = d.Statuses[1:], 0, o.j.Now
		d.weigh()
		o.j.PutLater(prefix+d.key, d)
	case delivered:
		o.forget(d)
		return
	case o.j.Now.Sub(d.Since) > giveUpAfter:
		o.j.Warn("the notify URL of task %s has taken nothing for %v; giving up", d.Statuses[0].ID, task.Duration(giveUpAfter))
		o.forget(d)
		return
	default:
		d.delay = min(max(2*d.delay, firstDelay), lastDelay)
	}
	o.rest(d)
}

func (o *Outbox) freeSender(l *line, delivered bool) {
	if l.owner.failures++; delivered {
		l.owner.failures = 0
	}
	if l.owner.failures > slowAfter {
		o.j.At(o.j.Now.Add(slowDown), func() { o.countSender(l, -1) })
	} else {
		o.countSender(l, -1)
	}
}

func shift[T any](list *[]*T) *T {
	first := (*list)[0]
	(*list)[0], *list = nil, (*list)[1:]
	return first
}
