package jobs

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/task"
)

// pairing is a stage's after_each. None of it is stored: it follows from the outcomes.
type pairing struct {
	pairedWith, pairedFollowers []*stage
	// caughtUp is whether it has seen the tasks that ended before it was made or loaded.
	caughtUp bool
	// orphans has the tasks that are to fail because one that they wait for has. Some may be there twice.
	orphans []int
}

// pairState returns Success if all that a task waits for by after_each have succeeded, Fail and the
// stage if one has failed, and else Pending.
func (s *stage) pairState(index int) (task.State, *stage) {
	state := task.Success
	for _, before := range s.pairedWith {
		switch theirs := before.outcomes.state(index); {
		case theirs == task.Fail && !before.Enough:
			return task.Fail, before
		case theirs != task.Success:
			state = task.Pending
		}
	}
	return state, nil
}

// pairEnded follows the end of a task that the stage's task of that index waits for.
func (m *Manager) pairEnded(s *stage, index int) {
	if s.Rest != nil || !s.IsUnmade(index) {
		return
	}
	switch state, _ := s.pairState(index); state {
	case task.Success:
		s.feedTask(index)
	case task.Fail:
		s.orphans = append(s.orphans, index)
	}
	m.unsettle(s)
}

// catchUp goes through the tasks that have ended in the stages that this one is paired with.
func (m *Manager) catchUp(s *stage) {
	if s.caughtUp || s.Rest != nil || s.Outcome != nil {
		return
	}
	s.caughtUp = true
	chunks := map[int]*chunk{}
	for _, before := range s.pairedWith {
		maps.Copy(chunks, before.outcomes)
	}
	for _, n := range slices.Sorted(maps.Keys(chunks)) {
		for index := n * chunkTasks; index < min((n+1)*chunkTasks, s.Size()); index++ {
			m.pairEnded(s, index)
		}
	}
}

// settlePairs fails the orphans, as many as a turn has room for. The tasks that wait for ones which
// were never made end all at once, when the stage has nothing else to do.
func (m *Manager) settlePairs(s *stage) {
	for ; len(s.orphans) > 0 && s.Rest == nil; s.orphans = s.orphans[1:] {
		if m.j.Full() {
			m.postponed = append(m.postponed, s)
			return
		}
		if index := s.orphans[0]; s.IsUnmade(index) {
			_, cause := s.pairState(index)
			m.scheduler.Cancel(s.Make(index), task.ReasonDependencyFailed, fmt.Sprintf("the task %s failed", cause.TaskID(index)))
		}
	}
	if len(s.pairedWith) == 0 || s.Rest != nil || s.active > 0 || s.Unmade() == 0 ||
		slices.ContainsFunc(s.pairedWith, func(before *stage) bool { return before.Outcome == nil }) ||
		slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.left > 0 }) {
		return
	}
	if i := slices.IndexFunc(s.pairedWith, (*stage).doomed); i >= 0 {
		m.halt(s, task.ReasonDependencyFailed, fmt.Sprintf("the stage %s failed", s.pairedWith[i].Spec.Name))
	} else if s.failed == 0 {
		m.skip(s, "neither was the task that it follows")
	} else {
		m.halt(s, task.ReasonTerminated, "was not needed: neither was the task that it follows")
	}
}

// whyUnpaired says which task one waits for, or "". Index -1 stands for all that are not ready.
func (s *stage) whyUnpaired(index int) string {
	for _, before := range s.pairedWith {
		if index < 0 && !before.succeeds() {
			return "waits, task by task, for the stage " + before.Spec.Name
		}
		if index >= 0 && before.outcomes.state(index) != task.Success {
			return "waits for the task " + before.TaskID(index)
		}
	}
	return ""
}

// feedTask gives a task that has become ready to its feed.
func (s *stage) feedTask(index int) {
	f := s.feedOf(index)
	if f == nil {
		f = s.addFeed(s.PinOf(index))
	}
	f.indices = append(f.indices, index)
	s.countInFeed(f, 1)
}

// isPaired reports whether after_each no longer holds a task back. Only such tasks are in a feed.
func (s *stage) isPaired(index int) bool {
	state, _ := s.pairState(index)
	return state == task.Success
}

// state returns how a task ended, or Pending.
func (o outcomes) state(index int) task.State {
	switch {
	case o.succeeded(index):
		return task.Success
	case o.ended(index):
		return task.Fail
	}
	return task.Pending
}

// WaitsVary implements catalog.Series.
func (s *stage) WaitsVary() bool { return len(s.pairedWith) > 0 }

// unpaired counts the unmade tasks that wait by after_each, once nothing else holds the whole stage back.
func (s *stage) unpaired() int {
	if len(s.pairedWith) == 0 || !s.released || s.job.Held || s.Rest != nil {
		return 0
	}
	n := s.Unmade()
	for _, f := range s.feeds {
		n -= f.left
	}
	return n
}

// visitUnpaired passes those tasks on, and returns how many they are.
func (s *stage) visitUnpaired(visit func(scheduler.Waiters)) int {
	n, t := s.unpaired(), s.Template
	if n > 0 {
		why := func() task.Run {
			return task.Run{State: task.Pending, Reason: task.ReasonDependency, Message: s.whyUnpaired(-1)}
		}
		visit(scheduler.Waiters{Template: t, Needs: t.Spec.Needs(), Count: n, Since: t.SubmittedAt, Why: why})
	}
	return n
}
