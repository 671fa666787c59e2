package coordinator_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/text/cron"
	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

var (
	midnight = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	ann      = tier.Caller{Name: "ann"}
	anything = task.Spec{Command: []string{"true"}}
)

// lone is a coordinator with no tier, whose clock the test sets. Its tasks wait until they are cancelled.
type lone struct {
	*coordinator.Core
	t              *testing.T
	now            time.Time
	settings       coordinator.Settings
	records        map[string][]byte
	format         int
	boots, commits int
	wake           time.Time
}

func newLone(t *testing.T) *lone {
	c := &lone{t: t, now: midnight, records: map[string][]byte{}, settings: coordinator.Settings{
		Routes: routes.NewTable(nil, nil), History: tier.History{Keep: 1000 * time.Hour, Max: 100},
		Cron: cron.Parse, Submitters: map[string]tier.Caller{"ann": ann},
	}}
	c.restart(0)
	return c
}

func (c *lone) check(err error) {
	if c.t.Helper(); err != nil {
		c.t.Fatal(err)
	}
}

func (c *lone) restart(down time.Duration) {
	c.now, c.boots = c.now.Add(down), c.boots+1
	boot := tier.Boot{Now: c.now, Seed: fmt.Sprint("boot", c.boots), Format: c.format}
	for _, key := range slices.Sorted(maps.Keys(c.records)) {
		boot.Records = append(boot.Records, tier.Record{Key: key, Value: c.records[key]})
	}
	var err error
	c.Core, err = coordinator.New(boot, c.settings)
	c.check(err)
	c.jump(0)
}

// jump moves the clock, and takes the turns that are then due.
func (c *lone) jump(by time.Duration) {
	for c.now = c.now.Add(by); ; {
		c.Begin(c.now)
		turn := c.Step()
		c.commits += min(len(turn.Records), 1)
		for _, r := range turn.Records {
			if c.records[r.Key] = r.Value; r.Value == nil {
				delete(c.records, r.Key)
			}
		}
		if c.wake = turn.Wake; c.wake.IsZero() || c.wake.After(c.now) {
			return
		}
	}
}

// pass lets time pass, with a turn only when the core asks for one. It returns how many those were.
func (c *lone) pass(d time.Duration) (turns int) {
	end := c.now.Add(d)
	for c.jump(0); !c.wake.IsZero() && !c.wake.After(end); turns++ {
		c.jump(c.wake.Sub(c.now))
	}
	c.jump(end.Sub(c.now))
	return turns
}

func (c *lone) put(s task.Schedule) {
	s.Task = &anything
	_, err := c.PutSchedule(ann, &s)
	c.check(err)
}

func (c *lone) wantRuns(want ...string) {
	c.t.Helper()
	status, err := c.ShowSchedule("s")
	c.check(err)
	same := slices.EqualFunc(status.Runs, want, func(r task.ScheduleRun, want string) bool {
		at, rest, _ := strings.Cut(want, " ")
		return r.ScheduledAt.Format("15:04") == at && strings.Contains(string(r.State)+" "+r.Message, rest) && r.Skipped == (r.Job == "")
	})
	if !same {
		c.t.Fatalf("the runs are %+v, want %q", status.Runs, want)
	}
}

func TestNoTimeFiresTwiceWhenTheClockGoesBack(t *testing.T) {
	c := newLone(t)
	c.put(task.Schedule{Name: "s", Cron: "@hourly", Overlap: task.OverlapAllow})
	c.pass(2 * time.Hour)
	c.restart(-90 * time.Minute)
	c.pass(100 * time.Minute)
	c.wantRuns("01:00 PENDING", "02:00 PENDING")
	c.pass(time.Hour)
	c.wantRuns("01:00 PENDING", "02:00 PENDING", "03:00 PENDING")
	status, err := c.Status("s-20300101T030000Z.run.0")
	if c.check(err); status.Spec.Env["TASK_SCHEDULED_AT"] != "2030-01-01T03:00:00Z" || status.Owner != "ann" {
		t.Errorf("the run is %+v", status)
	}
}

