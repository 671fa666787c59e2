package sim

import (
	"maps"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/internal/core/coordinator/teams"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	cappedTeam  = "capped"
	cappedCores = 4
)

var stormTeams = teams.Settings{Limits: map[string]teams.Limits{cappedTeam: {Share: 3, Max: Cores(cappedCores)}}, HalfLife: stormLength}

// callerOf puts every other submission in the team that has a quota. Where nodes are cut off, only what
// is fenced goes there: anything else may run on, uncounted, beside its replacement.
func (s *Storm) callerOf(sub *submission) tier.Caller {
	specs := []*task.Spec{sub.spec}
	if sub.job != nil {
		specs = nil
		for i, stage := range sub.job.Stages {
			if specs = append(specs, &sub.job.Stages[i].Task); stage.Gang != nil {
				return Admin
			}
		}
	}
	caller, loose := Admin, func(spec *task.Spec) bool { return !spec.IsFenced() }
	if sub.at.Peer.Kind == tier.Coordinator && sub.id[len(sub.id)-1]%2 == 0 && (s.Mild || !slices.ContainsFunc(specs, loose)) {
		caller.Team = cappedTeam
	}
	return caller
}

// checkQuota holds what the machines run to the quota, as a process starts.
func (s *Storm) checkQuota(started *Process) {
	subOf := func(p *Process) *submission { id, _, _ := strings.Cut(p.Task(), "."); return s.byID[id] }
	sub, held := subOf(started), int64(0)
	if sub == nil || s.callerOf(sub).Team != cappedTeam {
		return
	}
	for _, node := range s.nodes {
		for _, p := range node.Machine.Running() {
			if other := subOf(p); other != nil && other.at == sub.at && s.callerOf(other).Team == cappedTeam {
				held += p.Resources.MilliCPU
			}
		}
	}
	if held > Cores(cappedCores).MilliCPU {
		s.Violate("with %s the team runs %d cores, and its quota is %d", started.Task(), held/1000, cappedCores)
	}
}

// census counts tasks that are not final: by reason those that wait, and under "" those that run.
type census map[task.Reason]int

func (c census) add(run task.Run) {
	switch run.State {
	case task.Running:
		c[""]++
	case task.Pending:
		c[run.Reason]++
	}
}

func (c census) live() (live row.Live) {
	for reason, n := range c {
		if reason == "" {
			live.Running += n
		} else {
			live.Pending += n
		}
	}
	return live
}

// checkViews holds every way of counting a coordinator's tasks to its listing, and reasons to the world.
func (s *Storm) checkViews(d *Daemon) {
	c := d.Coordinator()
	if c == nil {
		return
	}
	listed, rows, queued, ofJobs := census{}, census{}, census{}, map[string]census{}
	for _, state := range []task.State{task.Pending, task.Running} {
		page, err := c.List(task.Filter{State: state, Limit: 10_000})
		if err != nil || page.Next != "" {
			s.Violate("%s cannot list its tasks in one page: %v", d.Peer.Name, err)
		}
		for _, status := range page.Tasks {
			if status.State != state {
				s.Violate("%s is listed as %s, and is %s", status.ID, state, status.State)
			}
			if listed.add(status.Run); ofJobs[status.Job] == nil {
				ofJobs[status.Job] = census{}
			}
			ofJobs[status.Job].add(status.Run)
			s.checkReason(c, &status)
		}
	}
	for from := (row.Cursor{}); !from.Done; {
		from = c.Rows(from, row.All{}, func(r *row.Task) bool { rows.add(r.Run); return true })
	}
	for _, w := range c.Queue() {
		queued[w.Reason] += w.Count
	}
	if listed[""] > 0 {
		queued[""] = listed[""]
	}
	var tallied row.Live
	for _, tally := range c.Tallies() {
		tallied.Pending, tallied.Running = tallied.Pending+tally.Tasks.Pending, tallied.Running+tally.Tasks.Running
	}
	ofTeams := 0
	for _, team := range c.Teams() {
		ofTeams += team.Waiting
	}
	if !maps.Equal(rows, listed) || !maps.Equal(queued, listed) || tallied != listed.live() || ofTeams != tallied.Pending {
		s.Violate("the views of %s differ: its listing has %v, SQL %v, the queue %v, metrics %+v, and teams %d", d.Peer.Name, listed, rows, queued, tallied, ofTeams)
	}
	jobs, _, _ := c.Jobs(task.Filter{Limit: 10_000})
	for _, job := range jobs {
		if live := ofJobs[job.ID].live(); live.Pending != job.Counts.Pending || live.Running != job.Counts.Running {
			s.Violate("the job %s counts %+v, and its tasks are %+v", job.ID, job.Counts, live)
		}
	}
}

// checkReason holds a task's reason for waiting to what else can be seen.
func (s *Storm) checkReason(c *coordinator.Core, status *task.Status) {
	if status.State != task.Pending {
		return
	}
	holds := true
	switch status.Reason {
	case task.ReasonQuota:
		holds = slices.ContainsFunc(c.Teams(), func(t task.Team) bool {
			return t.Name == status.Team && t.Max.MilliCPU > 0 && t.Running.MilliCPU+status.Spec.Needs().MilliCPU > t.Max.MilliCPU
		})
	case task.ReasonLock:
		holds = len(status.Spec.Locks) > 0 && len(c.Locks().Waiters) > 0
	case task.ReasonBackoff:
		holds = len(status.Attempts) > 0 || strings.Contains(status.Message, "gang")
	case task.ReasonDependency:
		holds = status.Job != "" || len(status.Spec.After) > 0
	case task.ReasonUnsatisfiable:
		// Every task of a storm fits some node, and only a fault can hide that.
		holds = !s.Mild || s.Now < stormLength+calmAfter
	}
	if !holds {
		s.Violate("%s waits with %s (%s), which is not so", status.ID, status.Reason, status.Message)
	}
}
