package coordinator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// A stage's records are named PREFIX/JOB/STAGE, some with a number after that.
const (
	stagePrefix    = "stage/"
	standingPrefix = "standing/"
	failuresPrefix = "failures/"
	maxFailures    = 100
)

// plan is a stage as it was submitted. Its Spec has no task, partitions or inputs: those are stored apart.
type plan struct {
	Spec     task.Stage `json:"spec"`
	Template *template  `json:"template"`
	Digest   string     `json:"digest,omitempty"`
	// Count is how many tasks it has beside its partitions. Packs is whether it takes inputs.
	Count int  `json:"count,omitempty"`
	Packs bool `json:"packs,omitempty"`
	// Skipped counts the tasks that had succeeded in the job that this one retries.
	Skipped int `json:"skipped,omitempty"`
}

// standing is what has been decided about a stage.
type standing struct {
	Sealed bool `json:"sealed,omitempty"`
	// Rest is how every task ended that had not been offered by then. Enough means that the stage
	// was finished early, and Dropped counts the tasks that were ended for that.
	Rest    *task.Run `json:"rest,omitempty"`
	Enough  bool      `json:"enough,omitempty"`
	Dropped int       `json:"dropped,omitempty"`
	Outcome *task.Run `json:"outcome,omitempty"`
}

// stage is a set of like tasks. A task is only an index until it is first offered, and two bits once
// it has left the history, so a stage of millions takes little memory.
type stage struct {
	plan
	standing
	job              *job
	after, followers []*stage
	partitions       []task.Partition
	packing
	outcomes outcomes
	failures []task.Failure
	results  results
	// tasks has those that were offered, until they leave the history, and unended those of them
	// that have not ended.
	tasks, unended map[int]*entry
	// active counts those that have not ended, of which some are running, and some waiting.
	active, running, waiting, lockWaiting int
	succeeded, failed                     int
	// feeds is by pin, and has the first inFeeds partitions.
	feeds   []*feed
	inFeeds int
	// released is whether its tasks may start, and satisfied whether all that it follows succeeded.
	released, satisfied bool
	unsettled           bool
	// told is what its followers last saw of it.
	told      [3]bool
	durations []time.Duration
	watched   bool
}

func (s *stage) key() string { return s.job.ID + "/" + s.Spec.Name }
func (s *stage) size() int   { return s.Count + len(s.partitions) }
func (s *stage) taskID(index int) string {
	return s.job.ID + "." + s.Spec.Name + "." + strconv.Itoa(index)
}

// unborn reports whether a task has never been offered, and unborns counts those.
func (s *stage) unborn(index int) bool { return !s.outcomes.ended(index) && s.tasks[index] == nil }
func (s *stage) unborns() int {
	return s.size() - s.succeeded - s.failed - s.Skipped - s.Dropped - s.active
}

// early reports whether the stage's tasks would run ahead of what they follow. Those with locks
// never do: they could hold one that a task which they wait for needs.
func (s *stage) early() bool { return s.Spec.Eager && !s.satisfied && len(s.Template.Spec.Locks) == 0 }

func (s *stage) begun() bool { return s.running+s.succeeded+s.failed+s.Dropped > 0 }

// doomed reports whether the stage can no longer succeed.
func (s *stage) doomed() bool { return !s.Enough && (s.failed > 0 || s.Rest != nil) }

// allStarted reports whether every task of the stage runs, or has ended.
func (s *stage) allStarted() bool {
	return s.released && s.Sealed && (s.unborns() == 0 || s.Rest != nil) && s.active == s.running
}

func (s *stage) succeeds() bool { return s.Outcome != nil && s.Outcome.State == task.Success }

// imagine makes up a task that was never offered.
func (s *stage) imagine(index int) *entry {
	e := &entry{id: s.taskID(index), template: s.Template, stage: s, index: index}
	if s.Rest != nil {
		e.progress = &progress{Version: 2, Outcome: s.Rest}
	}
	return e
}

func (c *Core) materialise(s *stage, index int) *entry {
	s.extendFeeds()
	e := s.imagine(index)
	e.touch().ReadyAt = c.j.Now
	c.tasks[e.id], s.tasks[index] = e, e
	s.activate(e)
	if f := s.feedOf(index); f != nil {
		f.left--
	}
	return e
}

func (s *stage) activate(e *entry) {
	if s.active++; s.unended == nil {
		s.unended = map[int]*entry{}
	}
	s.unended[e.index] = e
}

// newStage checks a stage, and changes nothing.
func (c *Core) newStage(caller tier.Caller, spec *task.Stage) (*stage, error) {
	own := spec.Task
	t, err := c.newTemplate(caller, &own)
	if err != nil {
		return nil, task.Within("task", err)
	}
	s := &stage{plan: plan{Spec: *spec, Template: t, Digest: digest(spec), Packs: spec.Packs()}, partitions: spec.Partitions}
	s.Count = spec.Size() - len(spec.Partitions)
	s.Spec.Task, s.Spec.Partitions, s.Spec.Inputs = task.Spec{}, nil, nil
	return s, cmp.Or(checkDistinct(spec.Inputs), c.routes[t.Route].admit(1))
}

// addStage puts a new stage in a job, which must then be rewired.
func (c *Core) addStage(jb *job, s *stage, inputs []task.Input) {
	s.Template.Serial, s.Template.Owner = c.j.Serial(), jb.Owner
	c.enterStage(jb, s)
	c.j.Put(stagePrefix+s.key(), &s.plan)
	c.storePartitions(s, 0)
	c.pack(s, inputs)
	if !s.Packs || s.Spec.Sealed || !jb.Open {
		c.seal(s)
	}
}

