package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/testkit/sim"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// pipelineStorm submits a random graph, and a schedule, to a coordinator that keeps losing its leader.
// Each task's exit code is fixed beforehand, so a model says which must run, and after what.
type pipelineStorm struct {
	*sim.World
	c *sim.Daemon
	// follows has each task that must run, and those that must have ended by then. Succeeds has every task and job.
	follows  map[string][]string
	succeeds map[string]bool
	// tasksOf has the tasks that run, of each task or job that another may name.
	tasksOf        map[string][]string
	names          []string
	started, ended map[string]bool
	runs           int
	finals         map[string]task.State
	cursor         string
}

func (s *pipelineStorm) Started(p *sim.Process) {
	id := p.Task()
	before, may := s.follows[id]
	if strings.HasPrefix(id, "tick-") {
		may, s.runs = true, s.runs+1
		for other := range s.started {
			if strings.HasPrefix(other, "tick-") {
				before = append(before, other)
			}
		}
	}
	if !may || s.started[id] || slices.ContainsFunc(before, func(other string) bool { return !s.ended[other] }) {
		s.Violate("%s starts: twice, or too soon, or though it should not", id)
	}
	s.started[id] = true
}

func (s *pipelineStorm) Ended(p *sim.Process) { s.ended[p.Task()] = true }

// after picks some earlier work, and returns its tasks and whether all of it succeeds.
func (s *pipelineStorm) after() (ids, tasks []string, met bool) {
	met = true
	for range min(s.Rand.IntN(3), len(s.names)) {
		id := s.names[s.Rand.IntN(len(s.names))]
		ids, tasks, met = append(ids, id), append(tasks, s.tasksOf[id]...), met && s.succeeds[id]
	}
	return ids, tasks, met
}

func (s *pipelineStorm) expect(id string, runs bool, code int, before []string) {
	if s.succeeds[id], s.names = runs && code == 0, append(s.names, id); runs {
		s.follows[id], s.tasksOf[id] = before, []string{id}
	}
}

func (s *pipelineStorm) code() int { return max(s.Rand.IntN(7)-5, 0) }

func (s *pipelineStorm) randomTask(id string) *task.Spec {
	after, before, met := s.after()
	code := s.code()
	s.expect(id, met, code, before)
	return &task.Spec{ID: id, After: after, Command: sim.Command(s.Between(0, 2*time.Second), code)}
}

// randomJob makes a chain of stages, each of which follows the last in one of the ways there are.
func (s *pipelineStorm) randomJob(id string) *task.Job {
	after, outside, met := s.after()
	job, ok := &task.Job{ID: id, After: after}, met
	var failed, skipped bool
	var last []string
	for n := range 4 {
		stage := task.Stage{Name: fmt.Sprint("s", n), Task: task.Spec{Command: []string{"sim"}}, MaxParallel: s.Rand.IntN(3)}
		previous, way := []string{fmt.Sprint("s", n-1)}, min(n*9, 1+s.Rand.IntN(4))
		runs := met
		switch way {
		case 1:
			stage.After, runs = previous, met && !failed && !skipped
		case 2:
			stage.After, stage.When, skipped = previous, task.WhenAlways, false
		case 3:
			stage.After, stage.When, runs, skipped = previous, task.WhenFailure, met && failed, !failed
		case 4:
			stage.AfterEach = previous
		}
		earlier, these := slices.Concat(outside, s.tasksOf[id]), make([]string, 3)
		failed = false
		for i := range these {
			these[i] = fmt.Sprintf("%s.%s.%d", id, stage.Name, i)
			code, before := s.code(), earlier
			switch way {
			case 4:
				runs, before = s.succeeds[last[i]], last[i:i+1]
			case 1:
				before = last
			}
			stage.Partitions = append(stage.Partitions, task.Partition{Args: sim.Command(s.Between(0, time.Second), code)[1:]})
			s.expect(these[i], runs, code, before)
			s.tasksOf[id], failed = append(s.tasksOf[id], s.tasksOf[these[i]]...), failed || (!skipped && !s.succeeds[these[i]])
		}
		job.Stages, last, ok = append(job.Stages, stage), these, ok && !failed
	}
	s.succeeds[id], s.names = ok, append(s.names, id)
	return job
}

