package schedules

import (
	"cmp"
	"slices"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/history"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// upcoming is how many of its next times a schedule shows.
const upcoming = 5

// ShowSchedule returns one schedule. Its Job or Task is the core's own, secrets and all, and must not be changed.
func (k *Keeper) ShowSchedule(name string) (task.ScheduleStatus, error) {
	s, err := k.find(name)
	if err != nil {
		return task.ScheduleStatus{}, err
	}
	status := k.summary(s)
	status.Job, status.Task = s.Spec.Job, s.Spec.Task
	for at := s.next; !at.IsZero() && len(status.Upcoming) < upcoming; at = s.after(at) {
		status.Upcoming = append(status.Upcoming, at)
	}
	return status, nil
}

// Schedules returns a page of schedules, by name, and the next page's cursor.
func (k *Keeper) Schedules(f task.Filter) (list []task.ScheduleStatus, next string) {
	first, _ := slices.BinarySearch(k.names, f.Cursor)
	bytes := 0
	for _, name := range k.names[first:] {
		if len(list) == history.Limit(f) || bytes >= budget.Page {
			return list, name
		}
		if s := k.byName[name]; f.Owner == "" || f.Owner == s.Owner {
			list = append(list, k.summary(s))
			bytes += budget.Size(&list[len(list)-1])
		}
	}
	return list, ""
}

func (k *Keeper) summary(s *schedule) task.ScheduleStatus {
	status := task.ScheduleStatus{
		Name: s.Spec.Name, Cron: s.Spec.Cron, Timezone: cmp.Or(s.Spec.Timezone, "UTC"), Overlap: cmp.Or(s.Spec.Overlap, task.OverlapSkip),
		CatchUp: s.catchUp(), Paused: s.Paused, Owner: s.Owner, Next: s.next, Runs: make([]task.ScheduleRun, len(s.Runs)),
	}
	if s.fault != nil {
		status.Message = s.fault.Error()
	}
	for i, r := range s.Runs {
		if status.Runs[i] = r.ScheduleRun; !r.Skipped && r.State == "" {
			status.Runs[i].State = k.jobs.JobState(r.Job)
		}
	}
	return status
}

// KeepFiles passes on each spec that a run will have, with the team that it will be of.
func (k *Keeper) KeepFiles(keep func(team string, spec *task.Spec)) {
	for _, name := range k.names {
		s := k.byName[name]
		team := k.scheduler.TeamOf(tier.Caller{Name: s.Owner})
		if s.Spec.Task != nil {
			keep(team, s.Spec.Task)
			continue
		}
		for i := range s.Spec.Job.Stages {
			keep(team, &s.Spec.Job.Stages[i].Task)
		}
	}
}
