package jobs

import (
	"fmt"
	"slices"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/internal/core/journal"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
)

// Job returns one job.
func (m *Manager) Job(id string) (task.JobStatus, error) {
	jb := m.jobs[id]
	if jb == nil {
		return task.JobStatus{}, reject.Unknown("job", id)
	}
	if now := m.j.Moment(); m.shown.job != jb || m.shown.at != now {
		m.shown = shownJob{jb, now, m.jobStatus(jb)}
		for i, s := range jb.stages {
			m.shown.status.Stages[i].Gang = s.gangStatus(true)
		}
	}
	return m.shown.status, nil
}

// shownJob is the status that was last asked for. All who wait for a job ask in one turn, and share it.
type shownJob struct {
	job    *job
	at     journal.Moment
	status task.JobStatus
}

// Jobs returns a page of jobs, oldest first, and the next page's cursor.
func (m *Manager) Jobs(f task.Filter) ([]task.JobStatus, string, error) {
	jobs := []task.JobStatus{}
	var meter budget.Meter
	next, err := m.jobListing.Page(f, &meter, func(jb *job) bool {
		matches := (f.Owner == "" || f.Owner == jb.Owner) && (f.State == "" || f.State == jb.state()) && jb.hasLabel(f)
		if matches {
			jobs = append(jobs, m.jobStatus(jb))
			meter.Add(&jobs[len(jobs)-1])
		}
		return matches
	})
	return jobs, next, err
}

// hasLabel reports whether every task of the job has the filter's label, if it names one.
func (jb *job) hasLabel(f task.Filter) bool {
	lacks := func(s *stage) bool { return !history.HasLabel(f, s.Template.Spec.Labels) }
	return f.Label == "" || (len(jb.stages) > 0 && !slices.ContainsFunc(jb.stages, lacks))
}

func (jb *job) state() task.State {
	switch {
	case jb.Outcome != nil:
		return jb.Outcome.State
	case slices.ContainsFunc(jb.stages, (*stage).begun):
		return task.Running
	}
	return task.Pending
}

func (m *Manager) jobStatus(jb *job) task.JobStatus {
	status := task.JobStatus{
		ID: jb.ID, State: jb.state(), Message: jb.Note, Open: jb.Open, Held: jb.Held && jb.Outcome == nil,
		Owner: jb.Owner, Team: jb.Team, RetryOf: jb.RetryOf,
		After: jb.After, Labels: jb.Labels, Schedule: jb.Schedule, RetriedAs: slices.Clone(jb.retriedAs[max(len(jb.retriedAs)-maxRetriesShown, 0):]),
		SubmittedAt: jb.SubmittedAt, Stages: []task.StageStatus{}, Usage: m.scheduler.Book().Job(jb.ID),
	}
	var failures budget.Meter
	for _, s := range jb.stages {
		stage := m.stageStatus(s)
		if stage.Message = budget.Clip(stage.Message); len(stage.Failures) > 1 && failures.Full() {
			stage.Failures = stage.Failures[:1:1]
		} else if len(stage.Failures) > 1 {
			failures.Add(stage.Failures)
		}
		status.Cancelled += stage.Cancelled
		sum, n := &status.Counts, stage.Counts
		*sum = task.Counts{
			Pending: sum.Pending + n.Pending, Running: sum.Running + n.Running,
			Success: sum.Success + n.Success, Fail: sum.Fail + n.Fail, Skipped: sum.Skipped + n.Skipped,
		}
		waits := !stage.State.Final() && stage.Reason != "" && (n.Pending > 0 || status.State == task.Pending)
		if waits && (status.Reason == "" || (status.Reason == task.ReasonDependency && stage.Reason != task.ReasonDependency)) {
			status.Reason, status.Message = stage.Reason, stage.Message
		}
		status.Stages = append(status.Stages, stage)
	}
	if o := jb.Outcome; o != nil {
		status.Reason, status.Message, status.FinishedAt = o.Reason, o.Message, o.FinishedAt
	}
	return status
}

// Has implements catalog.Series.
func (s *stage) Has(state task.State) bool {
	n := s.counts()
	switch state {
	case task.Pending:
		return n.Pending > 0
	case task.Running:
		return n.Running > 0
	case task.Success:
		return n.Success > 0
	case task.Fail:
		return n.Fail > 0 || s.Enough
	}
	return true
}

func (s *stage) counts() task.Counts {
	n := task.Counts{Pending: s.active - s.running, Running: s.running, Success: s.succeeded, Fail: s.failed, Skipped: s.Skipped + s.Dropped}
	switch {
	case s.Enough:
		n.Skipped += s.Unmade()
	case s.Rest != nil:
		n.Fail += s.Unmade()
	default:
		n.Pending += s.Unmade()
	}
	return n
}

