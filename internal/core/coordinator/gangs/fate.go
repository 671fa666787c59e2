package gangs

import (
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/task"
)

const (
	// maxGenerations bounds those that are shown. All but the last share room for maxShownNodes nodes.
	maxGenerations = 32
	maxShownNodes  = 1000
	// Of two ranks that fail within photoFinish, their nodes' clocks say which was first.
	photoFinish = time.Second
	// nobody is the rank of a cause that is the whole gang's.
	nobody = -1
)

// cause is why a generation fails.
type cause struct {
	Rank int      `json:"rank"`
	Run  task.Run `json:"run"`
	// Final means that no generation may follow.
	Final bool `json:"final,omitempty"`
}

func (c *cause) String() string {
	switch {
	case c.Rank == nobody:
		return scheduler.DescribeEnd(c.Run)
	case c.Run.Node == "":
		return fmt.Sprintf("rank %d failed first: %s", c.Rank, scheduler.DescribeEnd(c.Run))
	}
	return fmt.Sprintf("rank %d failed first, on %s: %s", c.Rank, c.Run.Node, scheduler.DescribeEnd(c.Run))
}

// Begun implements scheduler.Gang.
func (g *Gang) Begun() bool { return g.Roster != nil }

// AttemptEnded implements scheduler.Gang.
func (g *Gang) AttemptEnded(t *scheduler.Task, run task.Run, refused bool) {
	switch {
	case run.State == task.Success || run.Reason == task.ReasonGangFailed:
	case !g.Begun() && (refused || !scheduler.IsOwnFailure(run.Reason)) && run.Reason != task.ReasonTerminated:
		g.avoid(t.Index)
		g.release(fmt.Sprintf("rank %d could not be held: %s", t.Index, scheduler.DescribeEnd(run)))
	case refused:
		run.Reason, run.Message = task.ReasonNodeFault, "could not start with the others: "+run.Message
		g.fail(cause{Rank: t.Index, Run: run})
	default:
		g.fail(cause{Rank: t.Index, Run: run})
	}
}

// fail has every rank ended, unless that is under way, and keeps the best account of why.
func (g *Gang) fail(c cause) {
	c.Run.Result, c.Run.Addresses = nil, nil
	switch g.Phase {
	case holding, releasing:
		if !c.Final {
			// Its files or its set-up have failed, which counts as a start.
			g.beginGeneration()
		}
	case ending:
		if g.displaces(&c) {
			g.Cause = &c
			g.save()
		}
		return
	case closing, closed:
		return
	case waiting, running, clearing:
	}
	g.Cause = &c
	g.enter(ending)
}

// displaces reports whether a later failure is the truer cause. A rank that the fleet takes away is
// often missed by the others before anyone reports it, and they then fail by themselves.
func (g *Gang) displaces(c *cause) bool {
	was, lead := g.Cause, g.Cause.Run.FinishedAt.Sub(c.Run.FinishedAt)
	switch {
	case was.Final || c.Final:
		return !was.Final
	case !scheduler.IsOwnFailure(was.Run.Reason):
		return false
	case scheduler.IsOwnFailure(c.Run.Reason):
		return lead > 0 && lead < photoFinish
	}
	return g.stage.Common().Spec.MayRerun() && (c.Run.Reason == task.ReasonPreempted || scheduler.IsMishap(c.Run.Reason))
}

// seeToTroubled acts on the ranks that have been cancelled, or have gone out of reach.
func (g *Gang) seeToTroubled() {
	troubled, spec := g.troubled, g.stage.Common().Spec
	g.troubled = nil
	for _, t := range troubled {
		if t.Cancel != nil {
			c := cause{Rank: t.Index, Final: true, Run: task.Run{State: task.Fail, Reason: t.Cancel.Reason, Message: t.Cancel.Message}}
			if g.stage.Fate() != nil {
				c.Rank = nobody
			}
			g.fail(c)
			continue
		}
		if len(t.Live) == 0 || !g.m.scheduler.Unreachable(t.Live[0]) {
			continue
		}
		// A fenced rank that may have started is waited for, until its tier says that it is dead.
		mayReplace := g.Phase == ending || (spec.MayRerun() && g.Mishaps+1 < scheduler.MaxMishaps)
		if !g.Begun() || (mayReplace && !spec.IsFenced()) {
			g.m.scheduler.AbandonRank(t, "its node became unreachable")
		}
	}
}

