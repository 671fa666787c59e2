package schedules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/coordinator/jobs"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	stampLayout    = "20060102T150405Z"
	defaultCatchUp = time.Hour
	// outage is how late a leader may come to a time before that counts as missed.
	outage = 5 * time.Second
	// lookEvery is how soon a step of the wall clock is noticed, at the latest.
	lookEvery    = time.Minute
	firesPerTurn = 256
	keptRuns     = 20
	// maxActive bounds the runs of one schedule that have not ended.
	maxActive = 100
)

// run is an entry in a schedule's record. Key is that of the request which asked for it.
type run struct {
	task.ScheduleRun
	Key string `json:"key,omitempty"`
}

func (s *schedule) runID(at time.Time) string { return s.Spec.Name + "-" + at.Format(stampLayout) }

// scheduleOf returns the schedule whose runs have ids like this, or "".
func (k *Keeper) scheduleOf(id string) string {
	dash := strings.LastIndexByte(id, '-')
	if dash < 0 || k.byName[id[:dash]] == nil {
		return ""
	}
	if _, err := time.Parse(stampLayout, id[dash+1:]); err != nil {
		return ""
	}
	return id[:dash]
}

func (s *schedule) catchUp() task.Duration {
	return *cmp.Or(s.Spec.CatchUp, new(task.Duration(defaultCatchUp)))
}

// FireSchedules starts the runs that are due. While none is, it looks at one schedule.
func (k *Keeper) FireSchedules() {
	now := k.now()
	for n := 0; len(k.due) > 0; n++ {
		if wait := k.due[0].next.Sub(now); wait > 0 || n == firesPerTurn || k.j.Full() {
			k.j.Wake.SetBy(k.j.Now.Add(min(max(wait, 0), lookEvery)))
			return
		}
		k.fire(k.due[0], now)
	}
}

func (k *Keeper) fire(s *schedule, now time.Time) {
	defer k.save(s)
	at := s.next
	missed := func() bool { return at.Before(k.born) || now.Sub(at) > outage }
	if missed() {
		if at = s.latest(now); at.After(s.next) {
			s.skip(s.next, fmt.Sprintf("the coordinator missed this time, and any others before %s; only the latest may catch up", at.Format(time.RFC3339)))
		}
	}
	s.Last = at
	if late := now.Sub(at); missed() && late > time.Duration(s.catchUp()) {
		s.skip(at, fmt.Sprintf("the coordinator missed this time by %v, and catch_up is %v", task.Duration(late.Round(time.Second)), s.catchUp()))
	} else if _, err := k.start(s, run{ScheduleRun: task.ScheduleRun{ScheduledAt: at}}); err != nil {
		s.skip(at, err.Error())
	}
}

// latest returns the last of the schedule's times that has come. However many were missed, it looks at few.
func (s *schedule) latest(now time.Time) time.Time {
	// There is no time after high that has come, and one after any second before low.
	low, high := s.next.Unix(), now.Unix()
	for low < high {
		middle := (low + high) / 2
		if next := s.after(time.Unix(middle, 0)); next.IsZero() || next.After(now) {
			high = middle
		} else {
			low = next.Unix()
		}
	}
	return time.Unix(low, 0).UTC()
}

func (s *schedule) skip(at time.Time, why string) {
	s.note(run{ScheduleRun: task.ScheduleRun{ScheduledAt: at, Skipped: true, Message: budget.Clip(why)}})
}

// note adds to the latest runs. One that is under way outlasts the skips that it causes.
func (s *schedule) note(r run) {
	if len(s.Runs) == keptRuns {
		oldest := max(slices.IndexFunc(s.Runs, func(r run) bool { return !slices.Contains(s.Active, r.Job) }), 0)
		s.Runs = slices.Delete(s.Runs, oldest, oldest+1)
	}
	s.Runs = append(s.Runs, r)
}

// start submits a run with its owner's present rights, unless that second has its run already.
func (k *Keeper) start(s *schedule, r run) (created bool, err error) {
	r.Job = s.runID(r.ScheduledAt)
	if k.jobs.IsRun(r.Job, s.Spec.Name) {
		return false, nil
	}
	overlap, earlier := cmp.Or(s.Spec.Overlap, task.OverlapSkip), slices.Clone(s.Active)
	owner, err := k.rights(s.Owner)
	switch {
	case err != nil:
		return false, err
	case overlap == task.OverlapSkip && len(earlier) > 0:
		return false, fmt.Errorf("%w: the run %s has not ended, and overlap is skip", task.ErrConflict, earlier[0])
	case len(earlier) >= maxActive:
		return false, fmt.Errorf("%w: %d earlier runs have not ended, which is the limit", task.ErrOverloaded, len(earlier))
	}
	origin := jobs.Origin{Schedule: s.Spec.Name}
	if overlap != task.OverlapAllow {
		origin.Behind = earlier
	}
	if err := k.jobs.SubmitRun(owner, s.job(r.Job, r.ScheduledAt), origin); err != nil {
		return false, err
	}
	s.Active = append(s.Active, r.Job)
	s.note(r)
	if overlap == task.OverlapReplace {
		for _, id := range earlier {
			k.jobs.EndJob(id, "replaced by "+r.Job)
		}
	}
	return true, nil
}

// job returns what to submit for one time.
func (s *schedule) job(id string, at time.Time) *task.Job {
	var job task.Job
	if s.Spec.Job != nil {
		job = *s.Spec.Job
	} else {
		job.Stages = []task.Stage{{Name: "run", Task: *s.Spec.Task}}
	}
	job.ID, job.Stages = id, slices.Clone(job.Stages)
	for i := range job.Stages {
		spec, env := &job.Stages[i].Task, map[string]string{}
		maps.Copy(env, spec.Env)
		env["TASK_SCHEDULED_AT"] = at.Format(time.RFC3339)
		spec.Env = env
	}
	return &job
}

// RunSchedule starts a run now, even if the schedule is paused, and returns its id. A key that an
// earlier call gave, unless it is empty, returns that call's run.
func (k *Keeper) RunSchedule(caller tier.Caller, name, key string) (id string, created bool, err error) {
	s, err := k.own(caller, name)
	if err != nil {
		return "", false, err
	}
	if i := slices.IndexFunc(s.Runs, func(r run) bool { return key != "" && r.Key == key }); i >= 0 {
		return s.Runs[i].Job, false, nil
	}
	at := k.now().Truncate(time.Second)
	if created, err = k.start(s, run{task.ScheduleRun{ScheduledAt: at, Manual: true}, key}); created {
		k.save(s)
	}
	return s.runID(at), created, err
}

// runEnded keeps how a run ended, since the job may leave the history before the next time comes.
func (k *Keeper) runEnded(name, id string, outcome *task.Run) {
	s := k.byName[name]
	if s == nil {
		return
	}
	s.Active = slices.DeleteFunc(s.Active, func(other string) bool { return other == id })
	if i := slices.IndexFunc(s.Runs, func(r run) bool { return r.Job == id }); i >= 0 {
		s.Runs[i].State, s.Runs[i].Reason, s.Runs[i].Message = outcome.State, outcome.Reason, budget.Clip(outcome.Message)
	}
	k.j.Put(statePrefix+name, &s.state)
}