func (m *Manager) stageStatus(s *stage) task.StageStatus {
	status := task.StageStatus{
		Name: s.Spec.Name, State: task.Running, After: s.Spec.After,
		When: s.Spec.When, AfterEach: s.Spec.AfterEach, Counts: s.counts(), Failures: slices.Clip(s.failures),
	}
	status.Cancelled = s.cancelled()
	status.Gang = s.gangStatus(false)
	var run task.Run
	switch {
	case s.Outcome != nil:
		run, status.State = *s.Outcome, s.Outcome.State
	case s.running > 0 && status.Counts.Pending == 0:
	default:
		run = s.whyWaiting()
	}
	if status.Reason, status.Message = run.Reason, run.Message; s.Outcome == nil && !s.begun() {
		status.State = task.Pending
	}
	return status
}

// whyWaiting explains the stage's first task that is PENDING.
func (s *stage) whyWaiting() task.Run {
	var first *scheduler.Task
	if s.active > s.running && (s.active <= maxFailures || s.Unmade() == 0) {
		for _, t := range s.unended {
			if (first == nil || t.Index < first.Index) && s.manager.scheduler.State(t) == task.Pending {
				first = t
			}
		}
	}
	if first == nil {
		return s.WhyUnmade(-1)
	}
	run, _ := s.manager.scheduler.Run(first)
	return run
}

// WhyUnmade implements scheduler.Owner. Index -1 stands for the first such.
func (s *stage) WhyUnmade(index int) task.Run {
	if index >= 0 && s.released && !s.job.Held && !s.isPaired(index) {
		return task.Run{State: task.Pending, Reason: task.ReasonDependency, Message: s.whyUnpaired(index)}
	}
	if s.gang != nil && s.gang.Queued() {
		return s.gang.Explain()
	}
	if f := s.feedOf(index); f != nil && f.Queued() && !s.atMaxParallel() {
		return s.manager.scheduler.ExplainFeed(&f.Feed, f.behind(index))
	}
	return s.whyUnqueued()
}

// whyUnqueued says what keeps the stage's unmade tasks out of the queue.
func (s *stage) whyUnqueued() task.Run {
	run := task.Run{State: task.Pending, Reason: task.ReasonDependency}
	switch i := slices.IndexFunc(s.after, s.awaits); {
	case s.job.Held:
		return scheduler.WhyHeld(s.job.ID)
	case s.job.gate != nil:
		return s.job.gate.Why()
	case i >= 0 && !s.released:
		run.Message = "waits for the stage " + s.after[i].Spec.Name
	case s.gang != nil && s.gang.Explain().Reason != "":
		return s.gang.Explain()
	case s.lockWaiting > 0:
		run.Reason, run.Message = task.ReasonLock, "waits for its locks, behind other tasks of its stage"
	case s.noticesOwed != nil:
		run.Message = "is paused until its notices are taken: " + s.noticesOwed.Error()
	case s.deferred:
		run.Message = "waits behind other stages of its job for a place in line, to stay within max_pending"
	case s.atMaxParallel():
		run.Message = fmt.Sprintf("waits for one of its stage's tasks to end: max_parallel is %d", s.Spec.MaxParallel)
	case s.unpaired() > 0:
		run.Message = s.whyUnpaired(-1)
	case !s.Sealed && s.active == 0:
		run.Message = "waits for inputs, or to be sealed"
	default:
		run.Reason = task.ReasonStarting
	}
	return run
}

// Tally adds to each route's tally its unfinished jobs, and the tasks that they have yet to make.
func (m *Manager) Tally(tallies map[string]*row.Tally) {
	for _, jb := range m.jobListing.From(0) {
		if jb.Outcome == nil {
			jb.tally(tallies)
		}
	}
}

func (jb *job) tally(tallies map[string]*row.Tally) {
	for i, s := range jb.stages {
		tally := tallies[s.Template.Route]
		if i == 0 {
			tally.Jobs.Add(jb.state(), 1)
		}
		if s.Rest == nil {
			tally.Tasks.Pending += s.Unmade()
		}
		pending, running := s.idleRanks()
		tally.Tasks.Add(task.Pending, pending)
		tally.Tasks.Add(task.Running, running)
	}
	if len(jb.stages) == 0 {
		if tallies[""] == nil {
			tallies[""] = &row.Tally{}
		}
		tallies[""].Jobs.Pending++
	}
}
