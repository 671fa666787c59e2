// Package schedules owns schedules: when each is next due, and what became of its latest times. A run
// is a job, made in the same commit that notes its time as taken, so no time fires twice.
package schedules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/coordinator/catalog"
	"github.com/tasktier/tasktier/internal/core/coordinator/jobs"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/minheap"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	planPrefix  = "schedule/"
	statePrefix = "schedule-state/"
	// An owner's schedules may take ownerBytes, of which each counts for at least leastBytes.
	ownerBytes = 256 << 20
	leastBytes = 8 << 10
)

// plan is a schedule as it was put.
type plan struct {
	Spec  *task.Schedule `json:"spec"`
	Owner string         `json:"owner"`
	// Anchor is what an @every counts from.
	Anchor time.Time `json:"anchor"`
}

// state is what changes as a schedule runs.
type state struct {
	Paused bool `json:"paused,omitempty"`
	// Last is the time up to which all have been dealt with. It never falls, though the clock may.
	Last time.Time `json:"last"`
	Runs []run     `json:"runs,omitempty"`
	// Active has the ids of the runs that have not ended.
	Active []string `json:"active,omitempty"`
}

type schedule struct {
	plan
	state
	bytes int
	// after gives the first time after another. It is nil if this release cannot read the spec, and fault says why.
	after func(time.Time) time.Time
	fault error
	// next is zero, and index -1, while it is not among those that are due some time.
	next  time.Time
	index int
}

func (s *schedule) Before(other *schedule) bool {
	return cmp.Or(s.next.Compare(other.next), strings.Compare(s.Spec.Name, other.Spec.Name)) < 0
}

func (s *schedule) SetIndex(index int) { s.index = index }

// Keeper is one coordinator's schedules.
type Keeper struct {
	j         *journal.Journal
	scheduler *scheduler.Scheduler
	jobs      *jobs.Manager
	born      time.Time

	byName map[string]*schedule
	// names is sorted.
	names []string
	bytes map[string]int
	// due is by the wall clock. The core's own timers are not, so a step of that clock would disorder them.
	due minheap.Heap[*schedule]
}

// Open loads the schedules. The jobs must have been loaded.
func Open(j *journal.Journal, boot tier.Boot, s *scheduler.Scheduler, names *catalog.Catalog, runs *jobs.Manager) (*Keeper, error) {
	k := &Keeper{j: j, scheduler: s, jobs: runs, born: j.Now, byName: map[string]*schedule{}, bytes: map[string]int{}}
	names.ScheduleOf, runs.RunEnded = k.scheduleOf, k.runEnded
	return k, cmp.Or(
		journal.Each(boot, planPrefix, func(_ string, p *plan) {
			loaded := k.enter(p.Spec.Name)
			k.setPlan(loaded, *p)
			loaded.after, loaded.fault = s.Settings().Cron(p.Spec.Cron, p.Spec.Timezone, p.Anchor)
		}),
		journal.Each(boot, statePrefix, func(name string, stored *state) {
			k.byName[name].state = *stored
			k.arm(k.byName[name])
		}))
}

func (k *Keeper) enter(name string) *schedule {
	at, _ := slices.BinarySearch(k.names, name)
	k.names, k.byName[name] = slices.Insert(k.names, at, name), &schedule{index: -1}
	return k.byName[name]
}

func weigh(spec *task.Schedule) int { return max(budget.Size(spec), leastBytes) }

func (k *Keeper) setPlan(s *schedule, p plan) {
	size := weigh(p.Spec)
	k.bytes[p.Owner] += size - s.bytes
	s.plan, s.bytes = p, size
}

// now has no monotonic reading, so that it compares by the wall clock.
func (k *Keeper) now() time.Time { return k.j.Now.UTC().Round(0) }

// arm works out when the schedule is next due.
func (k *Keeper) arm(s *schedule) {
	if s.next = (time.Time{}); s.index >= 0 {
		k.due.Remove(s.index)
	}
	if s.Paused || s.after == nil {
		return
	}
	if s.next = s.after(s.Last); !s.next.IsZero() {
		k.due.Add(s)
	}
}