func (c *Core) enterStage(jb *job, s *stage) {
	s.job, s.tasks, jb.byName[s.Spec.Name] = jb, map[int]*entry{}, s
	jb.stages = append(jb.stages, s)
	c.listing.Add(s.Template.Serial, &listed{stage: s})
}

// removeStage takes a stage that has no active task out of its job.
func (c *Core) removeStage(s *stage) {
	c.forgetStage(s)
	s.job.stages = slices.DeleteFunc(s.job.stages, func(other *stage) bool { return other == s })
}

// forgetStage drops a stage's tasks and records.
func (c *Core) forgetStage(s *stage) {
	s.released, s.Rest = false, &task.Run{}
	c.refeed(s)
	for _, index := range slices.Sorted(maps.Keys(s.tasks)) {
		c.forget(s.tasks[index])
	}
	keys := slices.Concat(s.batches, s.outcomes.keys(s), s.results.keys(s))
	for _, key := range append(keys, stagePrefix+s.key(), standingPrefix+s.key(), failuresPrefix+s.key(), loosePrefix+s.key()) {
		c.j.Delete(key)
	}
	c.listing.Remove(s.Template.Serial)
	delete(s.job.byName, s.Spec.Name)
}

func (c *Core) saveStanding(s *stage) {
	c.j.Put(standingPrefix+s.key(), &s.standing)
	c.unsettle(s)
}

func (c *Core) unsettle(s *stage) {
	if !s.unsettled {
		s.unsettled, c.unsettled = true, append(c.unsettled, s)
	}
}

// countRunning keeps a stage's count of running tasks.
func (c *Core) countRunning(e *entry) {
	if running := c.state(e) == task.Running; e.stage != nil && running != e.running {
		if e.running = running; running {
			e.stage.running++
		} else {
			e.stage.running--
		}
		c.unsettle(e.stage)
	}
}

// noteStageTask counts a task that has just ended.
func (c *Core) noteStageTask(e *entry) {
	s, run := e.stage, e.Outcome
	c.countRunning(e)
	s.active--
	delete(s.unended, e.index)
	s.job.active = c.j.Now
	c.markOutcome(s, e.index, run.State == task.Success)
	switch {
	case run.State == task.Success:
		s.succeeded++
		c.keepResult(e)
	case s.Enough:
		s.Dropped++
		c.saveStanding(s)
	default:
		if s.failed++; len(s.failures) < maxFailures {
			s.failures = append(s.failures, task.Failure{Task: e.id, Index: e.index, Reason: run.Reason, Message: run.Message, ExitCode: run.ExitCode})
			c.j.Put(failuresPrefix+s.key(), &s.failures)
		}
	}
	c.unsettle(s)
}

// halt ends every task of a stage that has not ended.
func (c *Core) halt(s *stage, reason task.Reason, message string) {
	if s.Rest != nil || s.Outcome != nil {
		return
	}
	c.seal(s)
	s.Rest = &task.Run{State: task.Fail, Reason: reason, Message: message, FinishedAt: c.j.Now}
	c.saveStanding(s)
	c.refeed(s)
	for _, e := range s.activeTasks() {
		c.cancel(e, reason, message)
	}
}

// activeTasks returns the tasks that were offered and have not ended, by index.
func (s *stage) activeTasks() []*entry {
	return slices.SortedFunc(maps.Values(s.unended), func(a, b *entry) int { return a.index - b.index })
}

// has reports whether any task of the stage may be in this state. An empty one matches all.
func (s *stage) has(state task.State) bool {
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
		n.Skipped += s.unborns()
	case s.Rest != nil:
		n.Fail += s.unborns()
	default:
		n.Pending += s.unborns()
	}
	return n
}

func (c *Core) stageStatus(s *stage) task.StageStatus {
	status := task.StageStatus{Name: s.Spec.Name, State: task.Running, After: s.Spec.After, Counts: s.counts(), Failures: slices.Clip(s.failures)}
	var run task.Run
	switch {
	case s.Outcome != nil:
		run, status.State = *s.Outcome, s.Outcome.State
	case s.running > 0:
	case s.active > 0 && s.active <= maxFailures:
		run, _ = c.run(s.activeTasks()[0])
	default:
		run = c.whyUnborn(s, -1)
	}
	if status.Reason, status.Message = run.Reason, run.Message; s.Outcome == nil && !s.begun() {
		status.State = task.Pending
	}
	return status
}

// whyUnborn says why a task that was never offered waits. Index -1 stands for the first such.
func (c *Core) whyUnborn(s *stage, index int) task.Run {
	run := task.Run{State: task.Pending, Reason: task.ReasonDependency}
	f := s.feedOf(index)
	switch i := slices.IndexFunc(s.after, func(before *stage) bool { return !before.succeeds() }); {
	case f != nil && f.waiter != nil:
		return c.explainPlace(f.waiter, f.behind(index))
	case i >= 0:
		run.Message = "waits for the stage " + s.after[i].Spec.Name
	case s.lockWaiting > 0:
		run.Reason, run.Message = task.ReasonLock, "waits for its locks, behind other tasks of its stage"
	case s.Spec.MaxParallel > 0 && s.active >= s.Spec.MaxParallel:
		run.Message = fmt.Sprintf("waits for one of its stage's tasks to end: max_parallel is %d", s.Spec.MaxParallel)
	case !s.Sealed && s.active == 0:
		run.Message = "waits for inputs, or to be sealed"
	default:
		run.Reason = task.ReasonStarting
	}
	return run
}
