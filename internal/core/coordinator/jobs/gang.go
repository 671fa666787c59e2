package jobs

import (
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/task"
)

// A stage that is a gang has no feed of its own. It still makes and counts its tasks, and says whether
// they may start; package gangs decides the rest.

func (m *Manager) checkGang(spec *task.Stage) error {
	if spec.Gang == nil {
		return nil
	}
	return m.j.Require(journal.CapableFormat, "gang")
}

// asGang is the stage's for scheduler.Traits, which is nil if it has none.
func (s *stage) asGang() scheduler.Gang {
	if s.gang == nil {
		return nil
	}
	return s.gang
}

// reviewRank tells a gang of a rank that its user has ended.
func (s *stage) reviewRank(t *scheduler.Task) {
	if s.gang != nil && t.Final() && t.Cancel != nil {
		s.gang.Review(t)
	}
}

// idleRanks counts the tasks that a gang has made, and that have no attempt and have not ended.
func (s *stage) idleRanks() (pending, running int) {
	if s.gang == nil {
		return 0, 0
	}
	live, started := s.gang.Attempts()
	running = s.running - started
	return s.active - live - running, running
}

// gangStatus adds to the status of a stage that may be a gang.
func (s *stage) gangStatus(withNodes bool) *task.GangStatus {
	if s.gang == nil {
		return nil
	}
	return s.gang.Status(withNodes)
}
