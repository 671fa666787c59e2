package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/task"
)

// whyThere says what chose the tier and the node of a status.
func (s *Scheduler) whyThere(t *Task, status *task.Status) string {
	var parts []string
	if tiers := s.tiersOf(s.routes[t.Route]); len(tiers) > 1 {
		if i := slices.Index(tiers, status.Tier); i > 0 {
			parts = append(parts, fmt.Sprintf("%s could not take it, and %s is next on the route %s", strings.Join(tiers[:i], " and "), status.Tier, t.Route))
		} else if i == 0 {
			parts = append(parts, status.Tier+" is the first tier of the route "+t.Route)
		}
	}
	p := cmp.Or(status.Spec.Placement, &task.Placement{})
	if p.Node != "" {
		return budget.Clip(strings.Join(append(parts, "it is pinned to "+p.Node), "; "))
	}
	had := status.Node + " had room"
	for _, name := range slices.Sorted(maps.Keys(p.Require)) {
		had += ", " + name + "=" + p.Require[name]
	}
	if p.Group != "" {
		had += ", a place in the group " + p.Group
	}
	switch {
	case p.Key != "":
		had += "; the key " + p.Key + " ranks the nodes that do"
	case p.Group == "" && len(t.Spec.Files)+len(t.Spec.Setup) > 0:
		had += "; of the nodes that do, those that are likely to have its files and set-up are preferred"
	case p.Strategy == task.Pack:
		had += "; of the nodes that do, the fuller are preferred"
	case p.Strategy == task.Spread:
		had += "; of the nodes that do, the emptier are preferred"
	default:
		had += "; of the nodes that do, the emptier are preferred, but a pool's newer machines come last"
	}
	parts = append(parts, had)
	if n := len(t.Refusals); n > 0 {
		last := t.Refusals[n-1]
		parts = append(parts, last.Path+" had refused it: "+cmp.Or(last.Message, string(last.Reason)))
	}
	return budget.Clip(strings.Join(parts, "; "))
}