// submit repeats one turn's requests until they are acknowledged.
func (s *pipelineStorm) submit(request func(*coordinator.Core) error) {
	done := false
	for ; !done; s.Run(50 * time.Millisecond) {
		sim.Do(s.c, func(c *coordinator.Core) {
			if err := request(c); err != nil {
				s.Violate("a request is turned away: %v", err)
			}
		}, func() { done = true })
	}
}

func (s *pipelineStorm) readEvents() {
	for more := s.c.Core() != nil; more; {
		page, err := s.c.Coordinator().Events(task.EventFilter{Cursor: s.cursor})
		if err != nil {
			s.Violate("the reader is cut off: %v", err)
		}
		for _, e := range page.Events {
			if s.finals[e.ID] != "" {
				s.Violate("%s has an event after its last", e.ID)
			} else if e.State.Final() {
				s.finals[e.ID] = e.State
			}
		}
		s.cursor, more = page.Cursor, page.More
	}
}

func blowPipelines(seed uint64) []string {
	s := &pipelineStorm{
		World: sim.New(seed), follows: map[string][]string{}, succeeds: map[string]bool{}, tasksOf: map[string][]string{},
		started: map[string]bool{}, ended: map[string]bool{}, finals: map[string]task.State{},
	}
	// The jobs stay in the history, and most of their tasks do not.
	s.History, s.Watchers = tier.History{Keep: time.Hour, Max: 40}, append(s.Watchers, s)
	s.c = s.Coordinator("c", nil, zone(s.World, nil, 2, 3))
	s.Run(time.Second)
	s.readEvents()
	s.submit(func(c *coordinator.Core) error {
		_, err := c.PutSchedule(sim.Admin, &task.Schedule{Name: "tick", Cron: "@every 2s", Overlap: task.OverlapQueue, Task: &task.Spec{Command: sim.Command(3 * time.Second)}})
		return err
	})
	for range 8 {
		s.After(s.Between(0, 20*time.Second), func() { s.c.Crash(s.Between(0, time.Second)) })
		s.After(s.Between(0, 20*time.Second), func() { s.c.Depose(s.Between(0, time.Second)) })
	}
	for i := range 7 {
		job, spec := s.randomJob(fmt.Sprint("j", i)), s.randomTask(fmt.Sprint("t", i))
		s.submit(func(c *coordinator.Core) error { _, _, err := c.SubmitJob(sim.Admin, job); return err })
		s.submit(func(c *coordinator.Core) error { _, _, err := c.Submit(sim.Admin, []*task.Spec{spec}); return err })
		s.Run(s.Between(0, 3*time.Second))
		s.readEvents()
	}
	s.submit(func(c *coordinator.Core) error { return c.PauseSchedule(sim.Admin, "tick", true) })
	s.Run(2 * time.Minute)
	s.readEvents()
	s.verify()
	return s.Violations()
}

func (s *pipelineStorm) verify() {
	for _, id := range s.names {
		if _, must := s.follows[id]; must != s.started[id] || s.finals[id] == "" || (s.finals[id] == task.Success) != s.succeeds[id] {
			s.Violate("%s should run (%v) and succeed (%v); it ran (%v), and its last event is %q", id, must, s.succeeds[id], s.started[id], s.finals[id])
		}
	}
	schedule, _ := s.c.Coordinator().ShowSchedule("tick")
	for i, run := range schedule.Runs {
		if run.Skipped {
			s.runs++
		} else if run.State != task.Success || (i > 0 && !schedule.Runs[i-1].Skipped && run.ScheduledAt.Sub(schedule.Runs[i-1].ScheduledAt) != 2*time.Second) {
			s.Violate("run %d is amiss in %+v", i, schedule.Runs)
		}
	}
	if s.runs != len(schedule.Runs) || s.runs == 0 {
		s.Violate("%d times ran or were skipped, and the schedule has %+v", s.runs, schedule.Runs)
	}
}

func TestPipelineStorms(t *testing.T) {
	for n := range max(*seeds/5, 1) {
		if broken := blowPipelines(*firstSeed + n); len(broken) > 0 {
			t.Fatalf("seed %d: %s", *firstSeed+n, broken[0])
		}
	}
}
