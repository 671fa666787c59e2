package sim

import (
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// hold is a while for which a storm's user keeps a submission back.
type hold struct {
	until time.Duration
	// fromStart means that it is held in the turn that takes it, and so before any offer.
	fromStart bool
	released  bool
}

// planHold has some submissions held, from the start or later, and then released.
func (s *Storm) planHold(sub *submission) {
	if sub.at.Peer.Kind != tier.Coordinator || !s.Chance(0.2) {
		return
	}
	sub.hold = &hold{until: s.Now + s.Between(time.Second, 15*time.Second), fromStart: s.Chance(0.5)}
	s.After(s.Between(0, time.Second), func() { Do(sub.at, func(c *coordinator.Core) { s.holdNow(c, sub) }, nil) })
	s.After(sub.hold.until-s.Now, func() { s.release(sub) })
}

func (s *Storm) holdNow(c *coordinator.Core, sub *submission) {
	if s.Now < sub.hold.until {
		sub.update(c, &task.Update{Held: new(true)})
	}
}

// update ignores errors: the submission may have started, ended, or yet to arrive.
func (sub *submission) update(c *coordinator.Core, u *task.Update) {
	if sub.job != nil {
		_ = c.UpdateJob(Admin, sub.id, u)
	} else {
		_ = c.UpdateTask(Admin, sub.id, u)
	}
}

func (s *Storm) release(sub *submission) {
	if !sub.hold.released {
		Do(sub.at, func(c *coordinator.Core) { sub.update(c, &task.Update{Held: new(false)}) }, func() { sub.hold.released = true })
		s.After(time.Second, func() { s.release(sub) })
	}
}

func (s *Storm) checkHold(p *Process) {
	id, _, _ := strings.Cut(p.Task(), ".")
	if sub := s.byID[id]; sub != nil && sub.hold != nil && sub.hold.fromStart && s.Now < sub.hold.until {
		s.Violate("%s starts while it is held", p.Task())
	}
}
