package scheduler

import (
	"cmp"
	"container/list"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

// maxWaitingRows bounds the rows of ListWaiting that are each explained.
const maxWaitingRows = 1000

// Waiters is some tasks of one shape that are PENDING for one reason.
type Waiters struct {
	Template *Template
	Needs    task.Resources
	Count    int
	Since    time.Time
	// Why explains the first of them.
	Why func() task.Run
}

// waitKey gathers the made tasks that wait outside the queue.
type waitKey struct {
	route, user, team string
	priority          int
	milliCPU, memory  int64
	reason            task.Reason
}

func keyOf(t *Task, reason task.Reason) waitKey {
	needs := t.Needs()
	return waitKey{t.Route, t.User, t.Team, t.Priority, needs.MilliCPU, needs.Memory, reason}
}

// aside is a task's place among those that wait outside the queue.
type aside struct {
	key     waitKey
	element *list.Element
}

// setAside notes where a task waits, if that is not in the queue.
func (s *Scheduler) setAside(t *Task) {
	if s.clearAside(t); t.Queued() || len(t.Attempts()) > 0 {
		return
	}
	key := keyOf(t, task.ReasonLock)
	if !t.AwaitsLocks() {
		key.reason = s.whyWaiting(t).Reason
	}
	if s.aside[key] == nil {
		s.aside[key] = list.New()
	}
	t.Touch().aside = &aside{key, s.aside[key].PushBack(t)}
}

func (s *Scheduler) clearAside(t *Task) {
	if t.Progress == nil || t.aside == nil {
		return
	}
	key := t.aside.key
	if s.aside[key].Remove(t.aside.element); s.aside[key].Len() == 0 {
		delete(s.aside, key)
	}
	t.aside = nil
}

// EachWaiting passes on every PENDING task that is made, or in a feed that is queued: first those in the
// queue, in order, and then those that wait for a lock, a backoff or a node.
func (s *Scheduler) EachWaiting(visit func(Waiters)) {
	// A task whose replacement is queued is counted by its attempt, which may be running.
	replacements := map[*line]int{}
	offered := map[waitKey][]*Task{}
	for _, a := range s.attempts {
		if t := a.task; a == t.Live[0] {
			if t.Queued() {
				replacements[t.place.Line]++
			}
			if run, _ := s.Run(t); run.State == task.Pending {
				offered[keyOf(t, run.Reason)] = append(offered[keyOf(t, run.Reason)], t)
			}
		}
	}
	for _, l := range slices.Collect(s.queue.Lines(true)) {
		if head, n := l.Head(), l.Total()-replacements[l]; n > 0 {
			why := func() task.Run { return s.explainLine(l) }
			visit(Waiters{head.Item.template(), l.Class.Data.request.Needs, n, cmp.Or(head.Item.since(), s.j.Now), why})
		}
	}
	firsts := map[*Task]int{}
	for _, tasks := range s.aside {
		firsts[tasks.Front().Value.(*Task)] = tasks.Len()
	}
	for _, tasks := range offered {
		firsts[slices.MinFunc(tasks, compareAge)] = len(tasks)
	}
	for _, t := range slices.SortedFunc(maps.Keys(firsts), compareAge) {
		since := t.readySince()
		if since.After(s.j.Now) {
			since = t.SubmittedAt
		}
		visit(Waiters{t.Template, t.Needs(), firsts[t], since, func() task.Run { run, _ := s.Run(t); return run }})
	}
}

func compareAge(a, b *Task) int {
	return cmp.Or(cmp.Compare(a.Serial, b.Serial), cmp.Compare(a.Index, b.Index), strings.Compare(a.ID, b.ID))
}

// ListWaiting returns a row for each set of waiters that each passes on. Past maxWaitingRows the rest of
// each user's on a route share a row, so that the counts still add up.
func ListWaiting(each func(visit func(Waiters))) []task.Waiting {
	rows, rest := []task.Waiting{}, map[waitKey]int{}
	each(func(w Waiters) {
		t := w.Template
		key := waitKey{route: t.Route, user: t.User, team: t.Team}
		if i, shared := rest[key]; shared {
			rows[i].Count += w.Count
			return
		}
		why := w.Why()
		if len(rows) >= maxWaitingRows {
			rest[key], why.Message = len(rows), "are all the rest, of any shape and priority; the first: "+why.Message
		}
		rows = append(rows, task.Waiting{
			Route: t.Route, Priority: t.Priority, Owner: t.User, Team: t.Team, Resources: w.Needs, Count: w.Count,
			Reason: why.Reason, Message: fmt.Sprintf("%.1000s", why.Message), Since: w.Since,
		})
	})
	return rows
}

// DescribeTeams returns every team, given each set of waiters.
func (s *Scheduler) DescribeTeams(each func(visit func(Waiters))) []task.Team {
	waiting := map[string]int{}
	each(func(w Waiters) { waiting[s.Team(w.Template).Name] += w.Count })
	return s.teams.Describe(waiting)
}
