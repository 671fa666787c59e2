package gangs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/coordinator/scheduler"
	"github.com/tasktier/tasktier/internal/core/seats"
	"github.com/tasktier/tasktier/task"
)

// Status returns the gang as users see it. A list of jobs has no room for its nodes.
func (g *Gang) Status(withNodes bool) *task.GangStatus {
	status := &task.GangStatus{Gang: g.spec, Ranks: g.stage.Size(), Generations: slices.Clone(g.Generations)}
	for i := range status.Generations {
		if !withNodes {
			status.Generations[i].Nodes = nil
		}
	}
	return status
}

// Failure says why a gang that is over has failed, or returns nil.
func (g *Gang) Failure() *task.Run {
	if g.Cause == nil {
		return nil
	}
	run := &task.Run{State: task.Fail, Reason: g.Cause.Run.Reason, Message: g.Cause.String()}
	if g.Number > 1 && g.Cause.Rank != nobody {
		run.Message = fmt.Sprintf("in generation %d, %s", g.Number, run.Message)
	}
	return run
}

// Lingers implements scheduler.Gang. A rank that has ended is not final, since the gang may start again.
func (g *Gang) Lingers(t *scheduler.Task) bool {
	_, ran := g.lastRun(t)
	return ran && (g.Begun() || (g.Phase == closing && g.stage.Fate() == nil) || (g.Phase == clearing && t.Index >= g.next))
}

// Attempts counts the ranks that have one, and those of them that run.
func (g *Gang) Attempts() (live, running int) { return g.atLeast(offered), g.counts[started] }

// Explain implements scheduler.Gang. It has no Reason if that is up to the stage.
func (g *Gang) Explain() task.Run {
	run, size := task.Run{State: task.Pending, Reason: task.ReasonGathering}, g.stage.Size()
	switch {
	case g.feed.Queued():
		return g.m.scheduler.ExplainFeed(&g.feed, 0)
	case g.Phase == waiting:
		return task.Run{}
	case g.Phase == holding:
		run.Message = fmt.Sprintf("holds %d of %d ranks; %d are ready to start", g.atLeast(placed), size, g.atLeast(held))
	case g.Phase == releasing:
		run.Message = "lets go of its holds, and keeps its place; " + g.refusal
	case g.Cause != nil:
		run.Message = "waits for its ranks to end; " + g.Cause.String()
	default:
		run.Reason, run.Message = task.ReasonStarting, fmt.Sprintf("all %d ranks are held, and have been told to start", size)
	}
	return run
}

// Why implements scheduler.Server.
func (g *Gang) Why() task.Run {
	run, now, size := task.Run{State: task.Pending, Reason: task.ReasonGathering}, g.m.j.Now, g.stage.Size()
	switch d := g.gathering; {
	case g.ReadyAt.After(now) && len(g.Generations) > 0:
		last := g.Generations[len(g.Generations)-1]
		failure := cause{Rank: *cmp.Or(last.FailedRank, new(nobody)), Run: task.Run{Reason: last.Reason, Message: last.Message}}
		run.Reason = task.ReasonBackoff
		run.Message = fmt.Sprintf("starts again in %v; in generation %d, %v", g.ReadyAt.Sub(now).Round(100*time.Millisecond), last.Number, &failure)
		return run
	case d == nil:
		run.Reason, run.Message = g.explainTiers()
	case d.plan.Step == seats.Grow:
		run.Reason, run.Message = task.ReasonGrowing, fmt.Sprintf("holds %d of %d ranks; the tier %s is asked to grow for the rest", d.plan.Free*g.each, size, d.name)
	case d.until.IsZero():
		run.Message = fmt.Sprintf("holds %d of %d ranks; no start can be expected, since it waits for tasks that have no timeout", d.plan.Free*g.each, size)
	default:
		run.Message = fmt.Sprintf("holds %d of %d ranks; expected to start by %s", d.plan.Free*g.each, size, clockTime(d.until, now))
	}
	if g.refusals > 0 {
		run.Message += "; at its last try " + g.refusal
	}
	run.Message = budget.Clip(run.Message)
	return run
}

// clockTime words a time to come, rounded up to the minute.
func clockTime(at, now time.Time) string {
	if at.Before(now) {
		at = now
	}
	if at = at.UTC().Add(time.Minute).Truncate(time.Minute); at.Sub(now) > 20*time.Hour {
		return at.Format("15:04 UTC on 2006-01-02")
	}
	return at.Format("15:04 UTC")
}

func (g *Gang) explainTiers() (task.Reason, string) {
	needs := fmt.Sprintf("needs %s of %v", ranks(g.stage.Size()), g.request.Needs)
	if g.spec.Within != "" {
		needs += " within one " + g.spec.Within
	}
	tiers, _ := g.m.scheduler.TiersOf(g.stage.Common())
	parts, reasons := []string{needs}, map[task.Reason]bool{}
	for _, name := range tiers {
		reason, message := g.explainTier(name)
		parts, reasons[reason] = append(parts, message), true
	}
	if len(tiers) == 0 {
		parts = append(parts, "the coordinator has no tiers")
	}
	for _, reason := range []task.Reason{task.ReasonStarting, task.ReasonInsufficientResources, task.ReasonTierUnreachable} {
		if reasons[reason] {
			return reason, strings.Join(parts, "; ")
		}
	}
	return task.ReasonUnsatisfiable, strings.Join(parts, "; ")
}

func (g *Gang) explainTier(name string) (task.Reason, string) {
	child, f := g.m.scheduler.Link(name), g.findings[name]
	if child == nil || !child.Reachable() || (f != nil && !f.answered) {
		return task.ReasonTierUnreachable, "the tier " + name + " does not answer"
	}
	switch lacks := g.lacking(child); {
	case lacks != "":
		return task.ReasonUnsatisfiable, name + " lacks " + lacks
	case f == nil:
		return task.ReasonStarting, name + " is being asked for room"
	case f.capacity < g.question.Ranks:
		return task.ReasonUnsatisfiable, g.explainShortfall(name, f)
	}
	message := fmt.Sprintf("%s had room for %d when last asked", name, f.free)
	if d := g.m.desks[name]; d != nil && d.gatherer != nil {
		message += ", and gathers for " + d.gatherer.stage.Name()
	} else if g.restUntil.After(g.m.j.Now) {
		message += "; its holds have expired, and it will gather again"
	}
	return task.ReasonInsufficientResources, message
}

func (g *Gang) explainShortfall(name string, f *finding) string {
	message := fmt.Sprintf("%s has room for %s even when empty", name, ranks(f.capacity))
	switch {
	case g.spec.Within == task.ApartNode:
		return fmt.Sprintf("no node of %s has room for all of them, even when empty", name)
	case g.spec.Within != "":
		message = fmt.Sprintf("no %s of %s has room for more than %s, even when empty", g.spec.Within, name, ranks(f.capacity))
	}
	if f.lacks != "" {
		message += ", and some of its nodes lack " + f.lacks
	}
	return message
}

func ranks(n int) string {
	if n == 1 {
		return "1 rank"
	}
	return fmt.Sprintf("%d ranks", n)
}
