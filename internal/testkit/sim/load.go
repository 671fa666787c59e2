package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	"github.com/tasktier/tasktier/task"
)

// submission is something that a storm's user asked for.
type submission struct {
	id   string
	at   *Daemon
	spec *task.Spec
	job  *task.Job
	// acknowledged is whether the user was told that it was taken, and final what it was seen to end as.
	acknowledged bool
	final        string
	cancelled    bool
	hold         *hold
}

// load is a storm's users.
type load struct {
	submissions []*submission
	byID        map[string]*submission
	services    []*submission
}

func newLoad() load { return load{byID: map[string]*submission{}} }

func (l *load) specOf(id string) (*task.Spec, string) {
	parts := strings.Split(id, ".")
	sub := l.byID[parts[0]]
	if sub.job != nil {
		for i := range sub.job.Stages {
			if sub.job.Stages[i].Name == parts[1] {
				return &sub.job.Stages[i].Task, sub.at.Peer.Name
			}
		}
	}
	return sub.spec, sub.at.Peer.Name
}

func (s *Storm) randomSpec(at *Daemon) *task.Spec {
	length := pick(s.World, []time.Duration{10 * time.Millisecond, 100 * time.Millisecond, 2 * time.Second, 25 * time.Second})
	spec := &task.Spec{
		Command: Command(s.Between(0, length), pick(s.World, []int{0, 0, 0, 0, 1}), 0), Fenced: s.Chance(0.3),
		Resources: task.Request(Cores(pick(s.World, []int{1, 1, 1, 2, 3}))), Priority: new(s.Rand.IntN(3)), Preemptible: new(s.Chance(0.8)),
	}
	if s.Chance(0.3) {
		spec.KillGrace = new(task.Duration(s.Between(0, 25*time.Second)))
	}
	switch s.Rand.IntN(10) {
	case 0:
		spec.Placement = &task.Placement{Node: "n0"}
	case 1:
		spec.Placement = &task.Placement{Group: "g"}
	case 2:
		spec.Placement = &task.Placement{Key: "k", Strategy: task.Pack}
	case 3:
		spec.Notify = &task.Notify{URL: "http://user"}
	}
	if at.Peer.Kind != "coordinator" {
		spec.Preempt = s.Chance(0.3)
		return spec
	}
	if s.Chance(0.1) {
		spec.Setup = Command(s.Between(0, 3*time.Second))
	}
	spec.Retries, spec.Rerun = s.Rand.IntN(2), new(s.Chance(0.7))
	if at == s.coordinators[0] {
		spec.Route = pick(s.World, []string{"", "", "urgent", "strict"})
	}
	if s.Chance(0.25) {
		interval := pick(s.World, []string{"", "2030-01-01/2030-01-02", "2030-01-02/2030-01-03"})
		spec.Locks = []task.Lock{{Name: "a", Interval: interval, Shared: s.Chance(0.3)}, {Name: "b"}}[:1+s.Rand.IntN(2)]
		spec.LockGroup = pick(s.World, []string{"", "", "team"})
	}
	return spec
}

func (s *Storm) randomJob(id string, at *Daemon) *task.Job {
	job := &task.Job{ID: id}
	for i := range 1 + s.Rand.IntN(3) {
		stage := task.Stage{Name: fmt.Sprint("s", i), Task: *s.randomSpec(at), Count: new(s.Rand.IntN(8)), MaxParallel: s.Rand.IntN(4), Upstream: true}
		stage.Task.Command[1] = s.Between(0, time.Second).String()
		if i > 0 {
			stage.After = []string{fmt.Sprint("s", s.Rand.IntN(i))}
		}
		if stage.Task.MayRerun() && !stage.Task.IsFenced() {
			stage.Eager, stage.Speculate = s.Chance(0.4), s.Chance(0.4)
		}
		if s.Chance(0.2) {
			stage.OnFailure = task.Stop
		}
		job.Stages = append(job.Stages, stage)
	}
	return job
}

// request has a user submit or cancel something.
func (s *Storm) request() {
	sub := &submission{id: fmt.Sprint("t", len(s.byID)), at: pick(s.World, s.coordinators)}
	switch kind := s.Rand.IntN(20); {
	case kind < 2 && len(s.submissions) > 0:
		s.cancel(pick(s.World, s.submissions))
		return
	case kind < 5:
		sub.job = s.randomJob(sub.id, sub.at)
	case kind == 5 && len(s.services) == 0:
		s.serve(sub)
		return
	case kind < 8:
		if at := pick(s.World, s.Daemons); !slices.Contains(s.forgetful, at) {
			sub.at = at
		}
		fallthrough
	default:
		sub.spec = s.randomSpec(sub.at)
		sub.spec.ID = sub.id
	}
	s.submissions, s.byID[sub.id] = append(s.submissions, sub), sub
	sub.labelForBill()
	s.planHold(sub)
	s.insist(sub)
}

