package jobs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/gangs"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/partitions"
	"github.com/tasktier/tasktier/internal/core/timer"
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
	Spec     task.Stage          `json:"spec"`
	Template *scheduler.Template `json:"template"`
	Digest   string              `json:"digest,omitempty"`
	// Plain is how many tasks it has beside its partitions. Packs is whether it takes inputs.
	Plain int  `json:"count,omitempty"`
	Packs bool `json:"packs,omitempty"`
	// Labelled is whether any of its partitions has labels.
	Labelled bool `json:"labelled,omitempty"`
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
	// Unneeded means that it was skipped whole, because of how those that it follows ended.
	Unneeded bool `json:"unneeded,omitempty"`
	// Terminated counts the tasks that were made, and then ended with that reason.
	Terminated int `json:"terminated,omitempty"`
}

// stage is a set of like tasks. A task is only an index until it is first offered, and two bits once
// it has left the history, so a stage of millions takes little memory.
type stage struct {
	plan
	standing
	manager          *Manager
	job              *job
	after, followers []*stage
	partitions       partitions.List
	packing
	outcomes outcomes
	failures []task.Failure
	results  results
	outputs  outputs
	// tasks has those that were offered, until they leave the history, and unended those of them
	// that have not ended.
	tasks, unended map[int]*scheduler.Task
	// active counts those that have not ended, of which some are running, and some waiting.
	active, running, waiting, lockWaiting int
	succeeded, failed                     int
	feeding
	gate
	gang *gangs.Gang
	pairing
	// over is whether it has ended, and so has every stage before it.
	over bool
	// released is whether its tasks may start, and satisfied whether all that it follows has ended as it needs.
	released, satisfied bool
	unsettled, counted  bool
	// shown is what its followers last saw of it.
	shown     milestones
	durations []time.Duration
	// stragglers is the next look for them.
	stragglers *timer.Timer
}

// milestones is what a stage's followers wait for.
type milestones struct{ ended, succeeded, doomed, allStarted bool }

func (s *stage) key() string { return s.job.ID + "/" + s.Spec.Name }

// Size implements catalog.Series.
func (s *stage) Size() int { return s.Plain + s.partitions.Len() }

// TaskID implements catalog.Series.
func (s *stage) TaskID(index int) string {
	return s.job.ID + "." + s.Spec.Name + "." + strconv.Itoa(index)
}

// IsUnmade implements catalog.Series.
func (s *stage) IsUnmade(index int) bool { return !s.outcomes.ended(index) && s.tasks[index] == nil }

// Unmade implements catalog.Series.
func (s *stage) Unmade() int {
	return s.Size() - s.succeeded - s.failed - s.Skipped - s.Dropped - s.active
}

// early reports whether the stage's tasks would run ahead of what they follow. Those with locks
// never do: they could hold one that a task which they wait for needs.
func (s *stage) early() bool { return s.Spec.Eager && !s.satisfied && len(s.Template.Spec.Locks) == 0 }

func (s *stage) begun() bool { return s.running+s.succeeded+s.failed+s.Dropped > 0 }

// doomed reports whether the stage can no longer succeed.
func (s *stage) doomed() bool { return !s.Enough && (s.failed > 0 || s.Rest != nil) }

// allStarted reports whether every task of the stage runs, or has ended.
func (s *stage) allStarted() bool {
	return s.released && s.Sealed && (s.Unmade() == 0 || s.Rest != nil) && s.active == s.running
}

func (s *stage) succeeds() bool { return s.Outcome != nil && s.Outcome.State == task.Success }

func (m *Manager) makeTask(s *stage, index int) *scheduler.Task {
	s.extendFeeds()
	t := catalog.Preview(s, index)
	t.Touch().ReadyAt = m.j.Now
	m.scheduler.Add(t)
	s.tasks[index] = t
	s.activate(t)
	if f := s.feedOf(index); f != nil && s.isPaired(index) {
		s.countInFeed(f, -1)
	}
	return t
}

func (s *stage) activate(t *scheduler.Task) {
	if s.active++; s.unended == nil {
		s.unended = map[int]*scheduler.Task{}
	}
	s.unended[t.Index] = t
}

