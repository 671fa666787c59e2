package coordinator

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// find returns a task. One of a job's that was never offered is made up, and is not in c.tasks.
func (c *Core) find(id string) (*entry, error) {
	if e := c.tasks[id]; e != nil {
		return e, nil
	}
	if s, index := c.stageOf(id); s != nil && s.unborn(index) {
		return s.imagine(index), nil
	}
	return nil, reject.Unknown("task", id)
}

// stageOf reads an id of the form JOB.STAGE.INDEX.
func (c *Core) stageOf(id string) (*stage, int) {
	parts := strings.Split(id, ".")
	if len(parts) != 3 || c.jobs[parts[0]] == nil {
		return nil, 0
	}
	s := c.jobs[parts[0]].byName[parts[1]]
	index, err := strconv.Atoi(parts[2])
	if s == nil || err != nil || index < 0 || index >= s.size() || strconv.Itoa(index) != parts[2] {
		return nil, 0
	}
	return s, index
}

// Status returns one task.
func (c *Core) Status(id string) (task.Status, error) {
	e, err := c.find(id)
	if err != nil {
		return task.Status{}, err
	}
	return c.status(e), nil
}

// leading returns the live attempt that stands for the task, or nil: one that runs within reach,
// or else one that runs, or else the latest.
func (c *Core) leading(e *entry) *attempt {
	var best *attempt
	for _, a := range e.live() {
		if best == nil || best.Run.State != task.Running || (a.Run.State == task.Running && c.unreachable(best) && !c.unreachable(a)) {
			best = a
		}
	}
	return best
}

func (c *Core) state(e *entry) task.State {
	if e.final() {
		return e.Outcome.State
	}
	if a := c.leading(e); a != nil && a.Run.State != task.Pending {
		return task.Running
	}
	return task.Pending
}

// run returns the task's state as users see it, and its tier.
func (c *Core) run(e *entry) (task.Run, string) {
	if e.final() {
		return *e.Outcome, e.Tier
	}
	a := c.leading(e)
	if a == nil {
		return c.whyWaiting(e), ""
	}
	run := a.Run
	switch run.Unreachable = c.unreachable(a); {
	case e.Cancel != nil:
		run.Message = "is being ended: " + e.Cancel.Message
	case run.State != task.Pending:
	case run.Unreachable || !c.childOf(a).Reachable():
		run.Reason, run.Message = task.ReasonTierUnreachable, "was offered to a part of the tier "+a.Tier+" that does not answer"
	case a.Offer.Mode == tier.Reserve:
		run.Reason, run.Message = task.ReasonInsufficientResources, "was passed over for too long, so a node is being emptied for it"
	case a.Offer.Mode == tier.Preempt:
		run.Message = "waits for the tasks that it preempts to end"
	}
	return run, a.Tier
}

func (c *Core) whyWaiting(e *entry) task.Run {
	run := task.Run{State: task.Pending, Reason: task.ReasonStarting}
	switch p := e.progress; {
	case e.waiter != nil:
		return c.explainPlace(e.waiter, 0)
	case p != nil && p.lockWaiting:
		run.Reason, run.Message = task.ReasonLock, c.explainLock(e)
	case p != nil && p.backingOff:
		run.Reason, run.Message = task.ReasonBackoff, fmt.Sprintf("starts again in %v", p.ReadyAt.Sub(c.j.Now).Round(100*time.Millisecond))
		if len(p.Past) > 0 {
			last := p.Past[len(p.Past)-1]
			run.Message += fmt.Sprintf("; attempt %d ended: %s", last.Number, describeEnd(last.Run))
		}
	case e.stage != nil:
		return c.whyUnborn(e.stage, e.index)
	}
	return run
}

func describeEnd(run task.Run) string {
	switch {
	case run.State == task.Success:
		return "exited with 0"
	case run.Message != "":
		return run.Message
	}
	return string(run.Reason)
}

func (c *Core) status(e *entry) task.Status {
	status := task.Status{
		ID: e.id, Version: 1, Owner: e.Owner, Route: e.Route, Priority: e.Priority, SubmittedAt: e.SubmittedAt, Spec: e.Spec.Shown(),
	}
	status.Run, status.Tier = c.run(e)
	status.Spec.ID = e.id
	if e.stage != nil {
		status.Job, status.Stage = e.stage.job.ID, e.stage.Spec.Name
		showPartition(status.Spec, e.partition())
	}
	if e.Instance != nil {
		status.Service = e.Instance.Service
	}
	if e.progress != nil {
		status.Version, status.Refusals, status.Attempts = e.Version, e.Refusals, c.attemptsOf(e)
	}
	if e.waiter != nil && len(status.Refusals) == 0 && status.Reason != task.ReasonStarting {
		status.Refusals = c.explain(e.waiter.class).refusals
	}
	return status
}

// attemptsOf returns, by number, the attempts that a leaf tried to start.
func (c *Core) attemptsOf(e *entry) []task.Attempt {
	attempts := slices.Clone(e.Past)
	for _, a := range e.Live {
		if a.Run.Node != "" {
			attempts = append(attempts, a.shown())
			attempts[len(attempts)-1].Unreachable = c.unreachable(a)
		}
	}
	slices.SortStableFunc(attempts, func(a, b task.Attempt) int { return a.Number - b.Number })
	return attempts
}

// showPartition makes a copy of a stage's spec say what one of its tasks runs.
func showPartition(spec *task.Spec, p *task.Partition) {
	if p == nil {
		return
	}
	spec.Command = slices.Concat(spec.Command, p.Args)
	if len(p.Env) > 0 {
		env := map[string]string{}
		maps.Copy(env, spec.Env)
		maps.Copy(env, p.Env)
		spec.Env = env
	}
	if p.Node == "" && p.Key == "" {
		return
	}
	var placement task.Placement
	if spec.Placement != nil {
		placement = *spec.Placement
	}
	if p.Node != "" {
		placement.Node = p.Node
	}
	if p.Key != "" {
		placement.Key = p.Key
	}
	spec.Placement = &placement
}

// Locate says where the output of a task's attempt is. Number 0 means the one that counts.
func (c *Core) Locate(id string, number int) (tier.Location, error) {
	e, err := c.find(id)
	if err != nil {
		return tier.Location{}, err
	}
	var attempts []task.Attempt
	if e.progress != nil {
		attempts = c.attemptsOf(e)
	}
	wanted := func(a task.Attempt) bool { return a.Number == number }
	if number == 0 && len(attempts) > 0 {
		run, _ := c.run(e)
		wanted = func(a task.Attempt) bool {
			return a.Path == run.Path && a.StartedAt.Equal(run.StartedAt) && a.State == run.State
		}
		if !slices.ContainsFunc(attempts, wanted) {
			wanted = func(task.Attempt) bool { return true }
		}
	}
	for _, a := range slices.Backward(attempts) {
		if wanted(a) && a.Node != "" {
			return tier.Location{Attempt: a.ID, Tier: a.Tier, Path: a.Path, Final: number != 0 || e.final()}, nil
		}
	}
	if number != 0 && (e.final() || (e.progress != nil && number <= e.Number)) {
		return tier.Location{}, fmt.Errorf("%w: the task %q has no attempt %d with output", task.ErrNotFound, id, number)
	}
	return tier.Location{Final: e.final()}, nil
}
