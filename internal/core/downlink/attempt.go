package downlink

import (
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Resume derives the order that a rebuilt core still owes the child for an attempt, given what it stored;
// offer must call Offer. It returns false if the core was restored from a backup: it then has a new
// identity, so the child will never report on the attempt, and the caller must give it up.
func (c *Child) Resume(state task.State, cancel *tier.Cancel, fenced bool, offer func()) bool {
	switch {
	case c.set.j.Fresh:
		return false
	case cancel != nil:
		c.Cancel(*cancel, fenced)
	case state == task.Pending:
		offer()
	}
	return true
}

// Abandon gives up on an attempt that the child may still hold, and returns its final state, given
// the last that was known. A stored order ends it there, whenever the child is heard from again.
func (c *Child) Abandon(id string, fenced bool, was task.Run, reason task.Reason, message string) task.Run {
	cancel := tier.Cancel{ID: id, Reason: reason, Message: message}
	c.Cancel(cancel, fenced)
	c.set.orphans.add(c.set, &orphan{Child: c.Peer.ID, Cancel: cancel, Fenced: fenced})
	return task.Run{
		State: task.Fail, Reason: reason, Message: message, FinishedAt: c.set.j.Now,
		Path: was.Path, Node: was.Node, PID: was.PID, StartedAt: was.StartedAt,
	}
}