// newStage checks a stage, and changes nothing.
func (m *Manager) newStage(caller tier.Caller, draft *StageDraft, labels map[string]string) (*stage, error) {
	spec := draft.spec
	t, err := m.scheduler.NewTemplate(caller, labelled(spec.Task, labels))
	if err != nil {
		return nil, task.Within("task", err)
	}
	s := &stage{plan: plan{Spec: *spec, Template: t, Digest: draft.digest, Packs: spec.Packs()}}
	if draft.batch != nil {
		s.partitions.Append(draft.batch)
		s.Labelled = draft.batch.Labelled()
	}
	s.Plain = spec.Size() - len(spec.Partitions)
	s.Spec.Task, s.Spec.Partitions, s.Spec.Inputs = task.Spec{}, nil, nil
	return s, cmp.Or(checkDistinct(spec.Inputs), m.checkGang(new(draft.counted())), m.storableStage(s), m.checkReceive(spec), m.scheduler.AdmitInTeam(t, 1), m.scheduler.Admit(t.Route, 1))
}

// addStage puts a new stage in a job, which must then be rewired.
func (m *Manager) addStage(jb *job, s *stage, inputs []task.Input) {
	s.Template.Serial, s.Template.User, s.Template.Team = m.j.Serial(), jb.Owner, jb.Team
	m.enterStage(jb, s)
	m.j.Put(stagePrefix+s.key(), &s.plan)
	m.storePartitions(s)
	m.pack(s, inputs)
	if !s.Packs || s.Spec.Sealed || !jb.Open {
		m.seal(s)
	}
}

func (m *Manager) enterStage(jb *job, s *stage) {
	s.Template.Receives = s.Spec.Receive
	s.manager, s.job, s.tasks, jb.byName[s.Spec.Name] = m, jb, map[int]*scheduler.Task{}, s
	jb.stages, s.Template.Team = append(jb.stages, s), jb.Team
	m.catalog.AddSeries(s)
	if s.Spec.Gang != nil {
		s.gang = m.gangs.New(s, *s.Spec.Gang)
	}
}

// removeStage takes a stage that has no active task out of its job.
func (m *Manager) removeStage(s *stage) {
	m.failAwaited(s)
	m.forgetStage(s)
	s.job.stages = slices.DeleteFunc(s.job.stages, func(other *stage) bool { return other == s })
}

// forgetStage drops a stage's tasks and records.
func (m *Manager) forgetStage(s *stage) {
	s.released, s.Rest = false, &task.Run{}
	m.refeed(s)
	for _, index := range slices.Sorted(maps.Keys(s.tasks)) {
		m.scheduler.Forget(s.tasks[index])
	}
	keys := slices.Concat(s.batches, s.outcomes.keys(s), s.results.keys(s), s.outputs.keys(s))
	for _, key := range append(keys, stagePrefix+s.key(), standingPrefix+s.key(), failuresPrefix+s.key(), loosePrefix+s.key()) {
		m.j.Delete(key)
	}
	if s.gang != nil {
		s.gang.Forget()
	}
	m.catalog.RemoveSeries(s)
	delete(s.job.byName, s.Spec.Name)
}

func (m *Manager) saveStanding(s *stage) {
	m.j.Put(standingPrefix+s.key(), &s.standing)
	m.unsettle(s)
}

func (m *Manager) unsettle(s *stage) {
	if !s.unsettled {
		s.unsettled, m.unsettled = true, append(m.unsettled, s)
	}
}

// halt ends every task of a stage that has not ended.
func (m *Manager) halt(s *stage, reason task.Reason, message string) {
	if s.Rest != nil || s.Outcome != nil {
		return
	}
	m.seal(s)
	s.Rest = &task.Run{State: task.Fail, Reason: reason, Message: message, FinishedAt: m.j.Now}
	m.saveStanding(s)
	m.announceRest(s)
	m.failAwaited(s)
	m.refeed(s)
	for _, t := range s.activeTasks() {
		m.scheduler.Cancel(t, reason, message)
	}
}

// activeTasks returns the tasks that were offered and have not ended, by index.
func (s *stage) activeTasks() []*scheduler.Task {
	return slices.SortedFunc(maps.Values(s.unended), func(a, b *scheduler.Task) int { return a.Index - b.Index })
}