func TestOnlyTheLatestMissedTimeCatchesUp(t *testing.T) {
	c := newLone(t)
	c.put(task.Schedule{Name: "s", Cron: "@hourly", Overlap: task.OverlapAllow, CatchUp: new(task.Duration(20 * time.Minute))})
	c.jump(0)
	c.restart(190 * time.Minute)
	c.wantRuns("01:00 only the latest", "03:00 PENDING")
	c.jump(80 * time.Minute)
	c.wantRuns("01:00 only the latest", "03:00 PENDING", "04:00 by 30m")
	c.check(c.PauseSchedule(ann, "s", true))
	c.jump(0)
	c.restart(95 * time.Minute)
	c.check(c.PauseSchedule(ann, "s", false))
	c.pass(time.Hour)
	c.wantRuns("01:00 only the latest", "03:00 PENDING", "04:00 by 30m", "07:00 PENDING")
}

func TestOverlap(t *testing.T) {
	for overlap, want := range map[task.Overlap][]string{
		"":                  {"01:00 PENDING", "02:00 has not ended"},
		task.OverlapQueue:   {"01:00 PENDING", "02:00 PENDING"},
		task.OverlapReplace: {"01:00 FAIL replaced by s-20300101T020000Z", "02:00 PENDING"},
	} {
		c := newLone(t)
		c.put(task.Schedule{Name: "s", Cron: "@hourly", Overlap: overlap})
		c.pass(90 * time.Minute)
		c.restart(0)
		c.pass(time.Hour)
		if c.wantRuns(want...); overlap != task.OverlapQueue {
			continue
		}
		c.restart(0)
		before, _ := c.Job("s-20300101T020000Z")
		c.check(c.CancelJob(ann, "s-20300101T010000Z"))
		c.jump(0)
		if after, _ := c.Job("s-20300101T020000Z"); before.Reason != task.ReasonDependency || after.State != task.Pending || after.Reason == before.Reason {
			t.Errorf("the queued run was %+v, and is %+v", before, after)
		}
	}
}

func TestARunHasItsOwnersPresentRights(t *testing.T) {
	c := newLone(t)
	c.put(task.Schedule{Name: "s", Cron: "@hourly", Overlap: task.OverlapAllow})
	for _, users := range []map[string]tier.Caller{nil, {"ann": {Name: "ann", MaxPriority: new(-1)}}, {"ann": {Name: "ann", Team: "ml"}}} {
		c.settings.Submitters = users
		c.Reload(c.settings)
		c.pass(time.Hour)
	}
	c.wantRuns("01:00 no longer a user", "02:00 max_priority", "03:00 PENDING")
	if job, _ := c.Job("s-20300101T030000Z"); job.Team != "ml" {
		t.Errorf("the run's team is %q", job.Team)
	}
	bob := tier.Caller{Name: "bob"}
	if _, _, err := c.RunSchedule(bob, "s", ""); !errors.Is(err, task.ErrForbidden) {
		t.Errorf("another user runs it: %v", err)
	}
	if _, _, err := c.SubmitJob(bob, &task.Job{ID: "s-20300101T040000Z", Open: true}); !errors.Is(err, task.ErrConflict) {
		t.Errorf("another user takes the id of the next run: %v", err)
	}
}

func TestIdleSchedulesCostNoMoreThanOne(t *testing.T) {
	cost := func(n int) (turns, commits int) {
		c := newLone(t)
		for i := range n {
			c.put(task.Schedule{Name: fmt.Sprint("s", i), Cron: fmt.Sprintf("%d 12 * * *", i%60)})
		}
		c.pass(time.Minute)
		before := c.commits
		return c.pass(time.Hour), c.commits - before
	}
	one, _ := cost(1)
	if turns, commits := cost(10_000); turns != one || turns > 61 || commits > 0 {
		t.Errorf("in an hour 10,000 schedules took %d turns and %d commits, and one took %d turns", turns, commits, one)
	}
}

