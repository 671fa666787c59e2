package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/internal/core/downlink"
	"github.com/tasktier/tasktier/internal/core/summary"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// explanation is why a class waits. It is worked out when someone asks, at most once a turn.
type explanation struct {
	turn     uint64
	reason   task.Reason
	message  string
	refusals []task.Refusal
}

// verdict is the reason with which the class's tasks fail, if they do not wait.
func (x *explanation) verdict() task.Reason {
	if x.reason == task.ReasonUnsatisfiable {
		return x.reason
	}
	return task.ReasonInsufficientResources
}

// finding is what one tier has against a class.
type finding struct {
	reason task.Reason
	// lacking counts nodes by what they lack. A note is for what cannot be counted.
	lacking map[string]int
	note    string
}

func (f finding) String() string {
	whats := slices.SortedFunc(maps.Keys(f.lacking), func(a, b string) int {
		return cmp.Or(cmp.Compare(f.lacking[b], f.lacking[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, what := range whats {
		if f.lacking[what] > 0 {
			parts = append(parts, summary.Lacking(f.lacking[what], what))
		}
	}
	if f.note != "" {
		parts = append(parts, f.note)
	}
	return strings.Join(parts, ", ")
}

func (s *Scheduler) explain(l *line) *explanation {
	cl, growing := l.Class.Data, s.growing(l)
	x := &cl.explained
	if x.turn == s.turn && x.reason != "" {
		return x
	}
	*x = explanation{turn: s.turn}
	parts, reasons := []string{"needs " + cl.request.Needs.String()}, map[task.Reason]bool{}
	tiers := s.tiersOf(cl.route)
	for _, name := range tiers {
		f, path := s.examine(l, name), name
		if child := s.child(name); child != nil {
			path = child.Peer.Name
		}
		reasons[f.reason] = true
		x.refusals = append(x.refusals, task.Refusal{Path: path, Reason: f.reason, Message: f.String()})
		if len(tiers) > 1 {
			parts = append(parts, "in "+name+" "+f.String())
		} else {
			parts = append(parts, f.String())
		}
	}
	switch {
	case len(tiers) == 0:
		x.reason, parts = task.ReasonUnsatisfiable, append(parts, "the coordinator has no tiers")
	case reasons[task.ReasonStarting]:
		x.reason = task.ReasonStarting
	case growing != "":
		x.reason, parts = task.ReasonGrowing, append(parts, "the tier "+growing+" is asked to grow")
	case reasons[task.ReasonInsufficientResources]:
		x.reason = task.ReasonInsufficientResources
	case reasons[task.ReasonTierUnreachable]:
		x.reason = task.ReasonTierUnreachable
	default:
		x.reason = task.ReasonUnsatisfiable
	}
	x.message, x.refusals = budget.Clip(strings.Join(parts, "; ")), budget.ClipRefusals(x.refusals)
	return x
}

func (s *Scheduler) examine(l *line, name string) finding {
	cl, child := l.Class.Data, s.child(name)
	if child == nil || !child.Reachable() {
		return finding{reason: task.ReasonTierUnreachable, note: "the tier " + name + " does not answer"}
	}
	r := cl.request
	r.Mode = tier.Now
	v, b := child.Filter(&r), cl.blocks[way{name, false}]
	full, refusedForGood := task.ReasonInsufficientResources, cl.refusedForGood(name, child)
	switch {
	case s.crowded(l.Head().Item.template(), "", name):
		return finding{reason: full, note: "the tier has its fill of group " + r.Group}
	case !v.OK() && !refusedForGood && r.Node != "":
		return finding{reason: v.Reason, note: child.DescribePinned(&r, v)}
	case !v.OK() && !refusedForGood:
		return finding{reason: v.Reason, lacking: countLacking(cl, child, v.Reason, v.Lacks), note: stateNote(child)}
	case b != nil:
		return finding{reason: b.reason, note: strings.TrimPrefix(b.message, "needs "+r.Needs.String()+"; ")}
	case yields(cl, child):
		return finding{reason: full, note: "another coordinator has first claim to the room"}
	case cl.Key.Spare:
		return finding{reason: full, note: "the stages that it follows have first claim to the room"}
	}
	return finding{reason: task.ReasonStarting, note: "there is room, and it is about to be offered"}
}

// countLacking puts each node under one heading: a label that it lacks, or else what the tier does.
func countLacking(cl *class, child *downlink.Child, reason task.Reason, lacks string) map[string]int {
	p := child.View.Profile
	lacking, suited := map[string]int{}, p.Nodes
	for _, name := range slices.Sorted(maps.Keys(cl.request.Require)) {
		label := name + "=" + cl.request.Require[name]
		if have := p.Labels[label]; have < suited && (have > 0 || !p.MoreLabels) {
			lacking[label], suited = suited-have, have
		}
	}
	if reason == task.ReasonInsufficientResources {
		// A node that takes no work may have room to spare, and stateNote counts it.
		suited = min(suited, p.Active)
	}
	lacking[lacks] += suited
	return lacking
}

func stateNote(child *downlink.Child) string {
	switch p := child.View.Profile; {
	case p.State != tier.Active:
		return child.Peer.Name + " takes no work: " + p.Message
	case p.Nodes == 0:
		return child.Peer.Name + " has no nodes"
	case p.Active < p.Nodes:
		return fmt.Sprintf("%d of %d nodes are draining, benched or unreachable", p.Nodes-p.Active, p.Nodes)
	}
	return ""
}

// reasonOf is the Reason of explainLine, for a line of made tasks, without the cost of its message.
func (s *Scheduler) reasonOf(l *line) task.Reason {
	if reason := s.explain(l).reason; reason == task.ReasonUnsatisfiable || !s.overQuota(l) {
		return reason
	}
	return task.ReasonQuota
}

// explainLine is why the head of a line waits.
func (s *Scheduler) explainLine(l *line) task.Run {
	f := l.Head().Item.feed
	if f != nil && f.Paused != nil && f.Paused() {
		return f.Owner.WhyUnmade(-1)
	}
	run := task.Run{State: task.Pending}
	if f != nil && f.Server != nil {
		run = f.Server.Why()
	} else {
		x := s.explain(l)
		run.Reason, run.Message = x.reason, x.message
	}
	if s.overQuota(l) && run.Reason != task.ReasonUnsatisfiable {
		run.Reason, run.Message = task.ReasonQuota, s.teamOf(l).WhyNot(asksOfQuota(l))
	}
	if run.Reason == task.ReasonInsufficientResources {
		run.Message += s.whoGoesFirst(l)
	}
	return run
}

// explainPlace is why the task that is so many behind a place in line waits.
func (s *Scheduler) explainPlace(p *place, behind int) task.Run {
	run := s.explainLine(p.Line)
	if run.Reason == task.ReasonUnsatisfiable || p.Line.Class.Data.ownServer {
		return run
	}
	s.surveyOrder()
	switch ahead := p.Line.Ahead + p.Ahead(behind); {
	case ahead == 1:
		run.Message += "; 1 task is ahead"
	case ahead > 1:
		run.Message += fmt.Sprintf("; %d tasks are ahead", ahead)
	}
	return run
}

// refusedForGood reports whether a tier found the class unsatisfiable, and has not changed since.
func (cl *class) refusedForGood(name string, child *downlink.Child) bool {
	b := cl.blocks[way{name, false}]
	return b != nil && b.reason == task.ReasonUnsatisfiable && b.seen.profile == child.View.Profile
}