func (k *Keeper) save(s *schedule) {
	k.j.Put(statePrefix+s.Spec.Name, &s.state)
	k.arm(s)
}

// PutSchedule makes or changes a schedule, and reports whether it is new. It keeps its owner.
func (k *Keeper) PutSchedule(caller tier.Caller, spec *task.Schedule) (created bool, err error) {
	s, p, freed := k.byName[spec.Name], plan{spec, caller.Name, k.now()}, 0
	retimed := s == nil || s.Spec.Cron != spec.Cron || s.Spec.Timezone != spec.Timezone
	if s != nil {
		if p.Owner, freed = s.Owner, s.bytes; !retimed {
			p.Anchor = s.Anchor
		}
		err = reject.UnlessOwner(caller, s.Owner, "schedule", spec.Name)
	}
	after, fault := k.scheduler.Settings().Cron(spec.Cron, spec.Timezone, p.Anchor)
	if err := cmp.Or(err, fault, k.j.Require(journal.CapableFormat, "cron"), k.vet(p, freed)); err != nil {
		return false, err
	}
	if created = s == nil; created {
		s = k.enter(spec.Name)
	}
	if retimed {
		s.passOver(k.now())
	}
	k.setPlan(s, p)
	s.after, s.fault = after, nil
	k.j.Put(planPrefix+spec.Name, &s.plan)
	k.setPaused(s, spec.Paused)
	return created, nil
}

// vet refuses a schedule whose runs would be refused as things stand.
func (k *Keeper) vet(p plan, freed int) error {
	if k.bytes[p.Owner]-freed+weigh(p.Spec) > ownerBytes {
		return fmt.Errorf("%w: the schedules of %s would take more than %v, counting %v at least for each; delete some",
			task.ErrOverloaded, p.Owner, task.Size(ownerBytes), task.Size(leastBytes))
	}
	owner, err := k.rights(p.Owner)
	if err != nil {
		return err
	}
	if p.Spec.Task != nil {
		_, err = k.scheduler.NewTemplate(owner, p.Spec.Task)
		return task.Within("task", err)
	}
	return task.Within("job", k.jobs.VetJob(owner, p.Spec.Job))
}

func (k *Keeper) rights(owner string) (tier.Caller, error) {
	caller, may := k.scheduler.Settings().Submitters[owner]
	if !may {
		return caller, fmt.Errorf("%w: its owner, %s, is no longer a user who may submit", task.ErrForbidden, owner)
	}
	return caller, nil
}

// passOver gives up the times until now.
func (s *schedule) passOver(now time.Time) {
	if now.After(s.Last) {
		s.Last = now
	}
}

func (k *Keeper) setPaused(s *schedule, paused bool) {
	if s.Paused && !paused {
		s.passOver(k.now())
	}
	s.Paused = paused
	k.save(s)
}

func (k *Keeper) find(name string) (*schedule, error) {
	if s := k.byName[name]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("%w: there is no schedule %.140q", task.ErrNotFound, name)
}

func (k *Keeper) own(caller tier.Caller, name string) (*schedule, error) {
	s, err := k.find(name)
	if err != nil {
		return nil, err
	}
	return s, reject.UnlessOwner(caller, s.Owner, "schedule", name)
}

// PauseSchedule stops or resumes a schedule's firing. The times in between are not made up for.
func (k *Keeper) PauseSchedule(caller tier.Caller, name string, paused bool) error {
	s, err := k.own(caller, name)
	if err == nil {
		k.setPaused(s, paused)
	}
	return err
}

// DeleteSchedule removes a schedule, and returns it as it was. Its runs go on.
func (k *Keeper) DeleteSchedule(caller tier.Caller, name string) (task.ScheduleStatus, error) {
	s, err := k.own(caller, name)
	if err != nil {
		return task.ScheduleStatus{}, err
	}
	s.after = nil
	k.arm(s)
	at, _ := slices.BinarySearch(k.names, name)
	k.names = slices.Delete(k.names, at, at+1)
	k.bytes[s.Owner] -= s.bytes
	delete(k.byName, name)
	k.j.Put(planPrefix+name, nil)
	k.j.Delete(statePrefix + name)
	return k.summary(s), nil
}