// finals reads events to the end, and returns the ids that ended and where to go on.
func (c *lone) finals(cursor string) (ids []string, next string, err error) {
	for {
		page, err := c.Events(task.EventFilter{Cursor: cursor})
		for _, e := range page.Events {
			if e.State.Final() {
				ids = append(ids, e.ID)
			}
		}
		if cursor = page.Cursor; !page.More {
			return ids, cursor, err
		}
	}
}

func (c *lone) endTasks(n int) {
	ids, _, err := c.Submit(ann, slices.Repeat([]*task.Spec{&anything}, n))
	c.check(err)
	for _, id := range ids {
		c.check(c.Terminate(ann, id, ""))
	}
	c.jump(0)
}

func TestACursorResumesOrIsRefused(t *testing.T) {
	c := newLone(t)
	_, start, _ := c.finals("")
	_, _, err := c.SubmitJob(ann, &task.Job{ID: "j", Stages: []task.Stage{{Name: "s", Task: anything, Count: new(2500)}}})
	c.check(errors.Join(err, c.CancelJob(ann, "j")))
	c.jump(0)
	page, _ := c.Events(task.EventFilter{Cursor: start})
	c.restart(0)
	rest, end, err := c.finals(page.Events[10].Cursor)
	if c.check(err); len(rest) != 2491 || rest[0] != "j.s.10" || rest[2490] != "j" {
		t.Fatalf("after a restart came %d final events: %.100s", len(rest), strings.Join(rest, " "))
	}

	backup := maps.Clone(c.records)
	c.endTasks(1)
	_, lost, _ := c.finals(end)
	c.records = backup
	c.restart(0)
	c.endTasks(5)
	if _, _, err := c.finals(lost); !errors.Is(err, task.ErrExpired) {
		t.Errorf("a cursor from after the backup gave %v", err)
	}

	for range 8 {
		c.endTasks(100)
	}
	c.restart(0)
	if _, _, err := c.finals(end); !errors.Is(err, task.ErrExpired) {
		t.Errorf("a cursor from 1,600 events ago gave %v", err)
	}
}

func TestNothingNewIsStoredWhileAReplicaIsOld(t *testing.T) {
	c := newLone(t)
	c.records, c.format = map[string][]byte{}, journal.FirstFormat
	c.restart(0)
	_, cursor, _ := c.finals("")
	c.endTasks(1)
	stage := []task.Stage{{Name: "s", Task: anything}}
	for field, job := range map[string]task.Job{
		"after": {After: []string{"x"}, Stages: stage}, "labels": {Labels: map[string]string{"a": "b"}, Stages: stage},
		"notify":         {Notify: &task.Notify{URL: "http://user"}, Stages: stage},
		"stages[1].when": {Stages: append(stage, task.Stage{Name: "t", Task: anything, After: []string{"s"}, When: task.WhenAlways})},
	} {
		if _, _, err := c.SubmitJob(ann, &job); err == nil || !strings.HasPrefix(err.Error(), field+": cannot be stored") {
			t.Errorf("%s: got %v", field, err)
		}
	}
	c.restart(0)
	if _, _, err := c.finals(cursor); !errors.Is(err, task.ErrExpired) {
		t.Errorf("a cursor of events that were never stored gave %v", err)
	}
}

func TestAfterRefusesTheUnknownAndCycles(t *testing.T) {
	c := newLone(t)
	after := func(id, other string) *task.Spec {
		return &task.Spec{ID: id, Command: anything.Command, After: []string{other}}
	}
	for want, batch := range map[string][]*task.Spec{
		`tasks[0].after[0]: there is no task or job "x"`:   {after("a", "x")},
		"tasks[1].after: makes a cycle: a after b after a": {after("a", "b"), after("b", "a")},
	} {
		if _, _, err := c.Submit(ann, batch); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if page, _ := c.List(task.Filter{}); len(page.Tasks) > 0 {
		t.Errorf("a refused batch left %+v", page.Tasks)
	}
}
