package jobs

import (
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/timer"
)

// A job is accepted whole, and makes its tasks later. So the bounds that turn a submission away must
// also keep a stage out of the queue: max_pending, and the notices that its owner is owed.

// gate is a stage's part in that.
type gate struct {
	// admitted stages have been let in line, and have tasks left to make. Deferred ones wait to be.
	admitted, deferred bool
	// noticesOwed is set while it is paused for them, and then noticesTimer has it looked at again.
	noticesOwed  error
	noticesTimer *timer.Timer
}

// jobGate is a job's part.
type jobGate struct {
	// inLine counts its admitted stages, and the tasks that it has made and that wait.
	inLine   int
	deferred []*stage
}

// wantsPlace reports whether the stage has tasks to make. Those that wait for their pairs do not count,
// or they could keep out the stage that they wait for.
func (s *stage) wantsPlace() bool {
	return s.Rest == nil && s.Unmade() > 0 && (len(s.Spec.AfterEach) == 0 || slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.left > 0 }))
}

// leaveGate notes that a stage has nothing left to make, if so.
func (s *stage) leaveGate() {
	if s.admitted && !s.wantsPlace() {
		s.admitted = false
		s.job.inLine--
	}
}

// passGate reports whether a stage whose tasks could start may be in the queue. If not, it will be tried again.
func (m *Manager) passGate(s *stage) bool {
	if s.noticesOwed = nil; !s.wantsPlace() {
		return true
	}
	if s.noticesOwed = m.scheduler.AdmitNotices(s.Template); s.noticesOwed != nil {
		if !s.noticesTimer.Pending() {
			s.noticesTimer = m.j.At(m.j.Now.Add(time.Second), func() { m.unsettle(s) })
		}
		return false
	}
	switch jb := s.job; {
	case s.admitted || s.deferred:
	case m.mustDefer(s):
		if len(jb.deferred) == 0 {
			m.deferring = append(m.deferring, jb)
		}
		s.deferred, jb.deferred = true, append(jb.deferred, s)
	default:
		s.admitted = true
		jb.inLine++
	}
	return s.admitted
}

// mustDefer lets every job have one place in line, so that others' waits never keep it from finishing.
func (m *Manager) mustDefer(s *stage) bool {
	return s.job.inLine > 0 && m.scheduler.Congested(s.Template)
}

// admitDeferred lets in, in their order, the stages that there is now room for.
func (m *Manager) admitDeferred() {
	m.deferring = slices.DeleteFunc(m.deferring, func(jb *job) bool {
		for len(jb.deferred) > 0 && !m.mustDefer(jb.deferred[0]) {
			s := jb.deferred[0]
			jb.deferred, s.deferred = jb.deferred[1:], false
			m.refeed(s)
			m.unsettle(s)
		}
		return len(jb.deferred) == 0
	})
}