func (g *Gang) endRank(index int) {
	t := g.stage.Kept()[index]
	if t == nil || len(t.Attempts()) == 0 || t.Cancel != nil {
		return
	}
	if g.Cause == nil {
		g.m.scheduler.EndRank(t, "its gang let go of its holds")
	} else {
		g.m.scheduler.EndRank(t, g.Cause.String())
	}
}

func (g *Gang) beginGeneration() {
	g.Number++
	g.Generations = slices.Clone(g.Generations[max(len(g.Generations)-maxGenerations+1, 0):])
	shown := 0
	for i := range slices.Backward(g.Generations) {
		if shown += len(g.Generations[i].Nodes); shown > maxShownNodes {
			g.Generations[i].Nodes = nil
		}
	}
	g.Generations = append(g.Generations, task.Generation{Number: g.Number, State: task.Running, StartedAt: g.m.j.Now, Nodes: g.Nodes})
	g.Nodes = nil
}

// conclude ends a generation of which no attempt is left, and decides whether another follows.
func (g *Gang) conclude() {
	if n := len(g.Generations); n > 0 && g.Generations[n-1].State == task.Running {
		last := &g.Generations[n-1]
		last.State, last.FinishedAt = task.Success, g.m.j.Now
		if c := g.Cause; c != nil {
			last.State, last.Reason, last.Message, last.ExitCode = task.Fail, c.Run.Reason, c.Run.Message, c.Run.ExitCode
			if c.Rank != nobody {
				last.FailedRank = new(c.Rank)
			}
		}
	}
	if g.Roster, g.Nodes = nil, nil; g.Cause != nil && g.again() {
		g.enter(clearing)
	} else {
		g.enter(closing)
	}
}

// again reports whether a gang that has failed starts again, by the rules for a task, and if so sets when.
func (g *Gang) again() bool {
	spec, reason, delay := g.stage.Common().Spec, g.Cause.Run.Reason, time.Duration(0)
	switch {
	case g.Cause.Final:
		return false
	case reason == task.ReasonPreempted && spec.MayRerun():
		delay = scheduler.RerunBackoff(g.Generations, func(past task.Generation) task.Run {
			return task.Run{Reason: past.Reason, StartedAt: past.StartedAt, FinishedAt: past.FinishedAt}
		})
	case scheduler.IsMishap(reason) && spec.MayRerun() && g.Mishaps+1 < scheduler.MaxMishaps:
		delay = scheduler.Backoff(g.Mishaps)
		g.Mishaps++
	case scheduler.IsOwnFailure(reason) && g.Spent < spec.Retries:
		g.Spent++
		delay = scheduler.Backoff(g.Spent)
	default:
		return false
	}
	g.ReadyAt, g.since = g.m.j.Now.Add(delay), time.Time{}
	return true
}

func (g *Gang) clearRank(index int) {
	if t := g.stage.Kept()[index]; t != nil && !t.Final() {
		g.m.scheduler.ClearRank(t)
	}
}

// close makes the ranks final. The one that failed first goes first, so that it leads the stage's failures.
func (g *Gang) close() {
	if g.Cause != nil && g.Cause.Rank != nobody {
		g.closeRank(g.Cause.Rank)
	}
	if g.eachRank(g.closeRank) {
		g.enter(closed)
		g.census, g.search = census{}, search{}
	}
}

func (g *Gang) closeRank(index int) {
	t := g.rank(index)
	if t == nil {
		return
	}
	run, ran := g.lastRun(t)
	switch c := g.Cause; {
	case c == nil:
	case c.Rank == nobody || (c.Rank == index && (!ran || run.Reason != c.Run.Reason)):
		run = c.Run
	case !ran || run.Reason == task.ReasonGangFailed:
		run.State, run.Reason, run.Message = task.Fail, task.ReasonGangFailed, c.String()
	}
	g.m.scheduler.FinishRank(t, run, g.Tier)
}

// lastRun returns how a rank ended in the last generation, if it took part.
func (g *Gang) lastRun(t *scheduler.Task) (task.Run, bool) {
	if t.Progress == nil || len(t.Past) == 0 || t.Past[len(t.Past)-1].Number != g.Number {
		return task.Run{}, false
	}
	return t.Past[len(t.Past)-1].Run, true
}
