package downlink

import (
	"time"

	"github.com/tasktier/tasktier/task"
)

// Lease is what a branch may grant.
type Lease struct {
	// Length is that of a full grant.
	Length time.Duration
	// Until, if Limited, is when the branch's own lease ends.
	Until   time.Time
	Limited bool
}

// grants is one child's leases.
type grants struct {
	wantLease bool
	// leasedUntil is when every grant is over, and lastGrant when the last of this core's is.
	leasedUntil, lastGrant time.Time
	// fencedCancels counts the orders to end fenced attempts that the child has not acknowledged.
	fencedCancels int
}

// SetLease says what may be granted from now on.
func (s *Set) SetLease(lease Lease) {
	if lease == s.lease {
		return
	}
	s.lease = lease
	for _, c := range s.sorted {
		if c.wantLease {
			c.wake()
		}
	}
}

// WantLease reports whether any child has fenced attempts.
func (s *Set) WantLease() bool { return s.wanting > 0 }

func (c *Child) setWantLease(want bool) {
	switch {
	case want && !c.wantLease:
		c.set.wanting++
		c.lastGrant = time.Time{}
	case !want && c.wantLease:
		c.set.wanting--
	}
	c.wantLease = want
}

// grant returns the lease to send now, if any.
//
// None is given while the child has yet to commit an order to end a fenced attempt: that attempt
// may have been reported lost and replaced, and must not start under a lease meant for others.
func (c *Child) grant() task.Duration {
	j, lease := c.set.j, c.set.lease
	length := lease.Length
	if lease.Limited {
		length = min(length, lease.Until.Sub(j.Now))
	}
	until := j.Now.Add(length)
	worthwhile := until.Sub(c.lastGrant) >= length/40 && (c.End.Owes() || j.Now.Sub(c.End.Heard()) < length/10)
	if !c.wantLease || c.fencedCancels > 0 || length <= 0 || !worthwhile {
		return 0
	}
	c.lastGrant = until
	c.noteGrant(until)
	// The commit shows that a quorum still has this leader, after the report arrived.
	j.Confirm()
	return task.Duration(length)
}

func (c *Child) noteGrant(until time.Time) {
	if until.After(c.leasedUntil) {
		c.leasedUntil = until
	}
	if length := task.Duration(c.set.lease.Length); length > c.LongestLease {
		c.LongestLease = length
		c.set.j.Put(childPrefix+c.Peer.ID, c)
	}
}

// LeaseOver reports whether every fenced attempt below the child must be dead by now. The margin
// covers clocks that run up to a tenth apart, and the time that a kill takes.
func (c *Child) LeaseOver() bool {
	return c.set.j.Wake.Await(c.leasedUntil.Add(time.Duration(c.LongestLease)/10 + time.Second))
}