// insist submits until that is acknowledged, as a client does.
func (s *Storm) insist(sub *submission) {
	if sub.acknowledged {
		return
	}
	Do(sub.at, func(c Tasks) {
		var err error
		if sub.job != nil {
			_, _, err = c.(*coordinator.Core).SubmitJob(s.callerOf(sub), sub.job)
		} else {
			_, _, err = c.Submit(s.callerOf(sub), []*task.Spec{sub.spec})
		}
		if err != nil {
			s.Violate("%s is turned away: %v", sub.id, err)
		} else if sub.hold != nil && sub.hold.fromStart {
			s.holdNow(c.(*coordinator.Core), sub)
		}
	}, func() { sub.acknowledged = true })
	s.After(time.Second, func() { s.insist(sub) })
}

func (s *Storm) cancel(sub *submission) {
	sub.cancelled = true
	Do(sub.at, func(c Tasks) {
		// It may not have arrived yet.
		if sub.job != nil {
			_ = c.(*coordinator.Core).CancelJob(Admin, sub.id)
		} else {
			_ = c.Terminate(Admin, sub.id, task.ReasonTerminated)
		}
	}, nil)
}

// serve starts a service, and changes it later.
func (s *Storm) serve(sub *submission) {
	sub.spec = &task.Spec{Command: Command(time.Hour), Fenced: s.Chance(0.3)}
	s.services, s.byID[sub.id] = append(s.services, sub), sub
	sub.labelForBill()
	for revision := range 2 {
		service := &task.Service{Name: sub.id, Task: *sub.spec, Replicas: new(2)}
		service.Task.Env = map[string]string{"REVISION": fmt.Sprint(revision)}
		s.After(time.Duration(revision)*10*time.Second, func() {
			Do(sub.at, func(c *coordinator.Core) {
				if _, err := c.PutService(s.callerOf(sub), service); err != nil {
					s.Violate("%s is turned away: %v", sub.id, err)
				}
			}, nil)
		})
	}
}

func (s *Storm) endServices() {
	for _, sub := range s.services {
		Do(sub.at, func(c *coordinator.Core) { _ = c.DeleteService(Admin, sub.id) }, nil) // It may never have arrived.
	}
}

func (s *Storm) checkOrder(p *Process) {
	s.checkHold(p)
	parts := strings.Split(p.Task(), ".")
	job := s.byID[parts[0]].job
	if job == nil {
		return
	}
	stage := job.Stages[parts[1][1]-'0']
	for _, name := range stage.After {
		for i := range *job.Stages[name[1]-'0'].Count {
			if id := fmt.Sprintf("%s.%s.%d", job.ID, name, i); !stage.Eager && (!s.checker.succeeded[id] || !strings.Contains(string(p.Upstream), `"`+id+`"`)) {
				s.Violate("%s starts before %s has succeeded, or is not told of it", p.Task(), id)
			}
		}
	}
}

// audit reads every submission back, as its user would. It names those that are not final.
func (s *Storm) audit() (unfinished string) {
	for _, d := range s.coordinators {
		s.checkViews(d)
	}
	for _, sub := range s.submissions {
		if sub.at.Core() == nil || !sub.acknowledged {
			unfinished += sub.id + " cannot be read; "
			continue
		}
		state, described, err := s.read(sub)
		switch {
		case err != nil && sub.final != "" && s.Now > namedKeep*9/10:
		case err != nil:
			s.Violate("%s was acknowledged, and now: %v", sub.id, err)
		case sub.final != "" && sub.final != described:
			s.Violate("%s had ended as %s, and is now %s", sub.id, sub.final, described)
		case state.Final():
			sub.final = described
		default:
			unfinished += sub.id + " is " + described + "; "
		}
	}
	return unfinished
}

func (s *Storm) read(sub *submission) (task.State, string, error) {
	if sub.job == nil {
		status, err := sub.at.Tasks().Status(sub.id)
		if s.checker.Verify(status); status.Reason == task.ReasonTerminated && !sub.cancelled {
			s.Violate("%s is terminated, and nobody asked for that", sub.id)
		}
		return status.State, fmt.Sprint(status.State, " ", status.Reason, " ", status.Message), err
	}
	status, err := sub.at.Coordinator().Job(sub.id)
	total, n := 0, status.Counts
	for _, stage := range sub.job.Stages {
		total += *stage.Count
	}
	consistent := n.Pending+n.Running+n.Success+n.Fail == total && min(n.Pending, n.Running) >= 0
	if err == nil && (!consistent || (status.State.Final() && n.Pending+n.Running > 0) || (status.State == task.Success && n.Success != total)) {
		s.Violate("the job %s of %d tasks is %s with %+v", sub.id, total, status.State, n)
	}
	if status.State.Final() {
		return status.State, fmt.Sprintf("%s %+v", status.State, n), err
	}
	return status.State, fmt.Sprintf("%+v", status.Stages), err
}
